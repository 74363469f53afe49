// Package compare replays traces under several policies and limits, and ranks the
// policies by their fast limit: the smallest limit under which each runs without an OOM
// and at nearly full speed. [File] is the short way in, and [Run] takes a whole [Plan].
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/allocsim/allocsim/analysis/internal/budget"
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
	// StepTime, if not 0, is the time of a steady step, in place of the recorded one.
	StepTime time.Duration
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
	// MeansByStreams has the same for the traces of one stream and for those of many, if there are both.
	MeansByStreams [][]Mean
	// Budget, Names and SkipSearch are the plan's.
	Budget     float64
	Names      map[string]string
	SkipSearch bool

	opened *trace.Trace
}

// Group is the rows that compete: one trace under one limit, in the order of the policies.
type Group struct {
	Trace
	// Limit is the plan's, or 0.
	Limit int64
	budget.Demand
	Pace Pace
	Rows []Row
	// Leanest is the index of a row that fits in clearly less than the winner needs for full speed, or -1.
	Leanest int
	// FailedIn is the memory of a recording that ran out of it, if the group keeps that memory. Else it is 0.
	FailedIn int64
	// Devices counts the GPUs of the trace for which the limits and the failures hold.
	Devices int
	// Trust says how far the rows that are what-ifs can be trusted.
	Trust []string

	run *budget.Run
}

// Under returns the options that replay the group's trace under a policy and a limit.
// A limit of 0 keeps the trace's own.
func (g *Group) Under(policy policies.Spec, limit int64) replay.Options {
	return g.run.Under(policy, limit)
}

// HasRequests is false for a snapshot of the heap alone.
func (g Group) HasRequests() bool { return g.run.HasRequests() }

// Streams says how many streams the group's requests are replayed on.
func (g *Group) Streams() Streams {
	if g.Input.Track.Streams > 1 && !g.Options.MergeStreams {
		return ManyStreams
	}
	return OneStream
}

// Pace is the part of a run that a slowdown is measured against.
type Pace = budget.Pace

// Threshold is a limit under which a policy ran a trace without an OOM, and the replay that showed it.
type Threshold = budget.Threshold

// Row is one policy on one trace under one limit.
type Row struct {
	Policy policies.Spec
	// Result is the replay under the group's limit, and Slowdown the estimated share
	// of the run's time that the policy loses there. No slowdown means anything if the group's pace is ByFlushes.
	Result   *replay.Result
	Slowdown float64
	// Ledger is at that replay's own peak of reserved bytes. CommonLedger is at the group's
	// RequestedAt, which is the same moment for all rows.
	Ledger, CommonLedger replay.Ledger
	// Fast is the smallest limit found that keeps the slowdown within the budget, and Smallest the
	// smallest found to fit at any price. Neither depends on the group's limit.
	Fast, Smallest Threshold
	// FastRatio and LimitRatio are Fast and Smallest over the group's Floor, and ReservedRatio is
	// peak reserved over its Requested. Each is 0 where it has no meaning, as after an OOM.
	FastRatio, LimitRatio, ReservedRatio float64
	// FastRank goes by Fast. It counts from 1 within the group, and is 0 for no rank.
	FastRank int
	Flags    Flags
	// Measured is nil unless the plan has a GPU.
	Measured *Measured

	search *budget.Search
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
	if err := budget.Load(ctx, inputs...); err != nil {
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
	for i := range groups {
		groups[i].flagDifferences()
		groups[i].rank()
		groups[i].findFailedIn()
		groups[i].findTrust(ctx)
	}
	c := &Comparison{Groups: groups, Budget: groups[0].run.FastSlowdown, Names: plan.Names, SkipSearch: plan.SkipSearch}
	c.Means = c.means(func(m Matrix) []Line { return m.Means })
	c.MeansByStreams = c.means(func(m Matrix) []Line { return m.MeansByStreams })
	return c, nil
}

func (p *Plan) groupsOf(ctx context.Context, t Trace, task *progress.Task) ([]Group, error) {
	job, err := p.runsOf(ctx, t)
	if err != nil {
		return nil, err
	}
	run := job[0]
	if t.StepTime != 0 && run.Pace.Steps == 0 {
		return nil, fmt.Errorf("%s has no whole step after its first, so a step time says nothing about it", t.Input.Trace.Name)
	}
	byPolicy, err := parallel.Map(ctx, p.Policies, func(ctx context.Context, policy policies.Spec) ([]Row, error) {
		share := &share{task: task, policy: policy}
		defer share.finish()
		return p.rowsOf(ctx, job, policy, share.tried)
	})
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(p.Limits))
	for i, limit := range p.Limits {
		groups[i] = Group{Trace: Trace{t.Input, run.Options, t.StepTime}, Limit: limit, Demand: run.Demand, Pace: run.Pace, Devices: len(job), run: run}
		for _, rows := range byPolicy {
			groups[i].Rows = append(groups[i].Rows, rows[i])
		}
	}
	return groups, nil
}

// rowsOf returns one policy's row for each limit.
func (p *Plan) rowsOf(ctx context.Context, job budget.Job, policy policies.Spec, tried func()) ([]Row, error) {
	run := job[0]
	if p.GPU != nil && policy.Unmodelled != "" {
		return slices.Repeat([]Row{{Policy: policy, Flags: []Flag{NoModel}}}, len(p.Limits)), nil
	}
	rows, err := parallel.Map(ctx, p.Limits, func(ctx context.Context, limit int64) (Row, error) {
		defer tried()
		return replayJob(ctx, job, policy, limit)
	})
	if err != nil || p.SkipSearch {
		return rows, err
	}
	search := run.Limits(policy)
	search.OnTry = tried
	smallest, fast, err := job.Thresholds(ctx, policy, search)
	if err != nil {
		return nil, err
	}
	if fast.Capped != nil {
		search = run.Rooms(policy) // so that the frontier passes through the fast limit
	}
	for i := range rows {
		row := &rows[i]
		row.Smallest, row.LimitRatio, row.search = smallest, ratio(smallest.Limit, run.Floor), search
		row.Fast, row.FastRatio = fast, ratio(fast.Limit, run.Floor)
		row.flag(NoCap, fast.Capped != nil)
		row.flag(Waits, run.Waits(smallest))
		row.flag(NeverFits, !smallest.Found())
	}
	return rows, nil
}

func replayRow(ctx context.Context, run *budget.Run, options replay.Options) (Row, error) {
	result, whole, err := run.Replay(ctx, options)
	if err != nil {
		return Row{}, err
	}
	row := Row{Policy: options.Policy, Result: result, Slowdown: run.Pace.Slowdown(whole)}
	row.flag(OutOfMemory, whole.OOMs > 0)
	if whole.OOMs == 0 {
		row.ReservedRatio = ratio(result.PeakReserved.Reserved, run.Requested)
	}
	err = row.takeLedgers(ctx, run, options)
	return row, err
}

func ratio(bytes, bound int64) float64 {
	if bound == 0 {
		return 0
	}
	return float64(bytes) / float64(bound)
}
