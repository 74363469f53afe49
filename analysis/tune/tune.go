// Package tune searches the settings of a trace's allocator for those that need
// least memory. A policy's Definition says which are worth trying.
//
// Two figures count alike: peak reserved, which is what a run takes while memory is
// plentiful, and the smallest limit, which is what it needs when memory is short.
package tune

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/replay"
)

// Advice is the outcome of a search.
type Advice struct {
	*fit.Workload
	// Current and Best have the figures that a replay gives. They are the same
	// trial if nothing helps.
	Current, Best *Trial
	// Baseline is what savings are counted from: Current or, if that does better, the
	// current setting replayed like all others, on the model and from an empty heap.
	Baseline *Trial
	// Others are the remaining settings that were tried, the most promising first.
	Others []*Trial

	refused []refusal
}

// Helps reports whether some setting is better than the current one.
func (a *Advice) Helps() bool { return a.Best != a.Current }

// Savings returns what Best takes off the Baseline's peak reserved and smallest limit.
// One may be negative. Each is 0 where the two cannot be compared, and leaves out
// what comes of waiting for the GPU.
func (a *Advice) Savings() (reserved, limit int64) {
	j, from, to := judge{a.Workload}, a.Baseline, a.Best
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
	a := &Advice{Workload: j.Workload, Current: current, Best: current, Baseline: current, refused: s.refused}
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
	return a, nil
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
		t.Searched = t.Smallest.Found() && t.Smallest.Result.Addresses == onModel.Smallest.Result.Addresses
	}
	return t, j.searchLimits(ctx, []*Trial{t})
}
