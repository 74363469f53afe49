package budget

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// Threshold is a limit under which a policy ran without a failure. The zero value says that none was found.
type Threshold struct {
	Limit int64
	// Result is the replay under that limit, from the first event on.
	Result *replay.Result
	// Slowdown is the estimated share of the run's time that the policy loses there. See [Pace.Slowdown].
	Slowdown float64
	// Capped is set if Limit is the room on a GPU with no limit set. It is what a limit must be to do as well.
	Capped *Threshold
}

// AsLimit returns the threshold for a limit that is really set.
func (t Threshold) AsLimit() Threshold { return *cmp.Or(t.Capped, &t) }

// Found reports whether there is such a limit.
func (t Threshold) Found() bool { return t.Limit > 0 }

// Goal is what a limit must allow.
type Goal uint8

// A run is Fitting if no request fails, and Fast if it also loses no more time than [Run.FastSlowdown].
const (
	Fitting Goal = iota
	Fast
)

// Search tries one policy with more and less memory. Several goroutines may use it at once.
type Search struct {
	run *Run
	// under returns the options that leave the pool some bytes.
	under func(size int64) replay.Options
	// noCache is the policy's, in a search over limits.
	noCache bool
	// OnTry, if set, is called for each size that has been tried.
	OnTry func()
}

// Limits starts a search over limits. What it finds does not depend on the run's own budget.
func (r *Run) Limits(policy policies.Spec) *Search {
	return &Search{run: r, noCache: policy.Definition != nil && policy.NoCache, under: func(limit int64) replay.Options {
		options := r.Under(policy, limit)
		options.DeviceMemory = 0
		return options
	}}
}

// sizes starts a search that varies whatever sets the budget. A device is not searched as a limit,
// since an allocator may test a limit against more or less than it then takes.
func (r *Run) sizes(policy policies.Spec) *Search {
	b := r.Budget
	if b.SetBy == Recording || b.SetBy == Limit && r.Options.DeviceMemory == 0 {
		return r.Limits(policy)
	}
	return &Search{run: r, under: func(size int64) replay.Options {
		// Beyond the budget the limit and the device grow together, so that the other one does not take over.
		options, more := r.Under(policy, 0), max(0, size-b.Pool)
		if b.SetBy == Limit {
			options.Limit, options.MemoryFraction, options.DeviceMemory = size, 0, b.DeviceMemory+more
			return options
		}
		if options.DeviceMemory = size + b.Outside; options.Limit > 0 {
			options.Limit += more
		}
		return keepingShare(r.Input, options)
	}}
}

// Try returns a Threshold if the policy reaches the goal with some memory.
func (s *Search) Try(ctx context.Context, goal Goal, size int64) (Threshold, error) {
	result, err := s.probe(ctx, goal, size)
	if err != nil {
		return Threshold{}, err
	}
	return s.judge(goal, size, result), nil
}

func (s *Search) probe(ctx context.Context, goal Goal, size int64) (*replay.Result, error) {
	return parallel.OnCore(ctx, func() (*replay.Result, error) { return s.replayUntilMiss(ctx, goal, size) })
}

// replayUntilMiss ends the replay as soon as it has missed the goal. The caller holds a core.
func (s *Search) replayUntilMiss(ctx context.Context, goal Goal, size int64) (*replay.Result, error) {
	if s.OnTry != nil {
		defer s.OnTry()
	}
	options := s.under(size)
	options.From, options.StopAtOOM = 0, true
	memory := memoryOf(s.run.Input)
	known := memory.recall(s.run.Input, options, true)
	if known == nil && goal == Fast && !s.run.Pace.ByFlushes {
		options.MaxChurn = s.run.allowedChurn() + 1
		known = memory.recall(s.run.Input, options, true)
	}
	if known != nil {
		return known, ctx.Err()
	}
	return recallOrRun(ctx, s.run.Input, options)
}

func (s *Search) judge(goal Goal, size int64, result *replay.Result) Threshold {
	if result.OOMs > 0 || goal == Fast && !s.run.IsFast(result) {
		return Threshold{}
	}
	return Threshold{Limit: size, Result: result, Slowdown: s.run.Pace.Slowdown(result)}
}
