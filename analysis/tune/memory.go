package tune

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// leaveRoom takes the context and libraries off a device that the run is to fit.
func leaveRoom(ctx context.Context, input *replay.Input, options replay.Options, settings replay.Settings) (replay.Options, int64, error) {
	if options.DeviceMemory == 0 && options.MemoryFraction == 0 {
		return options, 0, nil
	}
	held, err := oom.FindOutside(ctx, input, options)
	options, outside := held.LeaveRoom(options, settings)
	return options, outside, err
}

// recordingMisleads reports whether a replay that keeps to the recording would not show what the
// options ask about. It would repeat failures that more memory avoids, or start above the limit.
func recordingMisleads(ctx context.Context, w *fit.Workload, settings replay.Settings) (bool, error) {
	if w.Input.Track.Count(trace.OOM) > 0 && givesMoreMemory(w, settings) {
		return true, nil
	}
	if settings.Limit == 0 || w.Input.Track.Count(trace.StartSegment, trace.StartMapping) == 0 {
		return false, nil
	}
	result, err := w.Run(ctx, w.Under(settings.Policy, 0))
	return err == nil && w.OnRecordedHeap(result) && w.Options.Limit > 0 && result.PeakReserved.Reserved > settings.Limit, err
}

func givesMoreMemory(w *fit.Workload, settings replay.Settings) bool {
	recorded, err := w.Input.Resolve(replay.Options{})
	if err != nil || recorded.Room() == 0 {
		return w.Options.DeviceMemory > 0
	}
	return settings.Room() == 0 || settings.Room() > recorded.Room()
}

// roomOf leaves out the recorded GPU's memory unless the run does not fit it, since nobody asked about that.
func roomOf(options replay.Options, current *Trial) int64 {
	if s := current.Result.Settings; s.Limit > 0 || s.Bound > 0 || options.DeviceMemory > 0 || current.Fails {
		return s.Room()
	}
	return 0
}

// onAnyDevice lets a search for limits go above the device's memory, so that it can say how much more a run needs.
func (j judge) onAnyDevice() *fit.Workload {
	w := *j.Workload
	w.Options.DeviceMemory = 0
	return &w
}
