package tune

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/internal/parallel"
)

// conclude holds the winner of a search to the current setting again, with full searches of both.
func (j judge) conclude(ctx context.Context, s *search, outside int64) (*Advice, error) {
	start := s.trials[0]
	finalists := []*Trial{start}
	if s.best != start {
		finalists = append(finalists, s.best)
	}
	confirmed, err := parallel.Map(ctx, finalists, j.confirm)
	if err != nil {
		return nil, err
	}
	current, best := confirmed[0], confirmed[len(confirmed)-1]
	a := &Advice{
		Input: j.Input, Options: j.Options, Bound: j.Bound, RunBound: j.RunBound, LimitBound: j.LimitBound, Pace: j.Pace,
		HasRequests: hasRequests(j.Input), WaitingHelps: j.WaitingHelps(), Room: roomOf(j.Options, current), Outside: outside,
		Current: current, Best: current, Baseline: current, Refused: s.refused, judge: j,
	}
	if j.beats(start, current) {
		a.Baseline = start
	}
	if best != current && j.beats(best, a.Baseline) && !a.NothingFits() && !best.Fails {
		a.Best = best
	}
	for _, t := range s.byPromise(s.trials[1:]) {
		if t != s.best || !a.Helps() {
			a.Others = append(a.Others, t)
		}
	}
	a.Waits = j.Waits(a.Best.Smallest) || j.Waits(a.Baseline.Smallest)
	return a, a.addAlternatives(ctx)
}

// confirm returns a trial with the figures that the replay command gives, which
// keeps to the recording where it can.
func (j judge) confirm(ctx context.Context, onModel *Trial) (*Trial, error) {
	if err := onModel.searchFully(ctx); err != nil {
		return nil, err
	}
	t, err := j.try(ctx, onModel.Policy)
	if err != nil {
		return nil, err
	}
	t.margin = onModel.margin
	if onModel.Smallest.Found() {
		again, err := t.limits.Try(ctx, fit.Fitting, onModel.Smallest.Limit)
		if err != nil || again.Found() && again.Result.AddressSource == onModel.Smallest.Result.AddressSource {
			t.Smallest, t.Fast = onModel.Smallest, onModel.Fast
			return t, err
		}
	}
	return t, t.searchFully(ctx)
}

func (a *Advice) addAlternatives(ctx context.Context) (err error) {
	if a.NothingFits() || !a.HasRequests || a.MissesAFailure() && !a.Helps() && a.Room > 0 {
		return nil
	}
	if a.Best.Fails {
		a.Nearest, err = a.nearest(ctx)
	} else {
		a.Fallback, a.Leanest = a.fallback(), a.leanest()
	}
	for _, t := range []*Trial{a.Fallback, a.Leanest, a.Nearest} {
		if t != nil && err == nil {
			err = t.searchFully(ctx)
		}
	}
	if err == nil {
		a.Offered, err = a.offered(ctx)
	}
	return err
}

// nearest returns the setting with the lowest min limit, if that is below the current one's. One replay rules out most.
func (a *Advice) nearest(ctx context.Context) (nearest *Trial, err error) {
	lowest := a.Current.Smallest.Limit
	for _, t := range a.Others {
		if !t.Fails || lowest <= fit.Step {
			continue
		}
		lower, err := t.limits.Try(ctx, fit.Fitting, lowest-fit.Step)
		if err != nil {
			return nil, err
		}
		if !lower.Found() {
			continue
		}
		if t.Smallest, err = t.limits.Smallest(ctx); err != nil {
			return nil, err
		}
		if t.Smallest.Found() && t.Smallest.Limit < lowest {
			nearest, lowest = t, t.Smallest.Limit
		}
	}
	return nearest, nil
}

func (a *Advice) fallback() *Trial {
	hasConditions := func(t *Trial) bool { return len(setting.Needs(t.Result.Settings)) > 0 }
	if !a.Helps() || !hasConditions(a.Best) {
		return nil
	}
	for _, t := range a.Others {
		if t.Fast.Found() && !hasConditions(t) && !t.Fails && a.judge.beats(t, a.Baseline) {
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
	if float64(j.limit(leanest)) > worthNaming*float64(min(j.limit(a.Best), j.limit(a.Baseline))) {
		return nil
	}
	return leanest
}

// offered returns the trial of the policy that could replace the program's allocator, if it is much better than the best setting.
func (a *Advice) offered(ctx context.Context) (*Trial, error) {
	policy, possible := setting.OfferedFor(a.Input)
	if !possible || policy.Name == a.Current.Policy.Name {
		return nil, nil
	}
	t, err := a.judge.try(ctx, policy)
	if err != nil || t.Fails {
		return nil, err
	}
	best := a.Best
	if !a.Helps() {
		best = a.Baseline
	}
	savesMuch := setting.WorthRunning(best.Result.PeakReserved.Reserved, t.Result.PeakReserved.Reserved)
	if savesMuch || t.trouble() < best.trouble() {
		return t, nil
	}
	return nil, nil
}
