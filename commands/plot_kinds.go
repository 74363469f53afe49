package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/plots"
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
		{"waste", "the ledger at peak reserved, a bar a policy", drawWaste, true},
		{"alignment", "rounding against request size", ofRuns(drawAlignment), true},
		{"diff", "two runs aligned, with the gap between them and its cause", drawDiff, false},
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

// ownPolicy, as the policies of a plan, leaves each trace its own allocator.
var ownPolicy = []policies.Spec{{}}

// plannedRuns reads planFlags as a list of replays, by default under each trace's own allocator.
func (in *invocation) plannedRuns(paths []string) ([]replayed, error) {
	plan, sweeps, err := in.comparePlan(paths)
	if err != nil {
		return nil, err
	}
	if !in.flags.IsSet("policy") && len(sweeps) == 0 {
		plan.Policies = ownPolicy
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
		return recordHistory(ctx, run.input, run.options, len(runs), func(options replay.Options) (*replay.Result, error) { return run.input.Run(ctx, options) })
	})
	if err != nil {
		return nil, err
	}
	return plots.Timeline(histories...), nil
}

func recordHistory(ctx context.Context, input *replay.Input, options replay.Options, runs int, run replayer) (*plots.History, error) {
	history, err := plots.NewHistory(ctx, input, options, runs)
	if err != nil {
		return nil, err
	}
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
		point, err := in.explainedPoint(run.input)
		if err != nil {
			return account, err
		}
		result, err := run.input.Run(ctx, run.options)
		if err == nil {
			account.Run = plots.RunOf(run.input, result.Settings)
			account.Usage, err = explain.UsageAt(ctx, run.input, run.options, result, cmp.Or(point, explain.Point{Name: explain.PeakRequested}))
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
	d, comparison, err := in.compareForPlot(plan)
	if err != nil {
		return nil, err
	}
	point := explain.Point{Name: explain.PeakReserved}
	if in.flags.IsSet("at") {
		if point, err = in.moveLedgers(comparison); err != nil {
			return nil, err
		}
	}
	d.Plot = plots.Waste(comparison, point)
	return d, nil
}

// moveLedgers replaces each row's ledger by that at --at.
func (in *invocation) moveLedgers(c *compare.Comparison) (point explain.Point, err error) {
	for _, g := range c.Groups {
		if point, err = in.explainedPoint(g.Input); err != nil {
			return point, err
		}
		for i, row := range g.Rows {
			there, err := explain.UsageAt(in.ctx, g.Input, g.Under(row.Policy, g.Limit), row.Result, point)
			if err != nil {
				return point, err
			}
			g.Rows[i].Ledger = there.Ledger
		}
	}
	return point, nil
}

// compareForPlot returns a drawing that has its runs, and no plot yet.
func (in *invocation) compareForPlot(plan compare.Plan) (*drawing, *compare.Comparison, error) {
	runs, err := runsOf(plan)
	if err != nil {
		return nil, nil, err
	}
	plan.SkipSearch = true
	comparison, err := compare.Run(in.ctx, plan)
	return &drawing{runs: runs}, comparison, err
}

func drawSweep(in *invocation, paths []string) (*drawing, error) {
	plan, sweeps, err := in.comparePlan(paths)
	if err == nil && len(sweeps) == 0 && len(plan.Limits) == 0 {
		if in.flags.IsSet("memory-fraction") {
			return nil, errors.New("--memory-fraction fixes the limit, so name an option to vary: --sweep KEY=A,B,C")
		}
		plan.Limits, err = compare.LimitsToSweep(in.ctx, plan.Traces)
	}
	if err != nil {
		return nil, err
	}
	d, comparison, err := in.compareForPlot(plan)
	switch {
	case err != nil:
	case len(sweeps) > 0:
		d.Plot = plots.OptionSweep(comparison, sweeps[0])
	default:
		d.Plot = plots.LimitSweep(comparison)
	}
	return d, err
}

// confined reports whether a run is other than the whole recording with its frees as they were.
func confined(run replayed) bool {
	return run.options.From != 0 || run.options.To != 0 || run.options.Frees != replay.Frees{}
}

func drawDiff(in *invocation, paths []string) (*drawing, error) {
	runs, err := in.plannedRuns(paths)
	switch {
	case err != nil:
		return nil, err
	case len(paths) != 2 || len(runs) != 2:
		return nil, errors.New("plot diff takes two traces, under one policy and limit; for policies side by side there is plot timeline")
	case confined(runs[0]) || confined(runs[1]):
		return nil, errors.New("plot diff pairs whole runs with their recorded frees, so --from, --to and --frees do not apply; plot timeline takes them")
	}
	a, b := runs[0], runs[1]
	report, err := diff.Compare(in.ctx, a.input, b.input, a.options, b.options)
	if err != nil {
		return nil, err
	}
	return &drawing{Plot: plots.Diff(a.input.Trace.Name, b.input.Trace.Name, report), runs: runs}, nil
}
