package fit

import (
	"context"
	"sync"

	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// Fit is a limit under which a policy ran a workload without an OOM. The zero
// value says that there is none.
type Fit struct {
	Limit int64
	// Result is the replay under that limit, from the first event on.
	Result *replay.Result
	// Slowdown is the estimated share of the run's time that the policy loses there. See [Pace.Slowdown].
	Slowdown float64
}

// Found reports whether there is such a limit.
func (f Fit) Found() bool { return f.Limit > 0 }

// Goal is what a limit must allow.
type Goal uint8

// A run is Fitting if no request fails, and Fast if it also stays within the workload's Budget.
const (
	Fitting Goal = iota
	Fast
)

// Search tries one policy under many limits. It keeps each outcome, and does not replay a limit
// that an earlier replay is known to stand for. Several goroutines may use it at once.
type Search struct {
	w      *Workload
	policy policies.Spec
	// OnTry, if set, is called for each limit that has been tried.
	OnTry func()

	mutex sync.Mutex
	known []outcome
}

// outcome is one replay. One that was cut short for being slow does not show whether the rest fits.
type outcome struct {
	result   *replay.Result
	cutShort bool
}

// Search starts a search.
func (w *Workload) Search(policy policies.Spec) *Search { return &Search{w: w, policy: policy} }

// Try returns a Fit if the policy reaches the goal under a limit.
func (s *Search) Try(ctx context.Context, goal Goal, limit int64) (Fit, error) {
	result, err := s.probe(ctx, goal, limit)
	if err != nil {
		return Fit{}, err
	}
	return s.judge(goal, limit, result), nil
}

func (s *Search) probe(ctx context.Context, goal Goal, limit int64) (*replay.Result, error) {
	s.w.tries.Add(1)
	return parallel.OnCore(ctx, func() (*replay.Result, error) { return s.outcomeOf(ctx, goal, limit) })
}

// outcomeOf replays as far as the goal is missed, unless the outcome is known. The caller holds a core.
func (s *Search) outcomeOf(ctx context.Context, goal Goal, limit int64) (*replay.Result, error) {
	if s.OnTry != nil {
		defer s.OnTry()
	}
	if result := s.recall(goal, limit); result != nil {
		return result, nil
	}
	options := s.w.Under(s.policy, limit)
	if options.From, options.StopAtOOM = 0, true; goal == Fast {
		options.MaxChurn = s.w.allowedChurn() + 1
	}
	result, err := recallOrRun(ctx, s.w.Input, options)
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.known = append(s.known, outcome{result, goal == Fast && result.OOMs == 0 && !s.w.IsFast(result)})
	return result, nil
}

func (s *Search) recall(goal Goal, limit int64) *replay.Result {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, o := range s.known {
		if o.result.SameLimits.Contains(limit) && (goal == Fast || !o.cutShort) {
			return o.result
		}
	}
	return nil
}

func (s *Search) judge(goal Goal, limit int64, result *replay.Result) Fit {
	// A heap taken up from the recording can be far over the limit, and never ask for more.
	startsOver := s.w.OnRecordedHeap(result) && result.PeakReserved.Reserved > limit
	if result.OOMs > 0 || startsOver || goal == Fast && !s.w.IsFast(result) {
		return Fit{}
	}
	underLimit := *result
	underLimit.Settings.Limit = limit
	return Fit{limit, &underLimit, s.w.Pace.Slowdown(result)}
}
