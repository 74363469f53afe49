package slab

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

// allocator cuts slabs into slots. An empty slab belongs to no class, so any class
// of its stream that needs its size can cut it anew.
type allocator struct {
	classes
	env     policies.Env
	streams map[uint64]*stream
	last    *stream

	slabs []slab
	spare []slabID
	cuts  int64

	emptyBytes, maxEmpty int64
	onDemand             bool

	journal blocks.Journal
}

type stream struct {
	handle uint64
	// bins is indexed by class. A bin is made at its first request.
	bins []*bin
	// shelves are by rising size, and recent saves most searches of them.
	shelves []*shelf
	recent  [64]*shelf
}

// A bin is one stream's slabs of one class.
type bin struct {
	slot, slotsPerSlab int64
	shelf              *shelf
	// partial has the slabs with a free slot, oldest last. Filling the oldest lets the younger ones drain.
	partial []slabID
	// label names its slabs in a listing, once there has been one.
	label string
}

type slab struct {
	addr uint64
	// shelf is where it goes when empty, or nil once it has been given back.
	shelf *shelf
	// bin is nil if one large block has all of it.
	bin *bin
	// cut says when it was last cut into slots.
	cut, used int64
	// Slots from fresh on were never used; freed are those below it that are free.
	fresh uint64
	freed []uint64
	// older and newer link the empty slabs by when they were emptied.
	older, newer slabID
}

func newAllocator(env policies.Env) (policies.Policy, error) {
	a := &allocator{classes: readClasses(env.Options), env: env, last: &stream{}, slabs: make([]slab, 1), maxEmpty: env.Options.Int(optMaxEmpty)}
	a.streams = map[uint64]*stream{0: a.last}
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
	if request.Stream != a.last.handle {
		a.switchTo(request.Stream)
	}
	if request.Size > a.threshold {
		return a.takeLarge(request.Size)
	}
	b := a.binOf(request.Size)
	if len(b.partial) == 0 {
		id, err := a.takeSlab(b.shelf, b.shelf.size)
		if err != nil {
			return policies.Block{}, err
		}
		a.cuts++
		s := &a.slabs[id]
		s.bin, s.cut, s.fresh, s.freed = b, a.cuts, s.addr, s.freed[:0]
		if b.partial = append(b.partial, id); a.journal.On {
			a.journal.Took(s.segment())
		}
	}
	id := b.partial[len(b.partial)-1]
	s := &a.slabs[id]
	if s.used++; s.used == b.slotsPerSlab {
		b.partial = b.partial[:len(b.partial)-1]
	}
	return policies.Block{Addr: s.takeSlot(), Size: b.slot, Rounded: b.slot, Handle: int(id)}, nil
}

func (a *allocator) switchTo(handle uint64) {
	if a.last = a.streams[handle]; a.last == nil {
		a.last = &stream{handle: handle}
		a.streams[handle] = a.last
	}
}

func (a *allocator) takeLarge(size int64) (policies.Block, error) {
	pages := units.RoundUp(size, device.PageSize)
	id, err := a.takeSlab(a.last.shelfOf(pages), a.largestReuse(pages))
	if err != nil {
		return policies.Block{}, err
	}
	s := &a.slabs[id]
	if s.bin, s.used = nil, 1; a.journal.On {
		a.journal.Took(s.segment())
	}
	return policies.Block{Addr: s.addr, Size: s.shelf.size, Rounded: pages, Handle: int(id)}, nil
}

func (a *allocator) binOf(size int64) *bin {
	st := a.last
	class, slot := a.classOf(size)
	for class >= len(st.bins) {
		st.bins = append(st.bins, nil)
	}
	if st.bins[class] == nil {
		slabSize := a.slabSize(slot)
		st.bins[class] = &bin{slot: slot, slotsPerSlab: slabSize / slot, shelf: st.shelfOf(slabSize)}
	}
	return st.bins[class]
}

func (s *slab) takeSlot() (addr uint64) {
	if n := len(s.freed); n > 0 {
		addr, s.freed = s.freed[n-1], s.freed[:n-1]
	} else {
		addr, s.fresh = s.fresh, s.fresh+uint64(s.bin.slot)
	}
	return addr
}

func (a *allocator) Free(block policies.Block) error {
	id := slabID(block.Handle)
	s := &a.slabs[id]
	b := s.bin
	if s.used--; b == nil || b.slotsPerSlab == 1 {
		return a.keepEmpty(id)
	}
	s.freed = append(s.freed, block.Addr)
	switch s.used {
	case b.slotsPerSlab - 1:
		b.partial = slices.Insert(b.partial, a.position(b, s), id)
	case 0:
		i := a.position(b, s)
		b.partial = slices.Delete(b.partial, i, i+1)
		return a.keepEmpty(id)
	}
	return nil
}

// position counts the bin's partial slabs that are younger than the given one.
func (a *allocator) position(b *bin, s *slab) int {
	return sort.Search(len(b.partial), func(i int) bool { return a.slabs[b.partial[i]].cut <= s.cut })
}
