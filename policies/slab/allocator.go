package slab

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

// allocator keeps each slab as a segment of the heap, Free while it is empty.
// An empty slab belongs to no class, so any that needs its size can cut it anew.
type allocator struct {
	classes
	env     policies.Env
	heap    *heap.Heap
	streams blocks.Streams

	// slabs is indexed by heap.Ref. Entry None heads the ring of empty slabs.
	slabs []slab
	// partial has, by stream and class, the slabs with a free slot, oldest last.
	// Filling the oldest lets the younger ones drain.
	partial              [][][]heap.Ref
	cuts                 int64
	emptyBytes, maxEmpty int64
	onDemand             bool
}

type slab struct {
	class int // or ownSlab
	slot  int64
	// cut says when it was last cut into slots.
	cut        int64
	used, room int64
	// Slots from fresh on were never used; freed are those below it that are free.
	fresh uint64
	freed []uint64
	// older and newer link the empty slabs by when they were emptied.
	older, newer heap.Ref
}

const ownSlab = -1

func newAllocator(env policies.Env) (policies.Policy, error) {
	a := &allocator{classes: readClasses(env.Options), env: env, heap: heap.New(), slabs: make([]slab, 1), maxEmpty: env.Options.Int(optMaxEmpty)}
	if a.onDemand = env.Options.Text(optRelease) == onDemand; a.onDemand {
		a.maxEmpty = math.MaxInt64
	}
	return a, nil
}

func (a *allocator) Alloc(request policies.Request) (policies.Block, error) {
	block, err := a.try(request)
	if err == nil || !errors.Is(err, device.ErrOutOfMemory) {
		return block, err
	}
	if a.env.Wait(); !a.onDemand {
		if err := a.ReleaseCache(); err != nil {
			return policies.Block{}, err
		}
	}
	return a.try(request)
}

func (a *allocator) try(request policies.Request) (policies.Block, error) {
	stream := a.streams.Set(a.heap, request.Stream)
	if request.Size > a.threshold {
		pages := units.RoundUp(request.Size, device.PageSize)
		ref, err := a.takeSlab(stream, pages, a.largestReuse(pages))
		if err != nil {
			return policies.Block{}, err
		}
		a.slabs[ref].class = ownSlab
		return blocks.HandOut(a.heap, ref, pages), nil
	}
	class, slot := a.classOf(request.Size)
	partial := a.partialSlabs(stream, class)
	if len(*partial) == 0 {
		size := a.slabSize(slot)
		ref, err := a.takeSlab(stream, size, size)
		if err != nil {
			return policies.Block{}, err
		}
		a.cuts++
		a.slabs[ref] = slab{class: class, slot: slot, cut: a.cuts, room: size / slot, fresh: a.heap.At(ref).Addr, freed: a.slabs[ref].freed[:0]}
		*partial = append(*partial, ref)
	}
	ref := (*partial)[len(*partial)-1]
	s := &a.slabs[ref]
	if s.used++; s.used == s.room {
		*partial = (*partial)[:len(*partial)-1]
	}
	return policies.Block{Addr: s.takeSlot(), Size: slot, Rounded: slot, Handle: int(ref)}, nil
}

func (s *slab) takeSlot() (addr uint64) {
	if n := len(s.freed); n > 0 {
		addr, s.freed = s.freed[n-1], s.freed[:n-1]
	} else {
		addr, s.fresh = s.fresh, s.fresh+uint64(s.slot)
	}
	return addr
}

func (a *allocator) partialSlabs(stream heap.SetID, class int) *[]heap.Ref {
	for int(stream) >= len(a.partial) {
		a.partial = append(a.partial, nil)
	}
	for class >= len(a.partial[stream]) {
		a.partial[stream] = append(a.partial[stream], nil)
	}
	return &a.partial[stream][class]
}

// takeSlab returns an empty slab with a size in the given range, or a new one.
func (a *allocator) takeSlab(stream heap.SetID, least, most int64) (heap.Ref, error) {
	if ref := a.heap.BestFit(stream, least); ref != heap.None && a.heap.At(ref).Size <= most {
		a.heap.Take(ref)
		a.unlinkEmpty(ref)
		return ref, nil
	}
	ref, err := blocks.Grow(a.heap, a.env.Device, stream, least)
	for a.onDemand && a.emptyBytes > 0 && errors.Is(err, device.ErrOutOfMemory) {
		if err = a.trimEmpty(a.emptyBytes - 1); err == nil {
			ref, err = blocks.Grow(a.heap, a.env.Device, stream, least)
		}
	}
	if int(ref) == len(a.slabs) {
		a.slabs = append(a.slabs, slab{})
	}
	return ref, err
}

func (a *allocator) Free(block policies.Block) error {
	ref := heap.Ref(block.Handle)
	s := &a.slabs[ref]
	if s.class == ownSlab {
		return a.keepEmpty(ref)
	}
	wasFull := s.used == s.room
	s.used, s.freed = s.used-1, append(s.freed, block.Addr)
	if wasFull == (s.used == 0) {
		if wasFull { // a slab of one slot is never partial
			return a.keepEmpty(ref)
		}
		return nil
	}
	partial := a.partialSlabs(a.heap.At(ref).Set, s.class)
	i, _ := slices.BinarySearchFunc(*partial, s.cut, func(other heap.Ref, cut int64) int { return cmp.Compare(cut, a.slabs[other].cut) })
	if wasFull {
		*partial = slices.Insert(*partial, i, ref)
		return nil
	}
	*partial = slices.Delete(*partial, i, i+1)
	return a.keepEmpty(ref)
}

func (a *allocator) keepEmpty(ref heap.Ref) error {
	if a.heap.At(ref).Size > a.maxEmpty {
		return blocks.GiveBack(a.heap, a.env.Device, ref)
	}
	a.heap.Release(ref)
	newest := a.slabs[heap.None].older
	a.slabs[ref].older, a.slabs[ref].newer = newest, heap.None
	a.slabs[newest].newer, a.slabs[heap.None].older = ref, ref
	a.emptyBytes += a.heap.At(ref).Size
	return a.trimEmpty(a.maxEmpty)
}

func (a *allocator) unlinkEmpty(ref heap.Ref) {
	s := &a.slabs[ref]
	a.slabs[s.older].newer, a.slabs[s.newer].older = s.newer, s.older
	a.emptyBytes -= a.heap.At(ref).Size
}

func (a *allocator) trimEmpty(keep int64) error {
	for a.emptyBytes > keep {
		oldest := a.slabs[heap.None].newer
		a.unlinkEmpty(oldest)
		if err := blocks.GiveBack(a.heap, a.env.Device, oldest); err != nil {
			return err
		}
	}
	return nil
}

func (a *allocator) ReleaseCache() error { return a.trimEmpty(0) }

func (a *allocator) Segments() []policies.Segment {
	var segments []policies.Segment
	for ref := range a.heap.Segments() {
		b, s := a.heap.At(ref), &a.slabs[ref]
		segment := policies.Segment{Extent: policies.Extent{Addr: b.Addr, Size: b.Size}, Stream: a.streams.Handles[b.Set], Label: "large"}
		switch {
		case b.State == heap.Free:
			segment.Label, segment.Holes = "empty", []policies.Extent{segment.Extent}
		case s.class != ownSlab:
			segment.Label, segment.Holes = units.Bytes(s.slot)+" slots", s.holes(b.End())
		}
		segments = append(segments, segment)
	}
	return segments
}

// holes returns the runs of free slots, the last with the slab's unusable end.
func (s *slab) holes(end uint64) []policies.Extent {
	var holes []policies.Extent
	add := func(addr uint64, size int64) {
		if n := len(holes); n > 0 && holes[n-1].End() == addr {
			holes[n-1].Size += size
		} else if size > 0 {
			holes = append(holes, policies.Extent{Addr: addr, Size: size})
		}
	}
	for _, addr := range slices.Sorted(slices.Values(s.freed)) {
		add(addr, s.slot)
	}
	add(s.fresh, int64(end-s.fresh))
	return holes
}
