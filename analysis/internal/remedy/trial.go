package remedy

import (
	"context"
	"math"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// Trial is one setting and what it gave.
type Trial struct {
	Remedy
	Policy policies.Spec
	// Result is the replay of the job's first run, under its budget.
	Result *replay.Result
	// Fails says that a request failed in any run of the job, even if before the events that are counted.
	Fails bool
	// Fast is the smallest limit found to keep the run's speed. It is searched for only if the setting could be the best.
	// Smallest is the smallest found to fit at any price, and is searched for only if the setting is advised.
	Fast, Smallest budget.Threshold

	job    budget.Job
	limits *budget.Search
	// searched says that Fast is known. overBudget is Slow, even for a trace without times.
	searched, overBudget bool
	// margin is the share by which the setting must beat a simpler one. It is 0 for the current setting.
	margin float64
}

// newTrial replays a job under a policy, or with the zero Spec under its own. Some failures before the window may be tolerated.
func newTrial(ctx context.Context, job budget.Job, policy policies.Spec, tolerated int64) (*Trial, error) {
	run := job[0]
	options := run.Under(policy, 0)
	window, whole, err := run.Replay(ctx, options)
	if err != nil {
		return nil, err
	}
	s := window.Settings
	t := &Trial{
		Policy: s.Policy, Result: window, Fails: window.OOMs > 0 || whole.OOMs > tolerated,
		job: job, limits: run.Limits(policy), overBudget: !run.IsFast(whole), margin: marginOf(s.Policy),
		Remedy: Remedy{Kind: Setting, Options: options, PeakReserved: window.PeakReserved.Reserved, Slowdown: run.Pace.Slowdown(whole)},
	}
	// A share of an assumed duration is no ground for a warning.
	t.Slow, t.Options.Policy = t.overBudget && !run.Pace.Assumed, s.Policy
	t.Flushes = t.overBudget && run.Pace.ByFlushes
	if t.Line, t.Needs = lineOf(s), needsOf(s); needsRun(run.Input, s.Policy) {
		t.Line, t.Needs = runLine(run.Input, options, s), nil
	}
	return t, t.holdTo(ctx, job[1:], policy, tolerated)
}

// holdTo marks the trial as failed if one of the other runs of its job fails.
func (t *Trial) holdTo(ctx context.Context, others budget.Job, policy policies.Spec, tolerated int64) error {
	for i := 0; i < len(others) && !t.Fails && tolerated == 0; i++ {
		fits, err := others[i].Fits(ctx, others[i].Under(policy, 0))
		if t.Fails = !fits; err != nil {
			return err
		}
	}
	return nil
}

func (t *Trial) searchFully(ctx context.Context) (err error) {
	t.Smallest, t.Fast, err = t.job.Thresholds(ctx, t.Policy, t.limits)
	return err
}

// trouble orders what can go wrong under the budget.
func (t *Trial) trouble() int {
	switch {
	case t.Fails:
		return 2
	case t.overBudget:
		return 1
	}
	return 0
}

// What a setting must save to be worth recommending. Anything less is within what
// another run of the program would change, and is better spent on a shorter line.
const (
	marginOfDefaults      = 0.0025
	marginOfFirstOption   = 0.005
	marginOfFurtherOption = 0.025
)

func marginOf(policy policies.Spec) float64 {
	defaults, options := policies.Spec{Definition: policy.Definition}, 0
	for _, knob := range policy.Tuning {
		if policy.Text(knob.Option) != defaults.Text(knob.Option) {
			options++
		}
	}
	if options == 0 {
		return marginOfDefaults
	}
	return marginOfFirstOption + float64(options-1)*marginOfFurtherOption
}

// peakWeight is how many times as much peak reserved counts as the fast limit. The peak is
// what every run takes; the fast limit matters only when memory is short, and varies more by luck.
const peakWeight = 3

// judge compares trials. It counts no figure as lower than the peak of requested bytes, because
// what lies beneath was saved by waiting for the GPU and not by the setting.
type judge struct {
	budget.Demand
	depth Depth
}

func (j judge) reserved(t *Trial) int64 { return max(t.PeakReserved, j.Requested, 1) }

// lowestLimit is the lowest fast limit that counts.
func (j judge) lowestLimit() int64 { return units.RoundUp(max(1, j.RequestedFromStart), budget.Step) }

// limit returns a trial's fast limit. A quick search does not look for those, and takes them to be equal.
func (j judge) limit(t *Trial) int64 {
	if j.depth == Thorough && !t.Fast.Found() {
		return math.MaxInt64 - 1
	}
	return max(t.Fast.Limit, j.lowestLimit())
}

func (j judge) beats(t, rival *Trial) bool { return j.limit(t) <= j.ceiling(t, rival) }

// ceiling returns the highest fast limit with which a trial beats a rival.
// The cost of each is the weighted geometric mean of its two figures, raised by its margin.
func (j judge) ceiling(t, rival *Trial) int64 {
	const never, always = 0, math.MaxInt64
	eitherIsSlow := t.overBudget || rival.overBudget
	switch {
	case t.Fails:
		return never
	case rival.Fails, eitherIsSlow && t.winsOnTime(rival):
		return always
	case eitherIsSlow:
		return never
	}
	handicap := (1 + rival.margin) / (1 + t.margin)
	factor := handicap * math.Pow(handicap*float64(j.reserved(rival))/float64(j.reserved(t)), peakWeight)
	ceiling := int64(min(math.Ceil(factor*float64(j.limit(rival)))-1, math.MaxInt64/2))
	if rival.margin == 0 || t.margin <= rival.margin {
		return ceiling
	}
	// An option added to a recommendation must not give back any of its saving.
	if j.reserved(t) > j.reserved(rival) {
		return never
	}
	return min(ceiling, j.limit(rival))
}

// winsOnTime prefers the simpler setting unless the other is clearly faster, since the times are only estimates.
func (t *Trial) winsOnTime(rival *Trial) bool {
	const clearlyLess = 2.0 / 3
	return t.Slowdown < clearlyLess*rival.Slowdown || t.margin < rival.margin && rival.Slowdown >= clearlyLess*t.Slowdown
}
