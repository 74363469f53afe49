package slab

import (
	"errors"
	"math/bits"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/device"
)

// slabID is an index into allocator.slabs. Entry 0 is no slab, and heads the ring of empty ones.
type slabID int32

// A shelf holds one stream's empty slabs of one size, with the lowest address last.
// Slabs mostly come and go at that end, so a slice is faster here than a tree.
type shelf struct {
	size   int64
	stream uint64
	slabs  []shelved
	// larger is the stream's shelf of the next size, or nil.
	larger *shelf
}

type shelved struct {
	addr uint64
	id   slabID
}

func (sh *shelf) add(addr uint64, id slabID) {
	sh.slabs = append(sh.slabs, shelved{})
	i := len(sh.slabs) - 1
	for ; i > 0 && sh.slabs[i-1].addr < addr; i-- {
		sh.slabs[i] = sh.slabs[i-1]
	}
	sh.slabs[i] = shelved{addr, id}
}

func (sh *shelf) remove(addr uint64) {
	// A binary search without a branch, which would be mispredicted at every step.
	i := 0
	for left := len(sh.slabs); left > 1; left -= left / 2 {
		_, lower := bits.Sub64(sh.slabs[i+left/2].addr, addr, 0)
		i += left / 2 & (int(lower) - 1)
	}
	sh.slabs = sh.slabs[:i+copy(sh.slabs[i:], sh.slabs[i+1:])]
}

// takeLowest returns the first slab of the first shelf that has one, up to a size, or 0.
func (sh *shelf) takeLowest(most int64) slabID {
	for ; sh != nil && sh.size <= most; sh = sh.larger {
		if last := len(sh.slabs) - 1; last >= 0 {
			id := sh.slabs[last].id
			sh.slabs = sh.slabs[:last]
			return id
		}
	}
	return 0
}

// shelfOf returns the stream's shelf for a size, and adds it if it is new.
func (st *stream) shelfOf(size int64) *shelf {
	recent := &st.recent[size/device.PageSize%int64(len(st.recent))]
	if *recent != nil && (*recent).size == size {
		return *recent
	}
	i := sort.Search(len(st.shelves), func(i int) bool { return st.shelves[i].size >= size })
	if i == len(st.shelves) || st.shelves[i].size != size {
		added := &shelf{size: size, stream: st.handle}
		if i < len(st.shelves) {
			added.larger = st.shelves[i]
		}
		if i > 0 {
			st.shelves[i-1].larger = added
		}
		st.shelves = slices.Insert(st.shelves, i, added)
	}
	*recent = st.shelves[i]
	return *recent
}

// takeSlab returns an empty slab of the shelf's size or, up to most, a larger one; or else a new one.
func (a *allocator) takeSlab(sh *shelf, most int64) (slabID, error) {
	if id := a.takeEmpty(sh, most); id != 0 {
		return id, nil
	}
	addr, err := a.env.Device.Alloc(sh.size)
	if a.onDemand && errors.Is(err, device.ErrOutOfMemory) {
		if id := a.takeEmpty(sh, looseReuse*sh.size); id != 0 {
			return id, nil
		}
	}
	for a.onDemand && a.emptyBytes > 0 && errors.Is(err, device.ErrOutOfMemory) {
		if err = a.trimEmpty(a.emptyBytes - 1); err == nil {
			addr, err = a.env.Device.Alloc(sh.size)
		}
	}
	if err != nil {
		return 0, err
	}
	id := slabID(len(a.slabs))
	if n := len(a.spare); n > 0 {
		id, a.spare = a.spare[n-1], a.spare[:n-1]
	} else {
		a.slabs = append(a.slabs, slab{})
	}
	a.slabs[id].addr, a.slabs[id].shelf = addr, sh
	return id, nil
}

func (a *allocator) takeEmpty(sh *shelf, most int64) slabID {
	id := sh.takeLowest(most)
	if id != 0 {
		a.unlinkEmpty(id)
	}
	return id
}

func (a *allocator) keepEmpty(id slabID) error {
	s := &a.slabs[id]
	if s.shelf.size > a.maxEmpty {
		return a.giveBack(id)
	}
	s.shelf.add(s.addr, id)
	newest := a.slabs[0].older
	s.older, s.newer = newest, 0
	a.slabs[newest].newer, a.slabs[0].older = id, id
	if a.emptyBytes += s.shelf.size; a.emptyBytes <= a.maxEmpty {
		return nil
	}
	return a.trimEmpty(a.maxEmpty)
}

func (a *allocator) unlinkEmpty(id slabID) {
	s := &a.slabs[id]
	a.slabs[s.older].newer, a.slabs[s.newer].older = s.newer, s.older
	a.emptyBytes -= s.shelf.size
}

// trimEmpty gives back the longest unused slabs until at most keep bytes are left.
func (a *allocator) trimEmpty(keep int64) error {
	for a.emptyBytes > keep {
		oldest := a.slabs[0].newer
		a.unlinkEmpty(oldest)
		a.slabs[oldest].shelf.remove(a.slabs[oldest].addr)
		if err := a.giveBack(oldest); err != nil {
			return err
		}
	}
	return nil
}

func (a *allocator) giveBack(id slabID) error {
	s := &a.slabs[id]
	size := s.shelf.size
	s.shelf, a.spare = nil, append(a.spare, id)
	a.journal.GaveBack(s.addr)
	return a.env.Device.Free(s.addr, size)
}

func (a *allocator) ReleaseCache() error { return a.trimEmpty(0) }
