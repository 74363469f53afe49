package plan

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/internal/placement"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats"
)

// traceAlignment is that of cudaMalloc and of PyTorch's blocks.
const traceAlignment = 512

// Run plans the requests of a trace, as the policy "planned" does. A buffer keeps its
// space until its free completes. Of the replay's options, MergeStreams, Frees and To
// matter. If the context ends during the search, Run returns the best plan so far.
func Run(ctx context.Context, input *replay.Input, timing replay.Options, options Options) (*Plan, error) {
	future, err := input.Future(ctx, timing)
	if err != nil {
		return nil, err
	}
	options.Alignment = cmp.Or(max(0, options.Alignment), traceAlignment)
	p := &Plan{Input: input, Frees: timing.Frees, Options: options}
	requests := placement.Requests{Alignment: options.Alignment, Buffers: make([]placement.Buffer, 0, len(future))}
	for _, request := range future {
		if owner := (placement.Owner{Stream: request.Stream, Pool: request.Pool}); request.TooLarge {
			requests.Skip(owner)
			p.TooLarge = append(p.TooLarge, request.Size)
		} else {
			requests.Add(request.Size, request.FreedBefore, owner)
		}
	}
	p.Problem = &formats.Problem{Name: input.Trace.Name, Hash: input.Trace.Hash, Buffers: requests.Buffers, Notes: input.Notes}
	result, err := p.solve(ctx)
	if err != nil {
		return nil, err
	}
	for _, g := range result.Groups {
		if owner := requests.Owners[g.Group]; g.Height > 0 {
			p.Regions = append(p.Regions, Region{owner.Stream, owner.Pool, g.Buffers, g.Offset, g.Height, g.Load})
		}
	}
	return p, nil
}

// SolutionPolicy returns a policy that puts each buffer of a minimalloc solution at the
// offset in its file, so that the solution can be drawn. For any other input, and for a
// problem in which some buffer has no offset, it returns the zero Spec.
func SolutionPolicy(ctx context.Context, input *replay.Input) (policies.Spec, error) {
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
	solution := policies.Definition{
		Name: "solution", Summary: "the offsets in the file", New: planned.New,
		LookAhead: func(context.Context, policies.Spec, []policies.Lifetime) (any, error) { return layout, nil },
	}
	return policies.Spec{Definition: &solution}, nil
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
