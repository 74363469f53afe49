package caching

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

func (a *allocator) Restore(segments []policies.RecordedSegment) ([]policies.Block, error) {
	a.heap, a.reserved = heap.New(), 0
	a.lanes, a.lastLane = nil, 0
	clear(a.largeLanes)
	clear(a.freedIn)
	var restored []policies.Block
	for _, segment := range segments {
		small := a.isSmall(segment, segments)
		set := a.laneFor(a.heap, laneKey{segment.Pool, segment.Stream}, small)
		ref, err := a.restoreSegment(set, segment)
		if err != nil {
			return nil, err
		}
		if a.heap.At(ref).Stamp = a.searches; !a.lanes[set].listed {
			a.list(set)
		}
		carved, err := blocks.Carve(a.heap, ref, segment.Blocks, func(block policies.RecordedBlock) (rounded, size int64) {
			rounded = a.round(block.Requested)
			// What was too little to split off must still be attached.
			if block.Room < rounded || !a.shouldSplit(&heap.Block{Size: block.Room, Set: set}, rounded) {
				return rounded, block.Room
			}
			return rounded, rounded
		})
		if err != nil {
			return nil, err
		}
		a.reserved += segment.Size
		restored = append(restored, carved...)
	}
	return restored, nil
}

// isSmall tells a segment's pool from its label, its blocks, other pages of its
// reservation or, failing all that, its size.
func (a *allocator) isSmall(segment policies.RecordedSegment, all []policies.RecordedSegment) bool {
	if segment.Base == 0 {
		return segment.Size == smallSegment
	}
	evidence := func(s policies.RecordedSegment) (small, known bool) {
		if len(s.Blocks) > 0 {
			return a.round(s.Blocks[0].Requested) <= smallRequest, true
		}
		small = s.Label == smallLabel || s.Label != largeLabel && s.Size%a.largeSegment != 0
		return small, small || s.Label == largeLabel
	}
	if small, known := evidence(segment); known {
		return small
	}
	for _, other := range all {
		if small, known := evidence(other); known && other.Base == segment.Base {
			return small
		}
	}
	return false
}

// restoreSegment returns the segment as one Used block.
func (a *allocator) restoreSegment(set heap.SetID, segment policies.RecordedSegment) (heap.Ref, error) {
	if segment.Base == 0 {
		return a.addSegment(set, segment.Addr, segment.Size), nil
	}
	page := a.pageSize(set)
	// Runs come by rising address, so a known reservation has this one in its tail.
	var space heap.Ref
	if unmapped := a.lanes[set].unmapped; len(unmapped) > 0 && a.heap.At(unmapped[len(unmapped)-1]).End() >= segment.End() {
		space = unmapped[len(unmapped)-1]
		a.forgetUnmapped(space)
		a.heap.At(space).State = heap.Used
	} else {
		below := int64(segment.Addr-segment.Base) / page * page
		space = a.addSegment(set, segment.Addr-uint64(below), a.reservationSize(set, below+segment.Size))
		a.heap.At(space).Mapped = true
	}
	if b := a.heap.At(space); segment.Addr < b.Addr || int64(segment.Addr-b.Base)%page != 0 || segment.Size%page != 0 {
		return heap.None, fmt.Errorf("the mapping at %#x is not made of pages of %s", segment.Addr, units.Bytes(page))
	}
	ref := space
	if below := int64(segment.Addr - a.heap.At(space).Addr); below > 0 {
		ref = a.heap.Cut(space, below)
		a.markUnmapped(space)
	}
	if a.heap.At(ref).Size > segment.Size {
		a.markUnmapped(a.heap.Cut(ref, segment.Size))
	}
	return ref, nil
}
