package replay

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

// Verdict says whether a policy gave each allocation its recorded address.
type Verdict struct {
	Settings Settings
	// Allocations counts those with a recorded address, and Matched those that got it.
	Allocations, Matched int64
	// Failures counts the recorded OOMs, and FailuresMatched those that failed again.
	Failures, FailuresMatched int64
	// First is the first mismatch, or nil.
	First *Mismatch
	Notes []string

	flushes []int64
	// trivial says that the policy chose no address itself.
	trivial bool
}

// Holds reports whether there was no mismatch.
func (v *Verdict) Holds() bool { return v.First == nil }

// Mismatch is a request on which the policy and the recording disagree.
type Mismatch struct {
	Row             int64
	Request         policies.Request
	Recorded, Model Placement
}

// Placement is what became of a request.
type Placement struct {
	Failed bool
	Addr   uint64
	// Nearby are the policy's free blocks around Addr before the request, in its segment.
	Nearby []policies.Extent
}

// Verify replays under the recorded allocator, or Options.Policy, and compares
// each address. The policy is given the recorded segments and never a block's
// address. After a mismatch it takes up the recorded heap and goes on.
func (in *Input) Verify(ctx context.Context, options Options) (*Verdict, error) {
	return in.verify(ctx, options, false)
}

func (in *Input) verify(ctx context.Context, options Options, stopAtFirst bool) (*Verdict, error) {
	if in.Unmodelled != nil && options.Policy.Definition == nil {
		return nil, fmt.Errorf("%s used %s, which has no model, so there is nothing to verify", in.Trace.Name, in.Unmodelled.Unmodelled)
	}
	if !in.canVerify() {
		return nil, fmt.Errorf("%s has no allocation with a recorded address, so there is nothing to verify; a capture or a PyTorch snapshot with history has them", in.Trace.Name)
	}
	options = Options{
		Policy: options.Policy, Limit: options.Limit, MemoryFraction: options.MemoryFraction, DeviceMemory: options.DeviceMemory, To: options.To,
	}
	settings, err := in.Resolve(options)
	if err != nil {
		return nil, err
	}
	if settings.Bound > 0 {
		settings.Bound, settings.capacity = 0, settings.DeviceMemory // the recording itself says what was refused
	}
	v := &verifier{ctx: ctx, budget: resyncBudget, stopAtFirst: stopAtFirst}
	r := &run{in: in, options: options, verifier: v}
	if err := r.play(ctx, settings, true); err != nil {
		return nil, err
	}
	v.trivial = r.follower.device.Taken() >= v.Allocations
	v.Settings, v.Notes, v.flushes = settings, append(r.Notes, v.caveats(r.follower)...), r.follower.inferredFlushes
	verdict := v.Verdict
	return &verdict, nil
}

func (in *Input) canVerify() bool {
	return in.Track.Count(trace.Alloc) > 0 && in.Track.AllocFields&trace.FieldAddr != 0
}

// resyncBudget bounds the blocks and segments taken up in all, since under the
// wrong policy nearly every request would cost a whole heap.
const resyncBudget = 5_000_000

type verifier struct {
	Verdict
	ctx      context.Context
	segments segmentLog
	// addresses has the recorded address of each live allocation, by its Index.
	addresses    []uint64
	lastReserved int64
	budget       int
	stopAtFirst  bool
	// drifts counts the requests with the right outcome but the wrong reserved bytes.
	drifts    int64
	resyncErr error
}

func (v *verifier) remember(a *Allocation, addr uint64) {
	for len(v.addresses) <= a.Index {
		v.addresses = append(v.addresses, 0)
	}
	v.addresses[a.Index] = addr
}

// judge counts the request just made, whose allocation is nil if it failed.
func (v *verifier) judge(f *follower, a *Allocation, placed, inStep bool) error {
	event := f.event
	grown := event.Reserved - v.lastReserved
	if event.Has(trace.FieldReserved) {
		v.lastReserved = event.Reserved
	}
	counted, matched := &v.Allocations, &v.Matched
	if event.Kind == trace.OOM {
		counted, matched = &v.Failures, &v.FailuresMatched
	} else if a != nil {
		v.remember(a, event.Addr)
	}
	if event.Kind == trace.Alloc && !event.Has(trace.FieldAddr) {
		return nil
	}
	if *counted++; placed {
		*matched++
	} else if v.First == nil {
		if v.First = describeMismatch(f, a); v.stopAtFirst {
			return ErrStop
		}
	}
	if inStep || v.budget < 0 {
		return nil
	}
	if placed && v.First == nil {
		v.drifts++
	}
	return v.resync(f, a, grown)
}

func describeMismatch(f *follower, a *Allocation) *Mismatch {
	m := &Mismatch{Row: f.now.Row, Request: f.requestOf(f.event)}
	m.Recorded, m.Model = Placement{Failed: f.event.Kind == trace.OOM, Addr: f.event.Addr}, Placement{Failed: a == nil}
	var chosen policies.Extent
	if a != nil {
		if m.Model.Addr = a.Block.Addr; a.live {
			chosen = policies.Extent{Addr: a.Block.Addr, Size: a.Block.Size}
		}
	}
	for _, segment := range f.segments() {
		for _, p := range []*Placement{&m.Recorded, &m.Model} {
			if !p.Failed && p.Addr-segment.Addr < uint64(segment.Size) {
				p.Nearby = holesAround(segment, chosen, p.Addr)
			}
		}
	}
	return m
}

// holesAround returns the holes next to addr as they were before chosen was cut out.
func holesAround(segment policies.Segment, chosen policies.Extent, addr uint64) []policies.Extent {
	holes := slices.Clone(segment.Holes)
	if chosen.Addr-segment.Addr < uint64(segment.Size) {
		i, _ := slices.BinarySearchFunc(holes, chosen.Addr, func(hole policies.Extent, addr uint64) int { return cmp.Compare(hole.Addr, addr) })
		if i < len(holes) && holes[i].Addr == chosen.End() {
			holes[i] = policies.Extent{Addr: chosen.Addr, Size: chosen.Size + holes[i].Size}
		} else {
			holes = slices.Insert(holes, i, chosen)
		}
	}
	const eachSide = 2
	at, _ := slices.BinarySearchFunc(holes, addr, func(hole policies.Extent, addr uint64) int { return cmp.Compare(hole.End()-1, addr) })
	return holes[max(0, at-eachSide):min(len(holes), at+eachSide+1)]
}

// resync puts the policy back on the recorded heap. Where that heap is impossible,
// as after a changed address, the policy keeps its own.
func (v *verifier) resync(f *follower, a *Allocation, grown int64) error {
	event := f.event
	segments, err := v.recordedSegments(f, a, grown)
	if err != nil {
		return err
	}
	var slots []*Allocation
	var live []policies.RecordedBlock
	for i := range f.slots {
		if other := &f.slots[i]; other.live {
			block := policies.RecordedBlock{Addr: v.addresses[i], Requested: other.Request.Size, Room: math.MaxInt64}
			if other == a {
				block.Size = event.BlockSize
			} else if block.Addr == other.Block.Addr {
				block.Size = other.Block.Size
			}
			slots, live = append(slots, other), append(live, block)
		}
	}
	missing := a == nil && event.Kind == trace.Alloc
	if missing {
		live = append(live, policies.RecordedBlock{Addr: event.Addr, Requested: event.Size, Size: event.BlockSize, Room: math.MaxInt64})
	}
	v.budget -= len(f.slots) + len(segments)
	blocks, err := f.takeUp(segments, live)
	if err != nil {
		v.resyncErr = cmp.Or(v.resyncErr, fmt.Errorf("at event %d %w", f.now.Row, err))
		return nil
	}
	for i, slot := range slots {
		slot.Block = blocks[i]
	}
	if missing {
		v.remember(f.admit(event, blocks[len(slots)]), event.Addr)
	}
	return nil
}

// recordedSegments returns the real allocator's segments. For a trace without
// them, they are the policy's, but for what the last request made wrong.
func (v *verifier) recordedSegments(f *follower, a *Allocation, grown int64) ([]policies.RecordedSegment, error) {
	if f.explicit {
		if f.in.Track.Count(trace.SegmentMap, trace.StartMapping) == 0 {
			return slices.Clone(v.segments), nil
		}
		s, err := f.in.surveyed(v.ctx)
		if err != nil {
			return nil, err
		}
		return s.withBases(v.segments), nil
	}
	var log segmentLog
	for _, segment := range f.segments() {
		if stray := f.device.Parted() && a != nil && segment.Addr == a.Block.Addr; !stray {
			log = append(log, policies.RecordedSegment{Extent: segment.Extent, Stream: segment.Stream, Pool: segment.Pool})
		}
	}
	if event := *f.event; event.Kind == trace.Alloc && !log.contains(event.Addr) {
		event.Kind, event.Size = trace.SegmentAlloc, max(grown, units.RoundUp(event.Size, f.Settings.Policy.Alignment()))
		log.apply(&event)
	}
	return log, nil
}

// caveats says what the verdict rests on, and what may lie behind a mismatch.
func (v *verifier) caveats(f *follower) (notes []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	in, policy, failed := f.in, f.Settings.Policy, !v.Holds()
	add(len(f.inferredFlushes) > 0, "Inferred from the segments released: %s of empty_cache.", units.Plural(len(f.inferredFlushes), "call"))
	add(v.drifts > 0, "At %s the address was right but the reserved bytes were not, and the recorded heap was taken up.", units.Plural(v.drifts, "request"))
	add(!failed && v.trivial, "Each request had a segment of its own, whose address came from the recording, so this shows little.")
	add(failed && policy.Unrepeatable != "", "The real allocator is not repeatable: %s. A mismatch at a tie is no fault of the model.", policy.Unrepeatable)
	add(failed && in.Trace.Meta.SizesRounded, "The source has the sizes of blocks, not of requests, and no streams or segments: it cannot support an exact replay.")
	add(failed && !in.policyKnown && f.options.Policy.Definition == nil, "The trace does not say which allocator made it; %s names one.", in.Controls.Policy)
	add(failed && f.limit == 0 && (v.Failures > 0 || !in.policyKnown || len(policy.Changed()) > 0) && in.Trace.Meta.GPU(in.Track.Device).TotalBytes == 0,
		"The trace does not give the limit that the run had, if any; %s states it.", in.Controls.Limit)
	add(failed && f.Settings.DeviceMemory == 0 && in.Track.Count(trace.SegmentMap) > 0,
		"The trace does not give its GPU's memory, which decides when an expandable segment runs out of addresses; %s states it.", in.Controls.DeviceMemory)
	add(failed && f.explicit && !in.Trace.Meta.FlushesRecorded && in.Trace.Count(trace.PoolBegin) == 0 && in.Track.Streams > 1,
		"The source lacks the pool ids of requests, so those of CUDA graphs and memory pools cannot be told apart. 'allocsim capture' records them.")
	add(v.resyncErr != nil, "The recorded heap could not always be taken up (%v), so one mismatch may have led to more.", v.resyncErr)
	add(v.budget < 0, "After so many mismatches the recorded heap was no longer taken up, so later ones follow from earlier ones.")
	return notes
}
