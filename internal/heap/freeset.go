package heap

import "math/bits"

// A free set orders its blocks by size, then rank, then address. It sorts them
// first into narrow bins of size, found through a bitmap, so that most bins hold
// one block or none and most operations compare nothing. Within a bin they form a
// treap, which keeps many blocks of one size cheap too.
type freeSet struct {
	// summary has a bit for each word of occupied, and that one for each root.
	summary  uint64
	occupied [binCount / 64]uint64
	roots    [binCount]Ref
	// leastSegment is the smallest that the set ever had, so no smaller block is whole.
	leastSegment int64
}

const (
	binsPerDoubling = 5 // as a power of two
	binCount        = 64 << binsPerDoubling

	left, right = 0, 1
)

func binOf(size int64) uint {
	shift := uint(bits.Len64(uint64(size)>>(binsPerDoubling+1))) & 63
	return (shift<<binsPerDoubling + uint(size>>shift)) % binCount
}

// rootFrom returns the root of the first occupied bin from the given one on.
func (s *freeSet) rootFrom(bin uint) Ref {
	word := bin / 64 % uint(len(s.occupied))
	if rest := s.occupied[word] >> (bin % 64); rest != 0 {
		return s.roots[(bin+uint(bits.TrailingZeros64(rest)))%binCount]
	}
	later := s.summary >> word >> 1
	if later == 0 {
		return None
	}
	word = (word + 1 + uint(bits.TrailingZeros64(later))) % uint(len(s.occupied))
	return s.roots[(64*word+uint(bits.TrailingZeros64(s.occupied[word])))%binCount]
}

// rootBelow returns the root of the last occupied bin before the given one.
func (s *freeSet) rootBelow(bin uint) Ref {
	word := bin / 64
	rest := s.occupied[word] & (1<<(bin%64) - 1)
	if rest == 0 {
		earlier := s.summary & (1<<word - 1)
		if earlier == 0 {
			return None
		}
		word = uint(bits.Len64(earlier) - 1)
		rest = s.occupied[word]
	}
	return s.roots[64*word+uint(bits.Len64(rest)-1)]
}

// priority scatters the blocks, the same way in every run. A parent's is the higher.
func priority(ref Ref) uint32 {
	x := uint32(ref) * 0x9E3779B1
	return (x ^ x>>15) * 0x85EBCA6B
}

// sideOf says on which side of another block this one belongs.
func (b *Block) sideOf(other *Block) uint64 {
	_, borrow := bits.Sub64(other.Addr, b.Addr, 0)
	_, borrow = bits.Sub64(uint64(other.Rank), uint64(b.Rank), borrow)
	_, borrow = bits.Sub64(uint64(other.Size), uint64(b.Size), borrow)
	return borrow & 1
}

func (h *Heap) leftmost(ref Ref) Ref {
	for h.blocks[ref].child[left] != None {
		ref = h.blocks[ref].child[left]
	}
	return ref
}

func (h *Heap) rightmost(ref Ref) Ref {
	for h.blocks[ref].child[right] != None {
		ref = h.blocks[ref].child[right]
	}
	return ref
}

// BestFit returns the first free block of at least size bytes, or None.
func (h *Heap) BestFit(set SetID, size int64) Ref {
	s, bin, best := h.sets[set], binOf(size), None
	for ref := s.roots[bin]; ref != None; {
		if b := &h.blocks[ref]; b.Size >= size {
			best, ref = ref, b.child[left]
		} else {
			ref = b.child[right]
		}
	}
	if best != None {
		return best
	}
	return h.leftmost(s.rootFrom(bin + 1))
}

// NextFit returns the free block that follows another in its set, or None.
func (h *Heap) NextFit(ref Ref) Ref {
	b := &h.blocks[ref]
	if b.child[right] != None {
		return h.leftmost(b.child[right])
	}
	for ; b.parent != None; ref, b = b.parent, &h.blocks[b.parent] {
		if h.blocks[b.parent].child[left] == ref {
			return b.parent
		}
	}
	return h.leftmost(h.sets[b.Set].rootFrom(uint(b.bin) + 1))
}

// Largest returns the last free block of a set, or None.
func (h *Heap) Largest(set SetID) Ref { return h.rightmost(h.sets[set].rootBelow(binCount - 1)) }

// PrevFit returns the free block that comes before another in its set, or None.
func (h *Heap) PrevFit(ref Ref) Ref {
	b := &h.blocks[ref]
	if b.child[left] != None {
		return h.rightmost(b.child[left])
	}
	for ; b.parent != None; ref, b = b.parent, &h.blocks[b.parent] {
		if h.blocks[b.parent].child[right] == ref {
			return b.parent
		}
	}
	return h.rightmost(h.sets[b.Set].rootBelow(uint(b.bin)))
}

// Insert makes a block Free without merging it, for a policy that has its own rule for that.
func (h *Heap) Insert(ref Ref) {
	b := &h.blocks[ref]
	s, bin := h.sets[b.Set], binOf(b.Size)
	b.State, b.bin, b.parent, b.child = Free, uint16(bin), None, [2]Ref{}
	if s.roots[bin] != None {
		h.insertBelow(&s.roots[bin], ref)
		return
	}
	s.roots[bin] = ref
	s.occupied[bin/64] |= 1 << (bin % 64)
	s.summary |= 1 << (bin / 64)
}

func (h *Heap) insertBelow(link *Ref, ref Ref) {
	b, own := &h.blocks[ref], priority(ref)
	for *link != None && priority(*link) > own {
		b.parent = *link
		link = &h.blocks[b.parent].child[b.sideOf(&h.blocks[b.parent])]
	}
	// The block takes this place, and what was there is dealt out to its two sides.
	rest := *link
	*link = ref
	parents, links := [2]Ref{ref, ref}, [2]*Ref{&b.child[left], &b.child[right]}
	for rest != None {
		other := &h.blocks[rest]
		side := other.sideOf(b)
		*links[side], other.parent = rest, parents[side]
		parents[side], links[side] = rest, &other.child[side^1]
		rest = other.child[side^1]
	}
	*links[left], *links[right] = None, None
}

// Take makes a Free block Used.
func (h *Heap) Take(ref Ref) {
	b := &h.blocks[ref]
	s, bin := h.sets[b.Set], uint(b.bin)%binCount
	b.State = Used
	if b.parent|b.child[left]|b.child[right] != None {
		h.unlink(&s.roots[bin], ref)
		return
	}
	s.roots[bin] = None
	s.occupied[bin/64] &^= 1 << (bin % 64)
	_, emptied := bits.Sub64(s.occupied[bin/64], 1, 0)
	s.summary &^= emptied << (bin / 64)
}

// unlink puts the merger of a block's two subtrees in its place.
func (h *Heap) unlink(link *Ref, ref Ref) {
	parent, low, high := h.blocks[ref].parent, h.blocks[ref].child[left], h.blocks[ref].child[right]
	if parent != None {
		if link = &h.blocks[parent].child[left]; *link != ref {
			link = &h.blocks[parent].child[right]
		}
	}
	for low != None && high != None {
		if priority(low) > priority(high) {
			*link, h.blocks[low].parent = low, parent
			parent, link, low = low, &h.blocks[low].child[right], h.blocks[low].child[right]
		} else {
			*link, h.blocks[high].parent = high, parent
			parent, link, high = high, &h.blocks[high].child[left], h.blocks[high].child[left]
		}
	}
	*link, h.blocks[low|high].parent = low|high, parent
}
