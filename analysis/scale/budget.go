package scale

import (
	"cmp"
	"context"
	"fmt"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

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

	// options hold a predicted run, which names no GPU, to the budget.
	options replay.Options
}

func measuredOutside(ctx context.Context, inputs []*replay.Input) (most int64, err error) {
	for _, input := range inputs {
		b, _, err := budget.Of(ctx, input, replay.Options{Limit: replay.NoLimit})
		if err != nil {
			return 0, err
		}
		if !b.OutsideAssumed {
			most = max(most, b.Outside)
		}
	}
	return most, nil
}

// budgetOf returns what the options would give a measured run, or nil if nothing would bound it.
func budgetOf(input *replay.Input, outside int64, options replay.Options) (*Budget, error) {
	b, held, err := budget.With(input, options, cmp.Or(outside, budget.AssumedOutside), outside == 0)
	if err != nil || b.SetBy == "" {
		return nil, err
	}
	if b.Pool <= 0 {
		return nil, fmt.Errorf("a GPU of %s has no room: the CUDA context and libraries alone take %s", units.Bytes(b.DeviceMemory), units.Bytes(b.Outside))
	}
	settings, err := input.Resolve(held)
	options.Limit = max(0, options.Limit)
	result := &Budget{Bytes: b.Pool, Recorded: !budget.Stated(options), options: replay.Options{Limit: b.Pool, DeviceMemory: b.DeviceMemory, Outside: b.Outside}}
	if b.SetBy == budget.Device {
		result.DeviceMemory, result.Outside, result.Measured = b.DeviceMemory, b.Outside, !b.OutsideAssumed
		result.options.Limit = cmp.Or(settings.Limit, replay.NoLimit)
	}
	return result, err
}

// under returns the options for a replay of a predicted run with the room that a guess leaves.
func (b *Budget) under(policy policies.Spec, g guess) replay.Options {
	options, setAside := b.options, b.Bytes-g.room(b.Bytes)
	if options.Policy = policy; b.DeviceMemory > 0 {
		options.Outside += setAside
	} else {
		options.Limit -= setAside
	}
	return options
}

// mark makes a predicted trace name the GPU and the limit, so that other commands hold it to the same budget.
func (b *Budget) mark(gpu *trace.GPU) {
	gpu.TotalBytes, gpu.ToldBytes, gpu.LimitBytes = b.options.DeviceMemory, 0, max(0, b.options.Limit)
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
