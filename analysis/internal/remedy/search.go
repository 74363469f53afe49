package remedy

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Depth is how hard a search tries. Both take the same path until a setting fits, so they agree on whether one does.
type Depth uint8

const (
	// Quick stops as soon as the best setting so far fits, and goes by peak reserved and time.
	Quick Depth = iota
	// Thorough goes on for as long as it gains, and also weighs each setting's fast limit.
	Thorough
)

// The effort is counted in events and not in seconds, so that the answer is the same on every machine.
const (
	maxRounds = 8
	// No round starts once the settings tried times the trace's events exceed eventBudget.
	eventBudget = 40_000_000
	// From longTrace events on, a quick search of a run that fits tries only the policy's first option.
	longTrace = 2_000_000
	// searchedAtOnce settings have their fast limits searched before the rest are pruned again.
	searchedAtOnce = 2
)

// search changes one option at a time, starting from the most promising setting so far.
type search struct {
	Outcome
	judge
	job    budget.Job
	trials []*Trial
	best   *Trial
	// seen has the settings tried, and expanded those whose neighbours were.
	seen, expanded map[string]bool
	// tolerated counts the failures before the window that the run has anyway, as when a program tries batch sizes while it warms up.
	tolerated int64
}

// Search tries the settings of a job's allocator. The job's first run is the one whose figures count.
func Search(ctx context.Context, job budget.Job, depth Depth) (*Outcome, error) {
	s := &search{judge: judge{job[0].Demand, depth}, job: job, expanded: map[string]bool{}}
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	if s.Prospect == Open && job[0].HasRequests() {
		if err := s.explore(ctx); err != nil {
			return nil, err
		}
	}
	return &s.Outcome, s.conclude(ctx)
}

// start replays the current setting, and decides whether a search could show anything.
func (s *search) start(ctx context.Context) (err error) {
	run := s.job[0]
	if window, whole, err := run.Replay(ctx, run.Options); err == nil && window.OOMs == 0 && !budget.Stated(run.Options) {
		s.tolerated = whole.OOMs
	}
	if s.Current, err = newTrial(ctx, s.job, policies.Spec{}, s.tolerated); err != nil {
		return err
	}
	// Only the current setting can keep to the recording, with its starting heap and its refusals. A rival that merely lacks those would seem to save memory.
	if s.Baseline = s.Current; run.Input.Track.Count(trace.StartSegment, trace.StartMapping, trace.OOM) > 0 {
		modelled, err := s.job.With(func(o *replay.Options) { o.Modelled = true })
		if err != nil {
			return err
		}
		t, err := newTrial(ctx, modelled, policies.Spec{}, s.tolerated)
		if err != nil {
			return err
		}
		if !t.Fails && (s.Current.Fails || t.PeakReserved < s.Current.PeakReserved) {
			s.Baseline = t
		}
	}
	s.Current.margin, s.Baseline.margin = 0, 0
	s.trials, s.best, s.seen = []*Trial{s.Baseline}, s.Baseline, map[string]bool{s.Current.Policy.String(): true}
	switch pool := run.Budget.Pool; {
	case !s.Current.Fails || run.Budget.SetBy == "":
	case run.Floor > pool:
		s.Prospect = TooLarge
	case run.EndsAtFailure && run.HeldAtFailure > pool-pool/WorthWinning:
		s.Prospect = TooFull
	case !s.Baseline.Fails:
		s.Prospect = Unproven
	}
	return nil
}

// WorthWinning is the inverse of a share. With less than a twentieth of the memory to win, a setting only puts a failure off.
const WorthWinning = 20

func (s *search) explore(ctx context.Context) error {
	task := progress.Start(ctx, "trying settings", 0)
	defer task.Finish()
	current, events := s.Current.Policy, s.job[0].Input.Trace.Len()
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
		// Two options may help only together, so there is more patience while there is nothing good to advise.
		patience := 1
		if s.best == s.Baseline || s.best.trouble() > 0 {
			patience = 2
		}
		parent := s.nextParent()
		if s.depth == Quick && !s.best.Fails || parent == nil || round == maxRounds || round-lastGain >= patience || int64(len(s.trials))*events > eventBudget {
			return nil
		}
		candidates = slices.DeleteFunc(s.neighbours(parent.Policy), s.isHopeless)
	}
}

// isHopeless reports whether a setting would lose to the best even if it wasted nothing.
func (s *search) isHopeless(policy policies.Spec) bool {
	return !s.beats(&Trial{Fast: budget.Threshold{Limit: s.lowestLimit()}, margin: marginOf(policy)}, s.best)
}

// withDefaults resets the options that are tuned, and keeps the others.
func withDefaults(policy policies.Spec) (policies.Spec, error) {
	defaults, options := policies.Spec{Definition: policy.Definition}, ""
	for _, knob := range policy.Tuning {
		options += knob.Option + "=" + defaults.Text(knob.Option) + ","
	}
	return policy.With(options)
}

// neighbours returns the valid settings that differ in one option.
func (s *search) neighbours(policy policies.Spec) (found []policies.Spec) {
	s.expanded[policy.String()] = true
	knobs := policy.Tuning
	onlyPeakCounts := s.depth == Quick && !s.Current.Fails
	if onlyPeakCounts && s.job[0].Input.Trace.Len() >= longTrace {
		knobs = knobs[:min(1, len(knobs))]
	}
	for _, knob := range knobs {
		for _, value := range knob.Values {
			neighbour, err := policy.With(knob.Option + "=" + value)
			if err == nil && (!onlyPeakCounts || s.Current.Result.Settings.Limit > 0 || readsLimit(policy) || !readsLimit(neighbour)) {
				found = append(found, neighbour)
			}
		}
	}
	return found
}

// readsLimit holds for a setting such as garbage collection, which can lower a peak only under a limit.
func readsLimit(policy policies.Spec) bool {
	return policy.LimitOnlyRefuses != nil && !policy.LimitOnlyRefuses(policy)
}

// nextParent is the best setting or else the most promising one, unless its neighbours have been tried.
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

// play tries the candidates that are new, and keeps the best.
func (s *search) play(ctx context.Context, candidates []policies.Spec) error {
	open, err := s.tryNew(ctx, candidates)
	open = slices.DeleteFunc(s.byPromise(open), func(t *Trial) bool { return t.Fails })
	for prunedBy := (*Trial)(nil); err == nil && len(open) > 0; {
		if s.best.searched && prunedBy != s.best {
			prunedBy = s.best
			open, err = s.prune(ctx, open)
			continue
		}
		batch := slices.Clone(open[:min(searchedAtOnce, len(open))])
		open, err = open[len(batch):], s.searchFastLimits(ctx, append(batch, s.best))
		for _, t := range batch {
			if err == nil && s.beats(t, s.best) && s.beats(t, s.Baseline) {
				if err = t.holdTo(ctx, s.job[s.triedOn():], t.Policy, s.tolerated); !t.Fails {
					s.best = t
				}
			}
		}
	}
	return err
}

// triedOn is how many of the job's runs every setting is replayed on. Where nothing fails and only the best
// setting is reported, the other runs are replayed only under a setting that is about to become the best.
func (s *search) triedOn() int {
	if s.depth == Quick && !s.Current.Fails {
		return 1
	}
	return len(s.job)
}

func (s *search) tryNew(ctx context.Context, candidates []policies.Spec) (trials []*Trial, err error) {
	candidates = slices.DeleteFunc(candidates, func(policy policies.Spec) bool {
		seen := s.seen[policy.String()]
		s.seen[policy.String()] = true
		return seen
	})
	type attempt struct {
		trial *Trial
		err   error
	}
	attempts, err := parallel.Map(ctx, candidates, func(ctx context.Context, policy policies.Spec) (attempt, error) {
		trial, err := newTrial(ctx, s.job[:s.triedOn()], policy, s.tolerated)
		return attempt{trial, err}, nil
	})
	for i, a := range attempts {
		if a.err != nil {
			s.Refused = append(s.Refused, Refusal{candidates[i], a.err})
		} else {
			trials = append(trials, a.trial)
		}
	}
	s.trials = append(s.trials, trials...)
	return trials, err
}

// prune keeps the trials that are fast under the limit at which they would just beat the best. That takes one replay each, in place of a search.
func (s *search) prune(ctx context.Context, trials []*Trial) ([]*Trial, error) {
	kept, err := parallel.Map(ctx, trials, func(ctx context.Context, t *Trial) (*Trial, error) {
		ceiling := s.ceiling(t, s.best)
		if ceiling < s.lowestLimit() {
			return nil, nil
		}
		if ceiling > trace.MaxSize || !t.overBudget && t.PeakReserved <= ceiling { // a GPU with room for its peak is enough
			return t, nil
		}
		if found, err := t.limits.Try(ctx, budget.Fast, ceiling/budget.Step*budget.Step); !found.Found() {
			return nil, err
		}
		return t, nil
	})
	return slices.DeleteFunc(kept, func(t *Trial) bool { return t == nil }), err
}

func (s *search) searchFastLimits(ctx context.Context, trials []*Trial) error {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t *Trial) bool { return s.depth == Quick || t.searched || t.Fails })
	_, err := parallel.Map(ctx, trials, func(ctx context.Context, t *Trial) (_ struct{}, err error) {
		if t.Fast, err = t.limits.RoughlyFast(ctx); err == nil {
			t.Fast, err = t.job[:1].Uncapped(ctx, t.Policy, 0, t.Fast)
		}
		t.searched = true
		return struct{}{}, err
	})
	return err
}
