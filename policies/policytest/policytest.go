// Package policytest is the conformance suite that every policy should pass.
//
// It replays random programs, from a fixed seed unless -rapid.seed gives another,
// and shrinks a failure to a short one. After every step, live blocks must be
// aligned, disjoint and inside reserved memory, the ledger must add up, and the
// limit must hold. After the last free nothing may be allocated.
package policytest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Suite is the conformance suite for one policy and its options.
type Suite struct {
	Policy policies.Spec
	// Overshoot is how far the policy may pass its limit, where the real allocator does.
	Overshoot int64
}

// Run holds a policy to the suite.
func Run(t *testing.T, policy policies.Spec) {
	t.Helper()
	Suite{Policy: policy}.Run(t)
}

// Run runs the suite.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]int64{64 * units.MiB, 100*units.MiB + 12345, units.GiB, 64 * units.GiB}).Draw(t, "limit")
		if err := s.check(t.Context(), drawProgram(t), limit); err != nil {
			t.Fatal(err)
		}
	})
}

// sizes favours the boundaries at which allocators change their rule.
var sizes = rapid.OneOf(
	rapid.Int64Range(1, 4*units.KiB),
	rapid.Int64Range(1, 3*units.MiB),
	rapid.Int64Range(units.MiB, 80*units.MiB),
	rapid.Custom(func(t *rapid.T) int64 {
		return rapid.SampledFrom([]int64{1, 2, 8, 10, 20, 32, 200}).Draw(t, "MiB")*units.MiB + rapid.Int64Range(-513, 513).Draw(t, "offset")
	}),
)

// drawProgram returns events that end with everything freed.
func drawProgram(t *rapid.T) []trace.Event {
	var events []trace.Event
	var inUse, awaiting []int64
	takeFrom := func(ids *[]int64) int64 {
		i := rapid.IntRange(0, len(*ids)-1).Draw(t, "which")
		id := (*ids)[i]
		*ids = slices.Delete(*ids, i, i+1)
		return id
	}
	for id := range int64(rapid.IntRange(1, 150).Draw(t, "length")) {
		switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
		case action == 19:
			events = append(events, trace.Event{Kind: trace.EmptyCache})
		case action >= 17 && len(awaiting) > 0:
			events = append(events, trace.Event{Kind: trace.Free, ID: takeFrom(&awaiting)})
		case action >= 15 && len(inUse) > 0:
			awaiting = append(awaiting, takeFrom(&inUse))
			events = append(events, trace.Event{Kind: trace.FreeRequested, ID: awaiting[len(awaiting)-1]})
		case action%2 == 1 && len(inUse) > 0:
			events = append(events, trace.Event{Kind: trace.Free, ID: takeFrom(&inUse)})
		default:
			stream := rapid.SampledFrom([]uint64{0, 0, 0, 7}).Draw(t, "stream")
			events, inUse = append(events, trace.Event{Kind: trace.Alloc, ID: id, Size: sizes.Draw(t, "size"), Stream: stream}), append(inUse, id)
		}
	}
	for _, id := range slices.Concat(awaiting, inUse) {
		events = append(events, trace.Event{Kind: trace.Free, ID: id})
	}
	return append(events, trace.Event{Kind: trace.EmptyCache})
}

func (s Suite) check(ctx context.Context, events []trace.Event, limit int64) error {
	builder := trace.NewBuilder()
	for _, event := range events {
		if err := builder.Add(event); err != nil {
			return err
		}
	}
	program, err := builder.Finish()
	if err != nil {
		return err
	}
	input, err := replay.Select(ctx, program, replay.Selection{})
	if err != nil {
		return err
	}
	// The replay's own checks cover overlaps and memory not taken from the device.
	checked := *s.Policy.Definition
	checked.Unchecked, s.Policy.Definition = false, &checked
	result, err := input.Run(ctx, replay.Options{Policy: s.Policy, Limit: limit, Observe: s.checkStep})
	if err == nil && (result.Final.Allocated != 0 || result.Final.Requested != 0) {
		err = fmt.Errorf("after freeing everything %d bytes are allocated", result.Final.Allocated)
	}
	return errors.Join(err, program.Close())
}

func (s Suite) checkStep(step *replay.Step) error {
	if step.Reserved > step.Limit()+s.Overshoot {
		return fmt.Errorf("%d bytes are reserved, over the limit of %d", step.Reserved, step.Limit())
	}
	if ledger := step.Ledger(); ledger.Total() != step.Reserved {
		return fmt.Errorf("the ledger %+v adds up to %d, but %d bytes are reserved: Segments and the device disagree", ledger, ledger.Total(), step.Reserved)
	}
	live := step.Live()
	for _, a := range live {
		if a.Block.Addr%uint64(s.Policy.Alignment()) != 0 {
			return fmt.Errorf("the block at %#x is not aligned to %d", a.Block.Addr, s.Policy.Alignment())
		}
	}
	for _, segment := range step.Segments() {
		parts := slices.Clone(segment.Holes)
		for ; len(live) > 0 && live[0].Block.Addr < segment.End(); live = live[1:] {
			if !s.Policy.CrossStream && live[0].Request.Stream != segment.Stream {
				return fmt.Errorf("the block at %#x is in a segment of another stream, yet the policy is not CrossStream", live[0].Block.Addr)
			}
			parts = append(parts, policies.Extent{Addr: live[0].Block.Addr, Size: live[0].Block.Size})
		}
		if !tile(segment.Extent, parts) {
			return fmt.Errorf("its holes and live blocks, %x, do not make up the segment %x", parts, segment.Extent)
		}
	}
	if len(live) > 0 {
		return fmt.Errorf("the block at %#x lies in no segment", live[0].Block.Addr)
	}
	return nil
}

func tile(whole policies.Extent, parts []policies.Extent) bool {
	slices.SortFunc(parts, func(a, b policies.Extent) int { return cmp.Compare(a.Addr, b.Addr) })
	at := whole.Addr
	for _, part := range parts {
		if part.Addr != at {
			return false
		}
		at = part.End()
	}
	return at == whole.End()
}
