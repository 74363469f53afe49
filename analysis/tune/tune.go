// Package tune searches the settings of a trace's allocator for those that need
// least memory. A policy's Definition says which are worth trying.
//
// Two figures count alike: peak reserved, which is what a run takes while memory is
// plentiful, and the smallest limit, which is what it needs when memory is short.
package tune

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// Advice is the outcome of a search.
type Advice struct {
	Input   *replay.Input
	Options replay.Options
	// Bound is the peak of requested bytes between Options.From and Options.To, when nothing fails.
	// RunBound is the same from the first event on.
	Bound, RunBound int64

	// Current and Best have the figures that a replay gives. They are the same
	// trial if nothing helps.
	Current, Best *Trial
	// Baseline is what savings are counted from: Current or, if that does better, the
	// current setting replayed like all others, on the model and from an empty heap.
	Baseline *Trial
	// Others are the remaining settings that were tried, the most promising first.
	Others []*Trial
	// Fallback is a setting that also helps and has no conditions, if Best has some. It may be nil.
	Fallback *Trial
	// Leanest is a setting that lost on peak reserved, but runs under a clearly lower limit than Best. It may be nil.
	Leanest *Trial
	// Refused are the settings that the policy could not replay.
	Refused []Refusal

	// HasRequests is false for a trace with nothing to judge a setting by, such as a snapshot without a history.
	HasRequests bool
	// WaitingHelps says that a policy could get below the bounds by waiting for frees to complete.
	// Waits says that Best or Baseline does so under its smallest limit.
	WaitingHelps, Waits bool

	judge judge
}

// Refusal is a setting that could not be replayed, and why.
type Refusal struct {
	Policy policies.Spec
	Cause  error
}

// Helps reports whether some setting is better than the current one.
func (a *Advice) Helps() bool { return a.Best != a.Current }

// Savings returns what Best takes off the Baseline's peak reserved and smallest limit.
// One may be negative. Each is 0 where the two cannot be compared, and leaves out
// what comes of waiting for the GPU.
func (a *Advice) Savings() (reserved, limit int64) {
	j, from, to := a.judge, a.Baseline, a.Best
	if a.Helps() && !from.Fails && !to.Fails {
		reserved = j.reserved(from) - j.reserved(to)
	}
	if a.Helps() && from.Smallest.Found() {
		limit = j.limit(from) - j.limit(to)
	}
	return reserved, limit
}

// Run searches from the options' policy, which by default is the recorded one.
func Run(ctx context.Context, input *replay.Input, options replay.Options) (*Advice, error) {
	settings, err := input.Resolve(options)
	if err != nil {
		return nil, err
	}
	if err := fit.Load(ctx, input); err != nil {
		return nil, err
	}
	w, err := fit.NewWorkload(ctx, input, options)
	if err != nil {
		return nil, err
	}
	// Only the current setting could keep to the recording, with its starting heap and
	// its refusals. A rival that merely lacks those would seem to save memory.
	onModel := *w
	onModel.Options.Modelled = true
	s := &search{judge: judge{&onModel}}
	if err := s.run(ctx, settings.Policy); err != nil {
		return nil, err
	}
	return judge{w}.conclude(ctx, s)
}

func (j judge) conclude(ctx context.Context, s *search) (*Advice, error) {
	start := s.trials[0]
	current, err := j.confirm(ctx, start)
	if err != nil {
		return nil, err
	}
	a := &Advice{
		Input: j.Input, Options: j.Options, Bound: j.Bound, RunBound: j.RunBound, HasRequests: hasRequests(j.Input), WaitingHelps: j.WaitingHelps(),
		Current: current, Best: current, Baseline: current, Refused: s.refused, judge: j,
	}
	if j.beats(start, current) {
		a.Baseline = start
	}
	if s.best != start {
		best, err := j.confirm(ctx, s.best)
		if err != nil {
			return nil, err
		}
		if j.beats(best, a.Baseline) {
			a.Best = best
		}
	}
	for _, t := range s.byPromise(s.trials[1:]) {
		if t != s.best || !a.Helps() {
			a.Others = append(a.Others, t)
		}
	}
	a.Fallback, a.Leanest, a.Waits = a.fallback(), a.leanest(), j.Waits(a.Best.Smallest) || j.Waits(a.Baseline.Smallest)
	return a, nil
}

func (a *Advice) fallback() *Trial {
	hasConditions := func(t *Trial) bool { return len(setting.Needs(t.Result.Settings)) > 0 }
	if !a.Helps() || !hasConditions(a.Best) {
		return nil
	}
	for _, t := range a.Others {
		if t.Smallest.Found() && !hasConditions(t) && a.judge.beats(t, a.Baseline) {
			return t
		}
	}
	return nil
}

func (a *Advice) leanest() *Trial {
	const worthNaming = 0.95
	j, leanest := a.judge, a.Best
	for _, t := range a.Others {
		if j.limit(t) < j.limit(leanest) {
			leanest = t
		}
	}
	if float64(j.limit(leanest)) > worthNaming*float64(j.limit(a.Best)) {
		return nil
	}
	return leanest
}

// confirm returns a trial with the figures that the replay command gives, which
// keeps to the recording where it can.
func (j judge) confirm(ctx context.Context, onModel *Trial) (*Trial, error) {
	t, err := j.try(ctx, onModel.Policy)
	if err != nil {
		return nil, err
	}
	if t.margin = onModel.margin; onModel.Smallest.Found() {
		if t.Smallest, err = j.Try(ctx, t.Policy, onModel.Smallest.Limit); err != nil {
			return nil, err
		}
		t.searched = t.Smallest.Found() && t.Smallest.Result.AddressSource == onModel.Smallest.Result.AddressSource
	}
	return t, j.searchLimits(ctx, []*Trial{t})
}
