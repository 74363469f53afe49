package caching

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
)

// assumedDeviceMemory sizes reservations when the GPU is unknown: more than any has.
const assumedDeviceMemory = 512 * units.GiB

func (a *allocator) pageSize(set heap.SetID) int64 {
	if a.lanes[set].small {
		return smallSegment
	}
	return a.largeSegment
}

// reservationSize is nine eighths of the device, and never less than is needed now.
func (a *allocator) reservationSize(set heap.SetID, needed int64) int64 {
	total := max(cmp.Or(a.env.DeviceMemory, assumedDeviceMemory), needed)
	return units.RoundUp(total+total/8, a.pageSize(set))
}

// spareGrowingTail walks on from the best fit while the next block is smaller,
// counting for each the unmapped space that it could grow into.
func (a *allocator) spareGrowingTail(ref heap.Ref, expandable bool) heap.Ref {
	reach := func(ref heap.Ref) int64 {
		b := a.heap.At(ref)
		if next := a.heap.At(b.Next); next.State == heap.Unmapped {
			return b.Size + next.Size
		}
		return b.Size
	}
	for a.heap.At(ref).Mapped {
		// No later block is smaller than this one's own size.
		if expandable && reach(ref) == a.heap.At(ref).Size {
			break
		}
		next := a.heap.NextFit(ref)
		if expandable && (next == heap.None || reach(next) >= reach(ref)) {
			break
		}
		ref = next
	}
	return ref
}

// growByMapping returns a Used block of at least size bytes, made of free and newly mapped pages.
func (a *allocator) growByMapping(set heap.SetID, size int64) (heap.Ref, error) {
	ref, err := a.findAddressSpace(set, size)
	if err != nil {
		return heap.None, err
	}
	if a.heap.At(ref).State == heap.Unmapped {
		if err := a.mapFront(ref, size); err != nil {
			return heap.None, err
		}
	}
	for a.heap.At(ref).Size < size {
		next := a.heap.At(ref).Next
		if err := a.mapFront(next, size-a.heap.At(ref).Size); err != nil {
			return heap.None, err
		}
		ref = next // which has absorbed its free neighbours
	}
	a.heap.Take(ref)
	return ref, nil
}

// findAddressSpace returns the start of the lowest run of free and unmapped blocks that is long enough.
func (a *allocator) findAddressSpace(set heap.SetID, size int64) (heap.Ref, error) {
	for _, start := range a.lanes[set].unmapped {
		if prev := a.heap.At(start).Prev; a.heap.At(prev).State == heap.Free {
			start = prev
		}
		var run int64
		for b := a.heap.At(start); run < size && (b.State == heap.Free || b.State == heap.Unmapped); b = a.heap.At(b.Next) {
			run += b.Size
		}
		if run >= size {
			return start, nil
		}
	}
	reservation := a.reservationSize(set, size)
	addr, err := a.env.Device.Reserve(reservation)
	if err != nil {
		return heap.None, err
	}
	ref := a.addSegment(set, addr, reservation)
	a.heap.At(ref).Mapped = true
	a.markUnmapped(ref)
	return ref, nil
}

// mapFront maps the pages that hold the first size bytes of an unmapped block, which becomes free.
func (a *allocator) mapFront(ref heap.Ref, size int64) error {
	b := *a.heap.At(ref)
	page := a.pageSize(b.Set)
	size = min(units.RoundUp(size, page), b.Size)
	if err := a.env.Device.Map(b.Addr, size, page); err != nil {
		return err
	}
	a.reserved += size
	a.forgetUnmapped(ref)
	a.heap.At(ref).State = heap.Used
	if size < b.Size {
		a.markUnmapped(a.heap.Cut(ref, size))
	}
	a.release(ref)
	return nil
}

// unmap takes the whole pages out of a free block. The partial ones at its ends stay free.
func (a *allocator) unmap(ref heap.Ref) error {
	b := *a.heap.At(ref)
	page, base := a.pageSize(b.Set), b.Base
	from := base + uint64(units.RoundUp(int64(b.Addr-base), page))
	to := b.End() - (b.End()-base)%uint64(page)
	if from >= to {
		return nil
	}
	size := int64(to - from)
	if err := a.env.Device.Unmap(from, size); err != nil {
		return err
	}
	a.reserved -= size
	a.heap.Take(ref)
	if from > b.Addr {
		front := ref
		ref = a.heap.Cut(front, int64(from-b.Addr))
		a.release(front)
	}
	if to < b.End() {
		a.release(a.heap.Cut(ref, size))
	}
	a.markUnmapped(ref)
	if whole := *a.heap.At(ref); whole.Whole() {
		a.forgetUnmapped(ref)
		a.heap.DropSegment(ref)
		return a.env.Device.Unreserve(whole.Addr, whole.Size)
	}
	return nil
}

// markUnmapped makes a Used block Unmapped, merged with its unmapped neighbours.
func (a *allocator) markUnmapped(ref heap.Ref) {
	b := a.heap.At(ref)
	if a.heap.At(b.Prev).State == heap.Unmapped {
		a.forgetUnmapped(b.Prev)
		a.heap.JoinPrev(ref)
	}
	if a.heap.At(b.Next).State == heap.Unmapped {
		a.forgetUnmapped(b.Next)
		a.heap.JoinNext(ref)
	}
	b.State = heap.Unmapped
	l := &a.lanes[b.Set]
	i, _ := slices.BinarySearchFunc(l.unmapped, b.Addr, func(other heap.Ref, addr uint64) int { return cmp.Compare(a.heap.At(other).Addr, addr) })
	l.unmapped = slices.Insert(l.unmapped, i, ref)
}

func (a *allocator) forgetUnmapped(ref heap.Ref) {
	l := &a.lanes[a.heap.At(ref).Set]
	i := slices.Index(l.unmapped, ref)
	l.unmapped = slices.Delete(l.unmapped, i, i+1)
}
