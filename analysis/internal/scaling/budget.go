package scaling

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// assumedOutside stands in for the CUDA context and libraries if no run measured them.
const assumedOutside = 768 << 20

// Budget is the memory that the allocator may reserve, and where that figure comes from.
type Budget struct {
	Bytes int64 `json:"bytes"`
	// DeviceMemory is the GPU's total if that sets the budget, and 0 if a limit does.
	DeviceMemory int64 `json:"device_memory_bytes"`
	// Outside is what was taken off DeviceMemory for the context and libraries.
	// If no run measured it, it is a typical figure.
	Outside  int64 `json:"outside_bytes"`
	Measured bool  `json:"outside_measured"`
	// Recorded says that the options gave no limit or GPU, so that the runs' own applies.
	Recorded bool `json:"recorded"`
}

// budget returns nil if neither the options nor the runs name a limit or a GPU.
func (m *Model) budget(options replay.Options) (*Budget, error) {
	input := m.base.Input
	recorded := options.Limit == 0 && options.MemoryFraction == 0 && options.DeviceMemory == 0
	onlyLimit := options.Limit > 0 && options.DeviceMemory == 0
	if options.DeviceMemory > 0 && options.Limit == 0 && options.MemoryFraction == 0 {
		// On another GPU the program keeps its fraction, and not the limit that this gave it.
		gpu := input.Trace.Meta.GPU(input.Track.Device)
		if options.MemoryFraction = gpu.MemoryFraction; gpu.MemoryFraction == 0 && gpu.LimitBytes < gpu.TotalBytes {
			options.MemoryFraction = float64(gpu.LimitBytes) / float64(gpu.TotalBytes)
		}
		if options.MemoryFraction == 0 {
			options.Limit = replay.NoLimit
		}
	}
	settings, err := input.Resolve(options)
	if err != nil {
		return nil, err
	}
	card := &Budget{DeviceMemory: settings.DeviceMemory, Outside: m.outside, Measured: m.outside > 0, Recorded: recorded}
	if !card.Measured {
		card.Outside = assumedOutside
	}
	switch card.Bytes = card.DeviceMemory - card.Outside; {
	case settings.Limit > 0 && (onlyLimit || card.DeviceMemory == 0 || settings.Limit <= card.Bytes):
		return &Budget{Bytes: settings.Limit, Recorded: recorded}, nil
	case card.DeviceMemory == 0 || options.Limit == replay.NoLimit && options.DeviceMemory == 0:
		return nil, nil
	case card.Bytes <= 0:
		return nil, fmt.Errorf("a GPU of %s has no room: the CUDA context and libraries alone take %s", units.Bytes(card.DeviceMemory), units.Bytes(card.Outside))
	}
	return card, nil
}

// gpus returns what a predicted trace says of its GPU, so that other analyses hold it against the same budget.
func (m *Model) gpus(b *Budget) []trace.GPU {
	input := m.base.Input
	if b == nil || b.Recorded {
		return input.Trace.Meta.GPUs
	}
	return []trace.GPU{{Device: input.Track.Device, TotalBytes: b.DeviceMemory, LimitBytes: b.Bytes}}
}

// unbounded returns the options for a replay with all the memory that it wants.
// A pool that takes its whole limit at the start is made to grow on demand instead.
func (m *Model) unbounded(options replay.Options) replay.Options {
	policy := options.Policy
	if policy.Definition == nil {
		policy, _ = m.base.Input.RecordedPolicy()
	}
	if policy.Definition != nil {
		// A policy refuses an option that it does not have, so each is tried alone.
		for _, option := range []string{"preallocate=false", "fragmentation_fraction=0"} {
			if growing, err := policy.With(option); err == nil {
				policy = growing
			}
		}
	}
	return replay.Options{Policy: policy, Limit: replay.NoLimit}
}

func (b *Budget) bounding(options replay.Options) replay.Options {
	return replay.Options{Policy: options.Policy, Limit: b.Bytes, DeviceMemory: b.DeviceMemory}
}
