// Package compare replays traces under several policies and limits, and ranks the
// policies by their fast limit: the smallest limit under which each runs without an OOM
// and at nearly full speed. [File] is the short way in, and [Run] takes a whole [Plan].
package compare

import (
	"context"
	"errors"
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
	// Budget is the slowdown that still counts as fast. If it is nil, that is 0.01.
	Budget *float64
	// Names are for tables and figures to show, by a trace's Name or a policy's String.
	Names map[string]string
	// SkipSearch leaves out the fast and smallest limits, and so the ranks. That is most of the work.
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
	// Budget and Names are the plan's.
	Budget float64
	Names  map[string]string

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
	// BoundEvent is the event at which Bound is reached.
	BoundEvent int64
	// LimitBound is the least that any policy needs. It is RunBound without the frees that a
	// stream holds up, since a policy can wait for those.
	LimitBound int64
	Pace       Pace
	Rows       []Row

	workload *fit.Workload
}

// Under returns the options that replay the group's trace under a policy and a limit.
// A limit of 0 keeps the trace's own.
func (g *Group) Under(policy policies.Spec, limit int64) replay.Options {
	return g.workload.Under(policy, limit)
}

// Pace is the part of a run that a slowdown is measured against.
type Pace = fit.Pace

// Fit is a limit under which a policy ran a trace without an OOM, and the replay that showed it.
type Fit = fit.Fit

// Row is one policy on one trace under one limit.
type Row struct {
	Policy policies.Spec
	// Result is the replay under the group's limit, and Slowdown the estimated share
	// of the run's time that the policy loses there.
	Result   *replay.Result
	Slowdown float64
	// Ledger is at that replay's own peak of reserved bytes. CommonLedger is at the group's
	// BoundEvent, which is the same moment for all rows.
	Ledger, CommonLedger replay.Ledger
	// Fast is the smallest limit found that keeps the slowdown within the budget, and Smallest the
	// smallest found to fit at any price. Neither depends on the group's limit.
	Fast, Smallest Fit
	// FastRatio is Fast over the group's LimitBound, LimitRatio is Smallest over its RunBound, and
	// ReservedRatio is peak reserved over its Bound. Each is 0 where it has no meaning, as after an OOM.
	FastRatio, LimitRatio, ReservedRatio float64
	// FastRank goes by Fast and Rank by Smallest. Each counts from 1 within the group, and is 0 for no rank.
	FastRank, Rank int
	Flags          Flags
	// Measured is nil unless the plan has a GPU.
	Measured *Measured

	search *fit.Search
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
	task := plan.startProgress(ctx)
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
	return &Comparison{Groups: groups, Means: means(byTrace), Budget: groups[0].workload.Budget, Names: plan.Names}, nil
}

func (p *Plan) groupsOf(ctx context.Context, t Trace, task *progress.Task) ([]Group, error) {
	w, err := fit.NewWorkload(ctx, t.Input, t.Options)
	if err != nil {
		return nil, err
	}
	if p.Budget != nil {
		w.Budget = *p.Budget
	}
	byPolicy, err := parallel.Map(ctx, p.Policies, func(ctx context.Context, policy policies.Spec) ([]Row, error) {
		share := &share{task: task, policy: policy}
		defer share.finish()
		return p.rowsOf(ctx, w, policy, share.tried)
	})
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(p.Limits))
	for i, limit := range p.Limits {
		groups[i] = Group{Trace: t, Limit: limit, Bound: w.Bound, RunBound: w.RunBound, BoundEvent: w.BoundEvent, LimitBound: w.LimitBound, Pace: w.Pace, workload: w}
		for _, rows := range byPolicy {
			groups[i].Rows = append(groups[i].Rows, rows[i])
		}
	}
	return groups, nil
}

// rowsOf returns one policy's row for each limit.
func (p *Plan) rowsOf(ctx context.Context, w *fit.Workload, policy policies.Spec, tried func()) ([]Row, error) {
	if p.GPU != nil && policy.Unmodelled != "" {
		return slices.Repeat([]Row{{Policy: policy, Flags: []Flag{NoModel}}}, len(p.Limits)), nil
	}
	rows, err := parallel.Map(ctx, p.Limits, func(ctx context.Context, limit int64) (Row, error) {
		defer tried()
		return replayRow(ctx, w, w.Under(policy, limit))
	})
	if err != nil || p.SkipSearch {
		return rows, err
	}
	search := w.Search(policy)
	search.OnTry = tried
	smallest, err := search.Smallest(ctx)
	if err != nil {
		return nil, err
	}
	fast, err := search.Fast(ctx, smallest)
	for i := range rows {
		row := &rows[i]
		row.Smallest, row.LimitRatio, row.search = smallest, ratio(smallest.Limit, w.RunBound), search
		row.Fast, row.FastRatio = fast, ratio(fast.Limit, w.LimitBound)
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
	row := Row{Policy: options.Policy, Result: result, Slowdown: w.Pace.Slowdown(whole)}
	row.flag(OutOfMemory, whole.OOMs > 0)
	if whole.OOMs == 0 {
		row.ReservedRatio = ratio(result.PeakReserved.Reserved, w.Bound)
	}
	err = row.takeLedgers(ctx, w, options)
	return row, err
}

func ratio(bytes, bound int64) float64 {
	if bound == 0 {
		return 0
	}
	return float64(bytes) / float64(bound)
}
