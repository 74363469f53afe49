package setting

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Trial is a replay under other settings that served every request.
type Trial struct {
	Settings     replay.Settings
	PeakReserved int64
	Slowdown     float64
}

// Savings is what other settings, or another policy, would do to peak reserved.
type Savings struct {
	// Setting is the best change of one option, or nil if none saves enough to be worth making.
	Setting *Trial
	// Offered is a policy that 'allocsim run' could serve the program with, or nil if that would not save much more.
	Offered *Trial
}

// A slowdown is mentioned from Noticeable on, and a saving is not offered at an unbearable one.
const (
	Noticeable = 0.03
	unbearable = 0.10
)

// Slowdown is 0 for a trace without times, since a share of an assumed duration is no ground for advice.
// The replay's ChurnFrom must be the pace's From.
func Slowdown(pace fit.Pace, result *replay.Result) float64 {
	if pace.Assumed {
		return 0
	}
	return pace.Slowdown(result)
}

// longTrace is the number of events from which only the policy's first option is tried.
const longTrace = 2_000_000

// Worthwhile reports whether a fall in peak reserved is enough to ask a user to change anything.
func Worthwhile(from, to int64) bool { return from-to >= max(from/20, 16*units.MiB) }

// WorthRunning reports whether a policy of ours saves enough, over the best setting, to be worth running in place of the program's own allocator.
func WorthRunning(best, offered int64) bool { return best-offered >= max(best/10, 64*units.MiB) }

// OfferedFor returns the policy that the input's program could run under in place of its own allocator, if there is one.
func OfferedFor(in *replay.Input) (policies.Spec, bool) {
	if in.Target.Framework == "pytorch" && !in.Target.Windows && in.Track.Level == trace.PoolLevel {
		for _, definition := range policies.All() {
			if definition.Offered {
				return policies.Spec{Definition: definition}, true
			}
		}
	}
	return policies.Spec{}, false
}

// Search changes one option at a time. If the current options fail or are slow, any change that does not is offered.
// Package tune also tries them together, and weighs the limit and time.
func Search(ctx context.Context, in *replay.Input, options replay.Options, current *replay.Result, pace fit.Pace) (savings Savings, err error) {
	policy := current.Settings.Policy
	specs := []policies.Spec{policy}
	for i, knob := range policy.Tuning {
		for _, value := range knob.Values {
			if spec, err := policy.With(knob.Option + "=" + value); err == nil && spec.String() != policy.String() && (i == 0 || in.Trace.Len() < longTrace) {
				specs = append(specs, spec)
			}
		}
	}
	offered, canOffer := OfferedFor(in)
	if canOffer {
		specs = append(specs, offered)
	}
	options.Modelled, options.Observe, options.ChurnFrom, options.Policy = true, nil, pace.From, policy
	early, err := failuresBefore(ctx, in, options)
	if err != nil {
		return savings, err
	}
	options.StopAtOOM = early == 0
	trials, err := parallel.Map(ctx, specs, func(ctx context.Context, spec policies.Spec) (*Trial, error) {
		options := options
		options.Policy = spec
		result, whole, err := fit.ReplayWithStart(ctx, in, options)
		if err != nil || result.OOMs > 0 || whole.OOMs > early || result.MixesPools || Slowdown(pace, result) > unbearable {
			return nil, ctx.Err() // a setting that cannot be replayed here is no candidate
		}
		// The options may have taken the context off the device, but a fraction to paste is one of the whole.
		result.Settings.DeviceMemory = current.Settings.DeviceMemory
		return &Trial{result.Settings, result.PeakReserved.Reserved, Slowdown(pace, result)}, nil
	})
	if err != nil {
		return savings, err
	}
	// A recording from mid-run starts with holes that no replay on the model has, and those are no saving.
	best := current.PeakReserved.Reserved
	if trials[0] != nil {
		best = min(best, trials[0].PeakReserved)
	}
	for i, t := range trials {
		switch {
		case i == 0 || t == nil:
		case canOffer && i == len(trials)-1:
			if WorthRunning(best, t.PeakReserved) || trials[0] == nil && savings.Setting == nil {
				savings.Offered = t
			}
		case Worthwhile(best, t.PeakReserved), trials[0] == nil && savings.Setting == nil:
			savings.Setting, best = t, t.PeakReserved
		}
	}
	return savings, nil
}

// failuresBefore counts the requests that fail before the window, as when a program tries batch sizes
// while it warms up. Another setting may fail as often there, and no more.
func failuresBefore(ctx context.Context, in *replay.Input, options replay.Options) (int64, error) {
	if options.From == 0 {
		return 0, nil
	}
	options.From, options.To = 0, options.From
	result, err := fit.Replay(ctx, in, options)
	if err != nil {
		return 0, ctx.Err() // the current setting need not be one that the model can replay
	}
	return result.OOMs, nil
}
