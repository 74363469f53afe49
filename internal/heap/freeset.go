package heap

import "slices"

// leafSize keeps a leaf to a few cache lines, so that moving entries is cheap.
const leafSize = 32

// entry orders the free blocks: by size, then rank, then address.
type entry struct {
	size int64
	addr uint64
	rank uint32
	ref  Ref
}

func (a *entry) before(b *entry) bool {
	if a.size != b.size {
		return a.size < b.size
	}
	if a.rank != b.rank {
		return a.rank < b.rank
	}
	return a.addr < b.addr
}

type leaf struct {
	count   int
	entries [leafSize]entry
}

// freeSet is a sorted list cut into leaves: a B-tree of two levels, which stays
// fast to some millions of entries and allocates nothing once warm.
type freeSet struct {
	leaves []*leaf
	// fences[i] is above all of leaves[i], and at most the first of leaves[i+1].
	fences []entry
	spare  []*leaf
}

// place is a position in a freeSet.
type place struct{ leaf, index int }

func newFreeSet() freeSet { return freeSet{leaves: []*leaf{{}}} }

// countBefore returns how many of the sorted entries come before key.
func countBefore(entries []entry, key *entry) int {
	low, high := 0, len(entries)
	for low < high {
		if middle := int(uint(low+high) >> 1); entries[middle].before(key) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// seek returns where key is or would go, which may be the end of a leaf.
func (s *freeSet) seek(key *entry) place {
	i := 0
	if len(s.fences) > 0 {
		if i = countBefore(s.fences, key); i < len(s.fences) && !key.before(&s.fences[i]) {
			i++
		}
	}
	l := s.leaves[i]
	return place{i, countBefore(l.entries[:l.count], key)}
}

// at returns the first block at or after p, and its place.
func (s *freeSet) at(p place) (Ref, place) {
	if p.index >= s.leaves[p.leaf].count {
		if p = (place{p.leaf + 1, 0}); p.leaf == len(s.leaves) {
			return None, p
		}
	}
	return s.leaves[p.leaf].entries[p.index].ref, p
}

func (s *freeSet) insert(e *entry) {
	p := s.seek(e)
	l := s.leaves[p.leaf]
	if l.count == leafSize {
		s.splitLeaf(p.leaf)
		p = s.seek(e)
		l = s.leaves[p.leaf]
	}
	if p.index < l.count {
		copy(l.entries[p.index+1:], l.entries[p.index:l.count])
	}
	l.entries[p.index] = *e
	l.count++
}

func (s *freeSet) splitLeaf(i int) {
	var upper *leaf
	if n := len(s.spare); n > 0 {
		upper, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		upper = &leaf{}
	}
	lower := s.leaves[i]
	lower.count = leafSize / 2
	upper.count = copy(upper.entries[:], lower.entries[lower.count:])
	s.leaves = slices.Insert(s.leaves, i+1, upper)
	s.fences = slices.Insert(s.fences, i, upper.entries[0])
}

func (s *freeSet) remove(p place) {
	l := s.leaves[p.leaf]
	if l.count--; p.index < l.count {
		copy(l.entries[p.index:], l.entries[p.index+1:l.count+1])
	}
	if l.count == 0 && len(s.leaves) > 1 {
		fence := min(p.leaf, len(s.fences)-1)
		s.leaves = slices.Delete(s.leaves, p.leaf, p.leaf+1)
		s.fences = slices.Delete(s.fences, fence, fence+1)
		s.spare = append(s.spare, l)
	}
}

func (s *freeSet) clone() freeSet {
	c := freeSet{fences: slices.Clone(s.fences)}
	for _, l := range s.leaves {
		c.leaves = append(c.leaves, new(*l))
	}
	return c
}
