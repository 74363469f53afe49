package heap

import "math/bits"

// A free set orders its blocks by size, then rank, then address. It sorts them
// first into narrow bins of size, found through a bitmap. A bin is a sorted ring.
// Most bins hold one block or none, and in the others blocks mostly come and go
// at the ends, so few operations take a branch that the processor cannot predict.
// Signposts keep a search into the middle of a long ring short.
type freeSet struct {
	// summary has a bit for each word of occupied, and that one for each bin.
	summary  uint64
	occupied [binCount / 64]uint64
	// firsts has the first block of each bin.
	firsts    [binCount]Ref
	signposts *signpost
	// leastSegment is the smallest that the set ever had, so no smaller block is whole.
	leastSegment int64
}

const (
	// These two are powers of two. No bin is narrower than the usual alignment.
	binsPerDoubling, narrowestBin = 6, 8
	binCount                      = 2048
	// Sizes from about 32 TiB share a bin. The one above it stays empty, so that every bin in use has a next.
	largestBinned = (2<<binsPerDoubling - 2) << (binCount>>binsPerDoubling - 2)
)

func binOf(size int64) uint {
	steps := min(uint64(size)>>narrowestBin, largestBinned)
	shift := uint(bits.Len64(steps>>(binsPerDoubling+1))) & 63
	return (shift<<binsPerDoubling + uint(steps>>shift)) % binCount
}

// A key is a block's place in the order of its set.
type key struct {
	size int64
	rank uint32
	addr uint64
}

func (b *Block) key() key { return key{b.Size, b.Rank, b.Addr} }

func (k key) before(other key) bool {
	_, borrow := bits.Sub64(k.addr, other.addr, 0)
	_, borrow = bits.Sub64(uint64(k.rank), uint64(other.rank), borrow)
	_, borrow = bits.Sub64(uint64(k.size), uint64(other.size), borrow)
	return borrow != 0
}

// firstFrom returns the first block from a bin on.
func (s *freeSet) firstFrom(bin uint) Ref {
	word := bin / 64 % uint(len(s.occupied))
	if rest := s.occupied[word] >> (bin % 64); rest != 0 {
		return s.firsts[(bin+uint(bits.TrailingZeros64(rest)))%binCount]
	}
	later := s.summary >> word >> 1
	if later == 0 {
		return None
	}
	word = (word + 1 + uint(bits.TrailingZeros64(later))) % uint(len(s.occupied))
	return s.firsts[(64*word+uint(bits.TrailingZeros64(s.occupied[word])))%binCount]
}

// lastBelow returns the last block before a bin.
func (h *Heap) lastBelow(s *freeSet, bin uint) Ref {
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
	return h.blocks[s.firsts[64*word+uint(bits.Len64(rest)-1)]].lower
}

// BestFit returns the first free block of at least size bytes, or None.
func (h *Heap) BestFit(set SetID, size int64) Ref {
	s, bin := h.sets[set], binOf(size)
	// This is firstFrom, without the call and without a branch that depends on the size.
	word := bin / 64 % uint(len(s.occupied))
	bitmap := s.occupied[word] &^ (1<<(bin%64) - 1)
	_, empty := bits.Sub64(bitmap, 1, 0)
	words := s.summary >> word &^ empty
	if words == 0 {
		return None
	}
	later := (word + uint(bits.TrailingZeros64(words))) % uint(len(s.occupied))
	bitmap |= s.occupied[later] & -empty
	ref := s.firsts[(64*later+uint(bits.TrailingZeros64(bitmap)))%binCount]
	first := &h.blocks[ref]
	switch {
	case first.Size >= size:
		return ref
	case h.blocks[first.lower].Size < size:
		return s.firstFrom(bin + 1)
	}
	return h.seek(s, ref, key{size: size})
}

// NextFit returns the free block that follows another in its set, or None.
func (h *Heap) NextFit(ref Ref) Ref {
	b := &h.blocks[ref]
	if s := h.sets[b.Set]; b.higher == s.firsts[b.bin] {
		return s.firstFrom(uint(b.bin) + 1)
	}
	return b.higher
}

// Largest returns the last free block of a set, or None.
func (h *Heap) Largest(set SetID) Ref { return h.lastBelow(h.sets[set], binCount-1) }

// PrevFit returns the free block that comes before another in its set, or None.
func (h *Heap) PrevFit(ref Ref) Ref {
	b := &h.blocks[ref]
	if s := h.sets[b.Set]; ref == s.firsts[b.bin] {
		return h.lastBelow(s, uint(b.bin))
	}
	return b.lower
}

// Insert makes a block Free without merging it, for a policy that has its own rule for that.
func (h *Heap) Insert(ref Ref) {
	blocks := h.blocks
	b := &blocks[ref]
	s, bin := h.sets[b.Set], binOf(b.Size)
	b.State, b.bin = Free, uint16(bin)
	next := s.firsts[bin]
	if next == None {
		b.lower, b.higher, s.firsts[bin] = ref, ref, ref
		s.occupied[bin/64] |= 1 << (bin % 64)
		s.summary |= 1 << (bin / 64)
		return
	}
	switch own, first := b.key(), &blocks[next]; {
	case own.before(first.key()):
		s.firsts[bin] = ref
	case own.before(blocks[first.lower].key()):
		next = h.seek(s, next, own)
	}
	previous := blocks[next].lower
	blocks[ref].lower, blocks[ref].higher = previous, next
	blocks[previous].higher, blocks[next].lower = ref, ref
}

// Take makes a Free block Used.
func (h *Heap) Take(ref Ref) {
	blocks := h.blocks
	b := &blocks[ref]
	s, bin := h.sets[b.Set], uint(b.bin)%binCount
	b.State = Used
	if next := b.higher; next == ref {
		s.firsts[bin] = None
		s.occupied[bin/64] &^= 1 << (bin % 64)
		_, emptied := bits.Sub64(s.occupied[bin/64], 1, 0)
		s.summary &^= emptied << (bin / 64)
	} else {
		blocks[b.lower].higher, blocks[next].lower = next, b.lower
		first := s.firsts[bin]
		if first == ref {
			first = next
		}
		s.firsts[bin] = first
	}
	if b.signposted {
		s.dropSignpost(b)
	}
}
