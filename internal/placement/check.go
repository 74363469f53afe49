package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// overlapError names two buffers, by index, that use the same bytes at some time.
type overlapError struct {
	A, B int
	Time int64
}

func (e *overlapError) Error() string {
	return fmt.Sprintf("buffers %d and %d overlap at time %d", e.A, e.B, e.Time)
}

// FixedOverlapError says that two fixed buffers overlap, which no placement can mend.
type FixedOverlapError struct{ overlapError }

// Check says what is wrong with a placement of the given height, if anything.
func Check(buffers []Buffer, offsets []int64, height int64) error {
	if len(offsets) != len(buffers) {
		return fmt.Errorf("there are %d offsets for %d buffers", len(offsets), len(buffers))
	}
	var top int64
	boxes := make([]box, 0, len(buffers))
	for i := range buffers {
		b, offset := &buffers[i], offsets[i]
		switch {
		case offset < 0 || offset%max(1, b.Alignment) != 0:
			return fmt.Errorf("buffer %d has offset %d, which is negative or not aligned", i, offset)
		case b.Fixed && offset != b.Offset:
			return fmt.Errorf("buffer %d has offset %d, but is fixed at %d", i, offset, b.Offset)
		}
		top, boxes = max(top, offset+b.Size), appendBoxes(boxes, i, b, offset)
	}
	if top != height {
		return fmt.Errorf("the highest buffer ends at %d, but the height is given as %d", top, height)
	}
	return cmp.Or(checkGroups(buffers, boxes), checkOverlap(boxes))
}

func checkFixed(buffers []Buffer) error {
	var boxes []box
	for i := range buffers {
		if b := &buffers[i]; b.Fixed {
			boxes = appendBoxes(boxes, i, b, b.Offset)
		}
	}
	if overlap, ok := errors.AsType[*overlapError](checkOverlap(boxes)); ok {
		return &FixedOverlapError{*overlap}
	}
	return nil
}

// box is the addresses from bottom to top, which a buffer uses from begin to end.
type box struct {
	buffer                  int
	begin, end, bottom, top int64
}

func appendBoxes(boxes []box, index int, b *Buffer, offset int64) []box {
	first := len(boxes)
	boxes = append(boxes, box{index, b.Lower, b.Upper, offset, offset + b.Size})
	for _, gap := range b.Gaps {
		boxes[len(boxes)-1].end = gap.Lower
		boxes = append(boxes,
			box{index, gap.Lower, gap.Upper, offset + gap.Bottom, offset + gap.Top},
			box{index, gap.Upper, b.Upper, offset, offset + b.Size})
	}
	kept := slices.DeleteFunc(boxes[first:], func(x box) bool { return x.begin == x.end || x.bottom == x.top })
	return boxes[:first+len(kept)]
}

// checkGroups makes sure that no two groups use the same stretch of addresses.
func checkGroups(buffers []Buffer, boxes []box) error {
	extents := map[int32]box{}
	for _, x := range boxes {
		group := buffers[x.buffer].Group
		if extent, seen := extents[group]; seen {
			x.bottom, x.top = min(x.bottom, extent.bottom), max(x.top, extent.top)
		}
		extents[group] = x
	}
	sorted := slices.SortedFunc(maps.Values(extents), func(a, b box) int { return cmp.Compare(a.bottom, b.bottom) })
	for i := 1; i < len(sorted); i++ {
		if a, b := sorted[i-1], sorted[i]; a.top > b.bottom {
			return fmt.Errorf("groups %d and %d share addresses", buffers[a.buffer].Group, buffers[b.buffer].Group)
		}
	}
	return nil
}

// checkOverlap goes through time, and counts the live boxes that each new one overlaps:
// those that begin below its top, less those that end at or below its bottom.
func checkOverlap(boxes []box) error {
	addresses := make([]int64, 0, 2*len(boxes))
	for _, x := range boxes {
		addresses = append(addresses, x.bottom, x.top)
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	bottoms, tops := newTally(addresses), newTally(addresses)

	ending := slices.Clone(boxes)
	slices.SortFunc(boxes, func(a, b box) int { return cmp.Compare(a.begin, b.begin) })
	slices.SortFunc(ending, func(a, b box) int { return cmp.Compare(a.end, b.end) })
	for i, x := range boxes {
		for ; ending[0].end <= x.begin; ending = ending[1:] {
			bottoms.add(ending[0].bottom, -1)
			tops.add(ending[0].top, -1)
		}
		if bottoms.below(x.top) > tops.below(x.bottom+1) {
			other := boxes[slices.IndexFunc(boxes[:i], func(y box) bool { return y.end > x.begin && y.bottom < x.top && x.bottom < y.top })]
			return &overlapError{min(x.buffer, other.buffer), max(x.buffer, other.buffer), x.begin}
		}
		bottoms.add(x.bottom, 1)
		tops.add(x.top, 1)
	}
	return nil
}

// tally counts addresses out of a sorted list. It is a Fenwick tree.
type tally struct {
	addresses []int64
	counts    []int32
}

func newTally(addresses []int64) tally { return tally{addresses, make([]int32, len(addresses)+1)} }

func (t tally) add(address int64, count int32) {
	i, _ := slices.BinarySearch(t.addresses, address)
	for i++; i < len(t.counts); i += i & -i {
		t.counts[i] += count
	}
}

func (t tally) below(address int64) (count int32) {
	for i, _ := slices.BinarySearch(t.addresses, address); i > 0; i -= i & -i {
		count += t.counts[i]
	}
	return count
}
