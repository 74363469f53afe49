package remedy

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// Prospect says whether replays can find a setting that cures a failure.
type Prospect uint8

// The prospects. Only an Open one is searched.
const (
	Open Prospect = iota
	// TooLarge: the program's own buffers need more than the pool may take.
	TooLarge
	// TooFull: the recording ends at its failure with the memory all but full. A setting would only put the failure off.
	TooFull
	// Unproven: the run fails as it was recorded, but not from an empty heap on the model. Any setting would seem to cure it.
	Unproven
)

// Outcome is what a search of the settings found.
type Outcome struct {
	Prospect Prospect
	// Current and Best are the same trial if nothing helps.
	Current, Best *Trial
	// Baseline is what savings are counted from: Current or, if that does better, the current setting replayed like all others, from an empty heap.
	Baseline *Trial
	// Others are the remaining settings that were tried, the most promising first.
	Others []*Trial
	// Refused are the settings that the policy could not replay.
	Refused []Refusal
	// Allocator is a policy that 'allocsim run' could serve the program with, if it does much better than Best.
	Allocator *Trial

	// Nearest is the setting that needs least, if none fits.
	Nearest *Trial
	// Capped is that setting, or the current one, under a lower limit with which it does fit.
	Capped *Trial
	// Fallback also helps, and unlike Best needs nothing in order to work. Only a thorough search looks for one.
	Fallback *Trial
}

// Refusal is a setting that could not be replayed, and why.
type Refusal struct {
	Policy policies.Spec
	Cause  error
}

// Helps reports whether some setting is better than the current one.
func (o *Outcome) Helps() bool { return o.Best != o.Current }

// Tried counts the settings other than the current one.
func (o *Outcome) Tried() int {
	if o.Helps() {
		return len(o.Others) + 1
	}
	return len(o.Others)
}

// Worthwhile reports whether a fall in peak reserved is enough to ask a user to change anything.
func Worthwhile(from, to int64) bool { return from-to >= max(from/20, 16*units.MiB) }

// worthwhileSetting returns Best if it saves enough to bring up unasked, or ends a slowdown.
func (o *Outcome) worthwhileSetting() *Trial {
	if o.Helps() && (Worthwhile(o.Baseline.PeakReserved, o.Best.PeakReserved) || o.Baseline.Slow && !o.Best.Slow) {
		return o.Best
	}
	return nil
}

// conclude turns the winner of a search into its outcome.
func (s *search) conclude(ctx context.Context) (err error) {
	if s.depth == Thorough {
		// The rough limits of the search may have flattered the winner.
		if err := searchFully(ctx, s.Current, s.Baseline, s.best); err != nil {
			return err
		}
	}
	for _, t := range append(s.trials, s.Current) {
		t.Slow = t.Slow || s.depth == Thorough && t.overBudget && !t.Flushes // tune says that a duration is assumed
	}
	if s.Best = s.Current; s.best != s.Baseline && s.beats(s.best, s.Baseline) {
		s.Best = s.best
	}
	s.Others = slices.DeleteFunc(s.byPromise(s.trials), func(t *Trial) bool { return t == s.Baseline || t == s.Best })
	if s.Prospect != Open || !s.job[0].HasRequests() {
		return nil
	}
	if s.Allocator, err = s.allocator(ctx); err != nil {
		return err
	}
	if s.Best.Fails {
		return s.findNearest(ctx)
	}
	if i := slices.IndexFunc(s.Others, s.isFallback); i >= 0 {
		s.Fallback = s.Others[i]
	}
	return searchFully(ctx, s.Fallback)
}

func searchFully(ctx context.Context, trials ...*Trial) error {
	trials = slices.Compact(slices.DeleteFunc(trials, func(t *Trial) bool { return t == nil }))
	_, err := parallel.Map(ctx, trials, func(ctx context.Context, t *Trial) (struct{}, error) { return struct{}{}, t.searchFully(ctx) })
	return err
}

func (s *search) isFallback(t *Trial) bool {
	return s.Helps() && len(s.Best.Needs) > 0 && len(t.Needs) == 0 && t.Fast.Found() && s.beats(t, s.Baseline)
}

// findNearest looks for the setting with the lowest min limit, if that is below the current one's. One replay rules out most.
func (s *search) findNearest(ctx context.Context) (err error) {
	nearest := s.Current
	if nearest.Smallest, err = nearest.limits.Smallest(ctx); err != nil || !nearest.Smallest.Found() {
		return err
	}
	for _, t := range s.Others {
		lower, err := t.limits.Try(ctx, budget.Fitting, max(budget.Step, nearest.Smallest.Limit-budget.Step))
		if err == nil && lower.Found() {
			t.Smallest, err = t.limits.Smallest(ctx)
		}
		if err != nil {
			return err
		}
		if t.Smallest.Found() && t.Smallest.Limit < nearest.Smallest.Limit {
			nearest, s.Nearest = t, t
		}
	}
	if nearest.Smallest.Limit >= s.job[0].Budget.Pool {
		return nil
	}
	capped, err := s.job.With(func(o *replay.Options) { o.Limit, o.MemoryFraction = nearest.Smallest.Limit, 0 })
	if err != nil {
		return err
	}
	t, err := newTrial(ctx, capped, nearest.Policy, 0)
	if err == nil && !t.Fails {
		if t.Kind, s.Capped = LowerLimit, t; nearest == s.Current && t.Policy.FractionVariable == "" {
			t.Line, t.Needs = "", nil
		}
	}
	return err
}
