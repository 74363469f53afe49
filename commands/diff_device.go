package commands

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// commonDevice returns the device to compare, if two traces have the same devices but a different
// one was picked in each. Of those two it is the one that failed, or else the fuller.
// Traces with different devices, such as those of two ranks, have none in common.
func commonDevice(a, b *replay.Input) (device int, found bool) {
	if a.Track.Device == b.Track.Device || !slices.Equal(devicesOf(a.Trace), devicesOf(b.Trace)) {
		return 0, false
	}
	return slices.MaxFunc([]trace.Track{a.Track, b.Track}, func(x, y trace.Track) int {
		return cmp.Or(cmp.Compare(min(1, x.Count(trace.OOM)), min(1, y.Count(trace.OOM))),
			cmp.Compare(x.PeakRequestedBytes, y.PeakRequestedBytes), cmp.Compare(y.Device, x.Device))
	}).Device, true
}

func devicesOf(t *trace.Trace) (devices []int) {
	for _, track := range t.Tracks() {
		if track.Memory == trace.DeviceMemory {
			devices = append(devices, track.Device)
		}
	}
	return slices.Compact(devices)
}
