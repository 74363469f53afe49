package remedy

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/units"
)

const (
	unbearableSlowdown = 0.10
	// A smaller gain in time is within the estimate's error.
	leastSpeedup = 0.05
	// fewWaits go unmentioned, so that a warm-up on a side stream brings no warning.
	fewWaits = 16
)

// allocator tries the policy that could replace the program's own. A form that keeps the run's speed comes before one that holds less.
func (s *search) allocator(ctx context.Context) (*Trial, error) {
	policy, possible := OfferedFor(s.job[0].Input)
	if !possible || policy.Name == s.Current.Policy.Name {
		return nil, nil
	}
	plain, err := newTrial(ctx, s.job, policy, s.tolerated)
	if err != nil || plain.Fails {
		return nil, ctx.Err() // a policy that cannot be replayed with these options is not offered
	}
	fast, err := s.fastForm(ctx, plain)
	if err != nil {
		return nil, err
	}
	rival := s.Baseline
	if s.Helps() {
		rival = s.Best
	}
	for _, t := range []*Trial{fast, plain} {
		if t == nil {
			continue
		}
		t.Kind, t.StreamsWait = Allocator, t.Result.StreamWaits > fewWaits
		t.ForSpeed = !rival.Fails && rival.Slow && t.Slowdown < min(rival.Slowdown/3, rival.Slowdown-leastSpeedup)
		if rival.Fails || t.ForSpeed {
			return t, nil
		}
		if rival.PeakReserved < muchMoreThan(t.PeakReserved) || t.Slow && t.Slowdown > unbearableSlowdown {
			continue
		}
		if leads, err := s.leadsAtFullSpeed(ctx, plain, rival, s.Baseline); err != nil || !leads {
			return nil, err
		}
		return t, nil
	}
	return nil, nil
}

// fastForm returns nil unless a policy slows the run, and some options of its own end that.
func (s *search) fastForm(ctx context.Context, plain *Trial) (*Trial, error) {
	if !plain.Slow {
		return nil, nil
	}
	for _, options := range plain.Policy.Faster {
		policy, err := plain.Policy.With(options)
		if err != nil {
			return nil, err
		}
		if t, err := newTrial(ctx, s.job, policy, s.tolerated); err != nil || !t.Fails && !t.Slow {
			return t, err
		}
	}
	return nil, nil
}

// muchMoreThan returns the least size of which another saves a tenth, and 256 MiB.
func muchMoreThan(size int64) int64 { return size + max(size/9, 256*units.MiB) }

// leadsAtFullSpeed is false if a setting and a limit give most of a trial's saving at no cost in time.
func (s *search) leadsAtFullSpeed(ctx context.Context, t *Trial, settings ...*Trial) (bool, error) {
	if pace := s.job[0].Pace; pace.Assumed && !pace.ByFlushes {
		return true, nil
	}
	fast, err := t.limits.RoughlyFast(ctx)
	if err != nil || !fast.Found() {
		return false, err
	}
	for _, setting := range settings {
		capped, err := setting.limits.Try(ctx, budget.Fast, muchMoreThan(fast.Limit)/budget.Step*budget.Step)
		if err != nil || capped.Found() {
			return false, err
		}
	}
	return true, nil
}
