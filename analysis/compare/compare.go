// Package compare replays traces under several policies and limits, and ranks the
// policies by the smallest limit that each can run in.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/replay/gpureplay"
	"github.com/allocsim/allocsim/trace"
)

// Trace is one input, with the options that its rows share. Their Policy is not used.
type Trace struct {
	Input   *replay.Input
	Options replay.Options
}

// Plan is the grid to replay.
type Plan struct {
	Traces []Trace
	// Policies default to the standard set; see [Policies].
	Policies []policies.Spec
	// Limits are values of replay.Options.Limit. With none, each trace's options apply.
	Limits []int64
	// SkipSearch leaves out the smallest limits, and so the ranks. That is most of the work.
	SkipSearch bool
	// GPU, if set, also replays each row on a real GPU, Repeats times.
	GPU     *gpureplay.Options
	Repeats int
}

// Comparison is the outcome of a plan.
type Comparison struct {
	// Groups come by trace and then by limit, in the plan's order.
	Groups []Group
	// Means has the policies for each limit, if there are several traces.
	Means [][]Mean

	opened *trace.Trace
}

// Group is the rows that compete: one trace under one limit, in the order of the policies.
type Group struct {
	Trace
	// Limit is the plan's, or 0.
	Limit int64
	// Bound is the peak of requested bytes between Options.From and Options.To, when nothing fails.
	// RunBound is the same from the first event on.
	Bound, RunBound int64
	Rows            []Row

	workload *fit.Workload
}

// Under returns the options that replay the group's trace under a policy and a limit.
// A limit of 0 keeps the trace's own.
func (g *Group) Under(policy policies.Spec, limit int64) replay.Options {
	return g.workload.Under(policy, limit)
}

// Fit is a limit under which a policy ran a trace without an OOM, and the replay that showed it.
type Fit = fit.Fit

// Row is one policy on one trace under one limit.
type Row struct {
	Policy policies.Spec
	Result *replay.Result
	// Ledger is at the peak of reserved bytes.
	Ledger replay.Ledger
	// Smallest does not depend on the row's limit.
	Smallest Fit
	// LimitRatio and ReservedRatio are Smallest and peak reserved over the lower
	// bound. Each is 0 where it means nothing: peak reserved after an OOM.
	LimitRatio, ReservedRatio float64
	// Rank counts from 1 within the group, and is 0 for a row that is not ranked.
	Rank  int
	Flags Flags
	// Measured is nil unless the plan has a GPU.
	Measured *Measured
}

// Run replays the plan on all cores.
func Run(ctx context.Context, plan Plan) (_ *Comparison, err error) {
	if len(plan.Traces) == 0 {
		return nil, errors.New("there is no trace to compare policies on")
	}
	if plan.Policies, err = Policies(plan.Traces, plan.Policies); err != nil {
		return nil, err
	}
	if len(plan.Limits) == 0 {
		plan.Limits = []int64{0}
	}
	inputs := make([]*replay.Input, len(plan.Traces))
	for i, t := range plan.Traces {
		inputs[i] = t.Input
	}
	if err := fit.Load(ctx, inputs...); err != nil {
		return nil, err
	}
	task := progress.Start(ctx, "comparing", int64(len(plan.Traces)*len(plan.Policies)))
	byTrace, err := parallel.Map(ctx, plan.Traces, func(ctx context.Context, t Trace) ([]Group, error) { return plan.groupsOf(ctx, t, task) })
	if task.Finish(); err != nil {
		return nil, err
	}
	groups := slices.Concat(byTrace...)
	if plan.GPU != nil {
		if err := plan.measureOnGPU(ctx, groups); err != nil {
			return nil, err
		}
	}
	for _, group := range groups {
		group.flagDifferences()
		group.rank()
	}
	return &Comparison{Groups: groups, Means: means(byTrace)}, nil
}

func (p *Plan) groupsOf(ctx context.Context, t Trace, task *progress.Task) ([]Group, error) {
	w, err := fit.NewWorkload(ctx, t.Input, t.Options)
	if err != nil {
		return nil, err
	}
	byPolicy, err := parallel.Map(ctx, p.Policies, func(ctx context.Context, policy policies.Spec) ([]Row, error) {
		defer task.Add(1)
		return p.rowsOf(ctx, w, policy)
	})
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(p.Limits))
	for i, limit := range p.Limits {
		groups[i] = Group{Trace: t, Limit: limit, Bound: w.Bound, RunBound: w.RunBound, workload: w}
		for _, rows := range byPolicy {
			groups[i].Rows = append(groups[i].Rows, rows[i])
		}
	}
	return groups, nil
}

// rowsOf returns one policy's row for each limit.
func (p *Plan) rowsOf(ctx context.Context, w *fit.Workload, policy policies.Spec) ([]Row, error) {
	if p.GPU != nil && policy.Unmodelled != "" {
		return slices.Repeat([]Row{{Policy: policy, Flags: []Flag{NoModel}}}, len(p.Limits)), nil
	}
	rows, err := parallel.Map(ctx, p.Limits, func(ctx context.Context, limit int64) (Row, error) {
		return replayRow(ctx, w, w.Under(policy, limit))
	})
	if err != nil || p.SkipSearch {
		return rows, err
	}
	smallest, err := w.Smallest(ctx, policy)
	for i := range rows {
		row := &rows[i]
		row.Smallest, row.LimitRatio = smallest, ratio(smallest.Limit, w.RunBound)
		row.flag(Waits, w.Waits(smallest))
		row.flag(NeverFits, !smallest.Found())
	}
	return rows, err
}

func replayRow(ctx context.Context, w *fit.Workload, options replay.Options) (Row, error) {
	result, whole, err := w.RunWithStart(ctx, options)
	if err != nil {
		return Row{}, err
	}
	row := Row{Policy: options.Policy, Result: result}
	row.flag(OutOfMemory, whole.OOMs > 0)
	if whole.OOMs == 0 {
		row.ReservedRatio = ratio(result.PeakReserved.Reserved, w.Bound)
	}
	row.Ledger, err = ledgerAt(ctx, w, options, result.PeakReserved)
	return row, err
}

// ledgerAt replays again as far as a moment, since a peak is known only afterwards.
func ledgerAt(ctx context.Context, w *fit.Workload, options replay.Options, moment replay.Moment) (ledger replay.Ledger, err error) {
	if moment.Reserved == 0 {
		return ledger, nil
	}
	options.Observe = func(step *replay.Step) error {
		if step.Seq < moment.Seq {
			return nil
		}
		ledger = step.Ledger()
		return replay.ErrStop
	}
	if _, err = w.Run(ctx, options); err == nil && ledger.Total() != moment.Reserved {
		err = fmt.Errorf("%s: event %d: policy %s had reserved %d bytes, but on a second replay its segments account for %d: "+
			"a policy must act the same each time, and list all that it holds", w.Input.Trace.Name, moment.Row, options.Policy, moment.Reserved, ledger.Total())
	}
	return ledger, err
}

func ratio(bytes, bound int64) float64 {
	if bound == 0 {
		return 0
	}
	return float64(bytes) / float64(bound)
}
