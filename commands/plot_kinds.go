package commands

import (
	"context"
	"fmt"

	"github.com/allocsim/allocsim/internal/analysis/compare"
	"github.com/allocsim/allocsim/internal/analysis/usage"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/plots"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

type plotKind struct {
	name, summary string
	draw          func(in *invocation, paths []string) (*drawing, error)
	takesMoment   bool
}

func plotKinds() []plotKind {
	return []plotKind{
		{"timeline", "requested, allocated and reserved bytes, with peak, limit, OOMs and markers", ofRuns(drawTimeline), false},
		{"heap", "addresses against time, a rectangle a block", ofRuns(drawHeap), false},
		{"waste", "the ledger at peak reserved, a bar a policy", drawWaste, false},
		{"alignment", "rounding against request size", ofRuns(drawAlignment), true},
		{"layers", "live bytes by layer", ofRuns(drawLayers), true},
		{"sweep", "peak reserved and OOMs against --sweep KEY=A,B,C, or else against the limit", drawSweep, false},
	}
}

// replayed is one trace under one policy and limit.
type replayed struct {
	input    *replay.Input
	options  replay.Options
	settings replay.Settings
}

// plannedRuns reads planFlags as a list of replays, by default under each trace's own allocator.
func (in *invocation) plannedRuns(paths []string) ([]replayed, error) {
	plan, sweeps, err := in.comparePlan(paths)
	if err != nil {
		return nil, err
	}
	if !in.flags.IsSet("policy") && len(sweeps) == 0 {
		plan.Policies = []policies.Spec{{}}
	}
	return runsOf(plan)
}

func runsOf(plan compare.Plan) (runs []replayed, err error) {
	if len(plan.Limits) == 0 {
		plan.Limits = []int64{0}
	}
	for _, t := range plan.Traces {
		for _, policy := range plan.Policies {
			for _, limit := range plan.Limits {
				run := replayed{input: t.Input, options: t.Options}
				run.options.Policy, run.options.Limit = policy, limit
				if run.settings, err = t.Input.Resolve(run.options); err != nil {
					return nil, err
				}
				runs = append(runs, run)
			}
		}
	}
	return runs, nil
}

// ofRuns makes a kind of plot from a function of replays.
func ofRuns(draw func(*invocation, []replayed) (*plots.Plot, error)) func(*invocation, []string) (*drawing, error) {
	return func(in *invocation, paths []string) (*drawing, error) {
		const mostRuns = 24
		runs, err := in.plannedRuns(paths)
		if err != nil {
			return nil, err
		}
		if len(runs) > mostRuns {
			return nil, fmt.Errorf("traces, policies and limits make %d runs, and this figure can show %d; waste and sweep take more", len(runs), mostRuns)
		}
		plot, err := draw(in, runs)
		return &drawing{Plot: plot, runs: runs}, err
	}
}

// forRuns does a job for each run, on all cores.
func forRuns[T any](ctx context.Context, runs []replayed, job func(context.Context, replayed) (T, error)) ([]T, error) {
	return parallel.Map(ctx, runs, func(ctx context.Context, run replayed) (T, error) {
		return parallel.OnCore(ctx, func() (T, error) { return job(ctx, run) })
	})
}

func drawTimeline(in *invocation, runs []replayed) (*plots.Plot, error) {
	histories, err := forRuns(in.ctx, runs, func(ctx context.Context, run replayed) (*plots.History, error) {
		return recordHistory(run.input, run.options, len(runs), func(options replay.Options) (*replay.Result, error) { return run.input.Run(ctx, options) })
	})
	if err != nil {
		return nil, err
	}
	return plots.Timeline(histories...), nil
}

func recordHistory(input *replay.Input, options replay.Options, runs int, run replayer) (*plots.History, error) {
	history := plots.NewHistory(input, options, runs)
	result, err := run(alsoObserve(options, plots.MarkFields(input.Trace), history.Observe))
	if err == nil {
		history.Finish(input, result)
	}
	return history, err
}

func drawHeap(in *invocation, runs []replayed) (*plots.Plot, error) {
	maps, err := forRuns(in.ctx, runs, func(ctx context.Context, run replayed) (*plots.HeapMap, error) {
		return plots.MapHeap(ctx, run.input, run.options, len(runs))
	})
	if err != nil {
		return nil, err
	}
	return plots.Heap(maps...), nil
}

func (in *invocation) accounts(runs []replayed) ([]plots.Account, error) {
	return forRuns(in.ctx, runs, func(ctx context.Context, run replayed) (account plots.Account, err error) {
		point := usage.Point{Name: usage.PeakReserved}
		result, err := run.input.Run(ctx, run.options)
		if err == nil {
			account.Run = plots.RunOf(run.input, result.Settings)
			account.Usage, err = usage.At(ctx, run.input, run.options, result, point)
		}
		return account, err
	})
}

func drawAlignment(in *invocation, runs []replayed) (*plots.Plot, error) {
	accounts, err := in.accounts(runs)
	if err != nil {
		return nil, err
	}
	return plots.Alignment(accounts...), nil
}

func drawLayers(in *invocation, runs []replayed) (*plots.Plot, error) {
	accounts, err := in.accounts(runs)
	if err != nil {
		return nil, err
	}
	return plots.Layers(accounts...)
}

func drawWaste(in *invocation, paths []string) (*drawing, error) {
	plan, _, err := in.comparePlan(paths)
	if err != nil {
		return nil, err
	}
	return in.drawComparison(plan, func(c *compare.Comparison) *plots.Plot { return plots.Waste(c, usage.Point{Name: usage.PeakReserved}) })
}

func (in *invocation) drawComparison(plan compare.Plan, draw func(*compare.Comparison) *plots.Plot) (*drawing, error) {
	plan.SkipSearch = true
	comparison, err := compare.Run(in.ctx, plan)
	if err != nil {
		return nil, err
	}
	runs, err := runsOf(plan)
	return &drawing{Plot: draw(comparison), runs: runs}, err
}

func drawSweep(in *invocation, paths []string) (*drawing, error) {
	plan, sweeps, err := in.comparePlan(paths)
	switch {
	case err != nil:
		return nil, err
	case len(sweeps) > 0:
		return in.drawComparison(plan, func(c *compare.Comparison) *plots.Plot { return plots.OptionSweep(c, sweeps[0]) })
	case in.flags.IsSet("memory-fraction"):
		return nil, fmt.Errorf("--memory-fraction fixes the limit, so name an option to vary: --sweep KEY=A,B,C")
	case len(plan.Limits) == 0:
		if plan.Limits, err = plots.LimitsToSweep(in.ctx, plan.Traces); err != nil {
			return nil, err
		}
	}
	return in.drawComparison(plan, plots.LimitSweep)
}
