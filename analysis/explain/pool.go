package explain

import (
	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/remedy"
	"github.com/allocsim/allocsim/internal/shell"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Standing says what there is to say of a pool.
type Standing uint8

// The standings. From Slow on, a remedy is looked for.
const (
	// Empty: the trace asks for no memory.
	Empty Standing = iota
	// NoHistory: the trace is one moment of the heap.
	NoHistory
	// Placement: the file is a problem for 'allocsim plan'.
	Placement
	// Unmodelled: another policy stands in for a recorded pool that has no model.
	Unmodelled
	// NoPool: the requests are the driver's own.
	NoPool
	// Lean: the pool holds little more than is requested.
	Lean
	// Slow: the pool loses time by giving memory back and taking it again.
	Slow
	// Wasteful: the pool holds much more than is requested.
	Wasteful
)

// Pool is how well the allocator serves the run.
type Pool struct {
	Standing Standing `json:"-"`
	// Framework is the program's, if the replay is under its own allocator and settings.
	Framework string `json:"-"`
	// Excess says why the pool held more than was requested, if it did so by a twentieth.
	Excess excess.Reason `json:"excess_reason,omitempty"`
	// Slowdown is the estimated share of time that the policy loses by giving memory back and taking it again.
	Slowdown float64 `json:"estimated_slowdown"`
	// Command is what to run next for NoHistory and Placement.
	Command string `json:"-"`
}

// noticeableSlowdown is the share of time from which an allocator is called slow, unasked.
const noticeableSlowdown = 0.03

func poolOf(run *budget.Run, result *replay.Result, reason excess.Reason) (p Pool) {
	in, policy := run.Input, result.Settings.Policy
	own, known := in.RecordedPolicy()
	if known && own.String() == policy.String() && !remedy.RanUnderRun(in) {
		p.Framework = in.Target.Framework
	}
	if remedy.Worthwhile(result.PeakReserved.Reserved, result.PeakRequested.Requested) {
		p.Excess = reason
	}
	if !run.Pace.Assumed && result.OOMs == 0 && in.Track.Level == trace.PoolLevel {
		p.Slowdown = run.Pace.Slowdown(result)
	}
	switch {
	case result.PeakRequested.Requested == 0:
	case in.Track.Count(trace.Alloc) == 0:
		p.Standing, p.Command = NoHistory, oom.CaptureLine
	case in.Trace.Meta.Source == "minimalloc-csv" && oom.AsRecorded(run.Options):
		p.Standing, p.Command = Placement, "allocsim plan "+shell.Input(in.Trace.Name, "your_problem.csv")
	case in.Unmodelled != nil && run.Options.Policy.Definition == nil:
		p.Standing = Unmodelled
	case in.Track.Level == trace.DriverLevel && own.Definition != nil && own.Name == policy.Name:
		p.Standing = NoPool
	case p.Slowdown > noticeableSlowdown:
		p.Standing = Slow
	case p.Excess != "":
		p.Standing = Wasteful
	default:
		p.Standing = Lean
	}
	return p
}
