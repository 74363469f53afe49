// Package solution replays the offsets that a solved minimalloc problem gives.
package solution

import (
	"context"

	"github.com/allocsim/allocsim/internal/placement"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Policy returns a policy that puts each buffer of a minimalloc solution at the
// offset in its file, so that the solution can be drawn. For any other input, and for a
// problem in which some buffer has no offset, it returns the zero Spec.
func Policy(ctx context.Context, input *replay.Input) (policies.Spec, error) {
	if input.Trace.Meta.Source != "minimalloc-csv" || input.Track.AllocFields&trace.FieldAddr == 0 {
		return policies.Spec{}, nil
	}
	layout, err := recordedLayout(ctx, input)
	if layout == nil || err != nil {
		return policies.Spec{}, err
	}
	planned, err := policies.Lookup("planned")
	if err != nil {
		return policies.Spec{}, err
	}
	definition := policies.Definition{
		Name: "solution", Summary: "the offsets in the file", New: planned.New,
		LookAhead: func(context.Context, policies.Spec, []policies.Lifetime) (any, error) { return layout, nil },
	}
	return policies.Spec{Definition: &definition}, nil
}

// recordedLayout takes the addresses of a trace as offsets. It returns nil if one is missing.
func recordedLayout(ctx context.Context, input *replay.Input) (*placement.Layout, error) {
	layout := &placement.Layout{Groups: make([]placement.Stretch, 1), Owners: make([]placement.Owner, 1)}
	complete := true
	err := input.Trace.Scan(ctx, trace.FieldSize|trace.FieldAddr, func(_ int64, events []trace.Event) error {
		for i := range events {
			if e := &events[i]; e.Kind == trace.Alloc && e.Size > 0 {
				complete = complete && e.Has(trace.FieldAddr) && e.Addr <= trace.MaxSize
				layout.Offsets = append(layout.Offsets, int64(e.Addr))
				layout.Groups[0].Height = max(layout.Groups[0].Height, int64(e.Addr)+e.Size)
			}
		}
		return nil
	})
	if !complete {
		return nil, err
	}
	return layout, err
}
