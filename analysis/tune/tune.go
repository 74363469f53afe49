// Package tune searches the settings of a trace's allocator for those that need
// least memory. A policy's Definition says which are worth trying.
//
// Two figures count: peak reserved, which is what a run takes while memory is
// plentiful, and the fast limit, which is what it needs to keep its speed when memory is
// short. Under a limit, avoiding OOMs comes first and avoiding a slowdown second.
package tune

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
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
	// LimitBound is the least that any allocator needs: RunBound without the frees that it can wait for.
	LimitBound int64
	// Room is the memory that the pool must fit in, or 0 if that is not in question.
	Room int64
	// Outside is what the recorded process held beyond its pool, if the run is to fit a whole device.
	// It has been taken off Room and off Options.DeviceMemory.
	Outside int64
	Pace    Pace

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
	// Nearest is the setting that needs least, if some allocator could fit the run but no setting does. It may be nil.
	Nearest *Trial
	// Leanest is a setting that lost on peak reserved, but stays fast under a clearly lower limit than Best and Baseline. It may be nil.
	Leanest *Trial
	// Offered is a policy of allocsim's own that could serve the program, if it does much better than Best. It may be nil.
	Offered *Trial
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

// NothingFits reports whether the run needs more than its Room under any allocator. No setting is then advised.
func (a *Advice) NothingFits() bool { return a.Room > 0 && a.Current.Fails && a.LimitBound > a.Room }

// MissesAFailure reports whether the recorded run ran out of memory where the Baseline does not, although
// it was not given more memory. The trials then cannot show which setting would have avoided the failure.
func (a *Advice) MissesAFailure() bool {
	givenMemory := a.Options.Limit != 0 || a.Options.MemoryFraction != 0 || a.Options.DeviceMemory != 0
	return a.Current.Result.RecordedOOMs > 0 && !a.Baseline.Fails && (a.Current.Fails || !givenMemory && a.Options.Policy.Definition == nil)
}

// Savings returns what Best takes off the Baseline's peak reserved and smallest limit.
// One may be negative. Each is 0 where the two cannot be compared, and leaves out
// what comes of waiting for the GPU.
func (a *Advice) Savings() (reserved, limit int64) {
	j, from, to := a.judge, a.Baseline, a.Best
	if a.Helps() && !from.Fails && !to.Fails {
		reserved = j.reserved(from) - j.reserved(to)
	}
	if a.Helps() && from.Smallest.Found() && to.Smallest.Found() {
		limit = max(from.Smallest.Limit, j.floor()) - max(to.Smallest.Limit, j.floor())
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
	options, outside, err := leaveRoom(ctx, input, options, settings)
	if err != nil {
		return nil, err
	}
	w, err := fit.NewWorkload(ctx, input, options)
	if err != nil {
		return nil, err
	}
	misleads, err := recordingMisleads(ctx, w, settings)
	if err != nil {
		return nil, err
	}
	w.Options.Modelled = options.Modelled || misleads
	// Only the current setting could keep to the recording, with its starting heap and
	// its refusals. A rival that merely lacks those would seem to save memory.
	onModel := *w
	onModel.Options.Modelled = true
	s := &search{judge: judge{&onModel}}
	if err := s.run(ctx, settings.Policy); err != nil {
		return nil, err
	}
	return judge{w}.conclude(ctx, s, outside)
}
