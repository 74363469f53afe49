package tune

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// The effort is counted in replays and not in seconds, so that the answer is the same on every machine.
const (
	maxRounds = 8
	// After the second round, none starts once this many events have been replayed.
	eventBudget = 100_000_000
	// searchedAtOnce settings have their fast limits searched before the rest are pruned again.
	searchedAtOnce = 2
)

// search changes one option at a time, starting from the most promising setting so far.
type search struct {
	judge
	trials []*Trial
	best   *Trial
	// seen has the settings tried, and expanded those whose neighbours were.
	seen, expanded map[string]bool
	// refused are the settings that the policy could not replay, and why.
	refused []Refusal
}

func (s *search) run(ctx context.Context, current policies.Spec) error {
	task := progress.Start(ctx, "tuning", 0)
	defer task.Finish()
	start, err := s.try(ctx, current)
	if err != nil {
		return err
	}
	start.margin = 0
	s.trials, s.best, s.seen, s.expanded = []*Trial{start}, start, map[string]bool{current.String(): true}, map[string]bool{}
	if !hasRequests(s.Input) {
		return searchLimits(ctx, s.trials)
	}
	candidates := s.neighbours(current)
	if defaults, err := withDefaults(current); err == nil {
		candidates = slices.Concat([]policies.Spec{defaults}, s.neighbours(defaults), candidates)
	}
	for round, lastGain := 1, 1; ; round++ {
		before := s.best
		if err := s.play(ctx, candidates); err != nil {
			return err
		}
		if s.best != before {
			lastGain = round
		}
		parent := s.nextParent()
		if parent == nil || round == maxRounds || round-lastGain >= s.patience() || round >= 2 && s.Tries()*s.Input.Trace.Len() > eventBudget {
			return nil
		}
		candidates = slices.DeleteFunc(s.neighbours(parent.Policy), s.hopeless)
	}
}

// patience is the number of rounds without a gain that end the search. It is higher while there
// is nothing good to advise, since two options may help only together.
func (s *search) patience() int {
	if s.best == s.trials[0] || s.best.trouble() > 0 {
		return 2
	}
	return 1
}

// hopeless reports whether a setting would lose to the best even if it wasted nothing.
func (s *search) hopeless(policy policies.Spec) bool {
	perfect := &Trial{Result: &replay.Result{}, Fast: Fit{Limit: s.floor()}, margin: marginOf(policy)}
	return !s.beats(perfect, s.best)
}

// hasRequests is false for a snapshot of the heap alone, whose blocks come in no meaningful order.
func hasRequests(input *replay.Input) bool { return input.Track.Count(trace.Alloc, trace.OOM) > 0 }

// withDefaults resets the options that are tuned, and keeps the others.
func withDefaults(policy policies.Spec) (policies.Spec, error) {
	defaults, options := policies.Spec{Definition: policy.Definition}, ""
	for _, knob := range policy.Tuning {
		options += knob.Option + "=" + defaults.Text(knob.Option) + ","
	}
	return policy.With(options)
}

// neighbours returns the valid settings that differ in one option.
func (s *search) neighbours(policy policies.Spec) []policies.Spec {
	s.expanded[policy.String()] = true
	var found []policies.Spec
	for _, knob := range policy.Tuning {
		for _, value := range knob.Values {
			if neighbour, err := policy.With(knob.Option + "=" + value); err == nil {
				found = append(found, neighbour)
			}
		}
	}
	return found
}

// nextParent is the best setting or else the most promising one, since two options may help only together.
func (s *search) nextParent() *Trial {
	for _, t := range slices.Concat([]*Trial{s.best}, s.byPromise(s.trials)) {
		if !s.expanded[t.Policy.String()] {
			return t
		}
	}
	return nil
}

func (s *search) byPromise(trials []*Trial) []*Trial {
	cost := func(t *Trial) float64 { return float64(s.reserved(t)) * (1 + t.margin) * (1 + t.margin) }
	return slices.SortedStableFunc(slices.Values(trials), func(a, b *Trial) int {
		return cmp.Or(cmp.Compare(a.Result.SkippedBytes, b.Result.SkippedBytes), cmp.Compare(a.trouble(), b.trouble()), cmp.Compare(cost(a), cost(b)))
	})
}

// play tries the candidates that are new, and finds the fast limits of those that could win.
func (s *search) play(ctx context.Context, candidates []policies.Spec) error {
	open, err := s.tryNew(ctx, candidates)
	if err != nil {
		return err
	}
	open = s.byPromise(open)
	var prunedBy *Trial
	for len(open) > 0 || !s.best.searched {
		if s.best.searched && prunedBy != s.best {
			if open, err = s.prune(ctx, open); err != nil {
				return err
			}
			prunedBy = s.best
		}
		batch := slices.Clone(open[:min(searchedAtOnce, len(open))])
		open = open[len(batch):]
		if err := searchLimits(ctx, append(batch, s.best)); err != nil {
			return err
		}
		for _, t := range batch {
			if s.beats(t, s.best) && s.beats(t, s.trials[0]) {
				s.best = t
			}
		}
	}
	return nil
}

func (s *search) tryNew(ctx context.Context, candidates []policies.Spec) ([]*Trial, error) {
	candidates = slices.DeleteFunc(candidates, func(policy policies.Spec) bool {
		seen := s.seen[policy.String()]
		s.seen[policy.String()] = true
		return seen
	})
	type outcome struct {
		trial *Trial
		err   error
	}
	outcomes, err := parallel.Map(ctx, candidates, func(ctx context.Context, policy policies.Spec) (outcome, error) {
		trial, err := s.try(ctx, policy)
		return outcome{trial, err}, nil
	})
	var trials []*Trial
	for i, o := range outcomes {
		if o.err != nil {
			s.refused = append(s.refused, Refusal{candidates[i], o.err})
		} else {
			trials = append(trials, o.trial)
		}
	}
	s.trials = append(s.trials, trials...)
	return trials, err
}

func (j judge) try(ctx context.Context, policy policies.Spec) (*Trial, error) {
	result, whole, err := j.RunWithStart(ctx, j.Under(policy, 0))
	if err != nil {
		return nil, err
	}
	return &Trial{
		Policy: policy, Result: result, Fails: whole.OOMs > 0, Slowdown: j.Pace.Slowdown(whole), Slow: !j.IsFast(whole),
		limits: j.onAnyDevice().Search(policy), margin: marginOf(policy),
	}, nil
}

// prune keeps the trials that are fast under the limit at which they would just beat the best:
// one replay each, or none, in place of a search.
func (s *search) prune(ctx context.Context, trials []*Trial) ([]*Trial, error) {
	kept, err := parallel.Map(ctx, trials, func(ctx context.Context, t *Trial) (*Trial, error) {
		limit := min(s.ceiling(t, s.best), trace.MaxSize) / fit.Step * fit.Step
		if limit < s.floor() {
			return nil, nil
		}
		if found, err := t.limits.Try(ctx, fit.Fast, limit); !found.Found() {
			return nil, err
		}
		return t, nil
	})
	return slices.DeleteFunc(kept, func(t *Trial) bool { return t == nil }), err
}

func searchLimits(ctx context.Context, trials []*Trial) error {
	_, err := parallel.Map(ctx, trials, func(ctx context.Context, t *Trial) (_ struct{}, err error) {
		if !t.searched {
			t.Fast, err = t.limits.RoughlyFast(ctx)
			t.searched = true
		}
		return struct{}{}, err
	})
	return err
}
