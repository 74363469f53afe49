package tune

import (
	"context"
	"math"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// What a setting must save to be worth recommending. Anything less is within what
// another run of the program would change, and is better spent on a shorter line.
const (
	marginOfDefaults      = 0.0025
	marginOfFirstOption   = 0.005
	marginOfFurtherOption = 0.025
)

// peakWeight is how many times as much peak reserved counts as the fast limit. The peak is
// what every run takes; the fast limit matters only when memory is short, and varies more by luck.
const peakWeight = 3

// Fit is a limit under which a setting ran the trace without an OOM, and the replay that showed it.
type Fit = fit.Fit

// Pace is the part of a run that a slowdown is measured against.
type Pace = fit.Pace

// Trial is one setting and what it gave.
type Trial struct {
	Policy policies.Spec
	// Result is under the limit in force, if any.
	Result *replay.Result
	// Fails says that a request failed, even if before the events that are counted.
	Fails bool
	// Slowdown is the estimated share of the run's time that is lost under that limit. Slow says that it is over 1%.
	Slowdown float64
	Slow     bool
	// Fast is the smallest limit found that is not Slow. It is searched for only if the setting could be the best.
	// Smallest is the smallest found to fit at any price, and is searched for only if the advice names the setting.
	Fast, Smallest Fit

	limits   *fit.Search
	searched bool
	// margin is 0 for the current setting.
	margin float64
}

func (t *Trial) searchFully(ctx context.Context) (err error) {
	if t.Smallest, err = t.limits.Smallest(ctx); err == nil {
		t.Fast, err = t.limits.Fast(ctx, t.Smallest)
	}
	return err
}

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

// trouble orders what can go wrong under the limit in force.
func (t *Trial) trouble() int {
	switch {
	case t.Fails:
		return 2
	case t.Slow:
		return 1
	}
	return 0
}

// winsOnTime prefers the simpler setting unless the other is clearly faster, since the times are only estimates.
func (t *Trial) winsOnTime(rival *Trial) bool {
	const clearlyLess = 2.0 / 3
	return t.Slowdown < clearlyLess*rival.Slowdown || t.margin < rival.margin && rival.Slowdown >= clearlyLess*t.Slowdown
}

// judge compares trials. It counts no figure as lower than its bound, because what
// lies beneath was saved by waiting for the GPU and not by the setting.
type judge struct{ *fit.Workload }

func (j judge) reserved(t *Trial) int64 { return max(t.Result.PeakReserved.Reserved, j.Bound, 1) }

func (j judge) limit(t *Trial) int64 {
	if !t.Fast.Found() {
		return math.MaxInt64
	}
	return max(t.Fast.Limit, j.floor())
}

// floor is the lowest limit that counts.
func (j judge) floor() int64 { return max(1, (j.RunBound+fit.Step-1)/fit.Step) * fit.Step }

// ceiling returns the highest fast limit with which a trial beats a rival.
// The cost of each is the weighted geometric mean of its two figures, raised by its margin.
func (j judge) ceiling(t, rival *Trial) int64 {
	switch {
	case t.Fails && !rival.Fails:
		return 0
	case rival.Fails && !t.Fails:
		return math.MaxInt64 - 1
	case !t.Fails && (t.Slow || rival.Slow):
		if t.winsOnTime(rival) {
			return math.MaxInt64 - 1
		}
		return 0
	}
	handicap := (1 + rival.margin) / (1 + t.margin)
	factor := handicap
	if !t.Fails { // after an OOM the peak is that of less work
		factor *= math.Pow(handicap*float64(j.reserved(rival))/float64(j.reserved(t)), peakWeight)
	}
	ceiling := int64(min(math.Ceil(factor*float64(j.limit(rival)))-1, math.MaxInt64/2))
	// An option added to a recommendation must not give back any of its saving.
	if rival.margin > 0 && t.margin > rival.margin {
		if !t.Fails && j.reserved(t) > j.reserved(rival) {
			return 0
		}
		return min(ceiling, j.limit(rival))
	}
	return ceiling
}

func (j judge) beats(t, rival *Trial) bool { return j.limit(t) <= j.ceiling(t, rival) }
