// Package heap is the structure beneath every best-fit allocator here: segments
// cut into linked blocks, and ordered sets of the free ones. It makes no
// decisions. All the tuning for speed is here, so that the policies can be written plainly.
package heap

import (
	"iter"
	"math"
	"slices"
	"sync"
)

// Ref names a block. It stays the same while the block is Used.
type Ref int32

// None is no block. Its State is none of the exported ones, and its links mean
// nothing: they take the writes that would otherwise each need a branch.
const None Ref = 0

// SetID names a set of free blocks.
type SetID int32

// State says what a block is doing.
type State uint8

// A block is in its set exactly while it is Free.
const (
	spare State = iota
	Used
	Free
	// Unmapped is address space with no memory behind it.
	Unmapped
)

// Block is a part of a segment. Callers may change Stamp, and the State, Set, Rank
// and Mapped of a block that is not Free; the rest is for the heap to change.
type Block struct {
	Addr uint64
	Size int64
	// Stamp is the caller's own.
	Stamp int64
	// Prev and Next are the neighbours within the segment.
	Prev, Next Ref
	// Base, Set, Rank and Mapped are the segment's: its address, its free set, what
	// breaks ties between equal sizes before the address does, and whether its
	// memory is mapped page by page.
	Base   uint64
	Set    SetID
	Rank   uint32
	Mapped bool
	State  State

	// A Free block is in the ring of its bin.
	bin           uint16
	lower, higher Ref
	signposted    bool
}

// End returns the first address after the block.
func (b *Block) End() uint64 { return b.Addr + uint64(b.Size) }

// Whole reports whether the block is all of its segment.
func (b *Block) Whole() bool { return b.Prev == None && b.Next == None }

// Heap holds the blocks in one array, which has no pointers for the garbage collector to follow.
type Heap struct {
	blocks []Block
	spares Ref // linked by Next
	// A set takes 8 KiB, and a trace may have thousands of pools, so growing this slice must not copy them.
	sets []*freeSet
	// prefetched keeps the compiler from dropping the reads of Prefetch.
	prefetched Ref
}

// recycled has emptied heaps. A search makes a hundred, and fresh memory would be a fifth of its work.
var recycled = sync.Pool{New: func() any { return &Heap{blocks: make([]Block, 1, 64)} }}

// New returns a heap with no sets.
func New() *Heap { return recycled.Get().(*Heap) }

// Recycle gives the heap's memory to a later New. The caller must not use the heap again.
func (h *Heap) Recycle() {
	h.empty()
	recycled.Put(h)
}

func (h *Heap) empty() {
	clear(h.blocks)
	*h = Heap{blocks: h.blocks[:1], sets: h.sets[:0]}
}

// NewSet adds an empty set. Sets are numbered from 0.
func (h *Heap) NewSet() SetID {
	id := len(h.sets)
	if h.sets = slices.Grow(h.sets, 1)[:id+1]; h.sets[id] == nil {
		h.sets[id] = new(freeSet)
	}
	*h.sets[id] = freeSet{leastSegment: math.MaxInt64}
	return SetID(id)
}

// At returns a block. The pointer is good until a segment is added or a block cut.
func (h *Heap) At(ref Ref) *Block { return &h.blocks[ref] }

// AddSegment adds a segment of one Used block.
func (h *Heap) AddSegment(set SetID, addr uint64, size int64) Ref {
	ref := h.newRef()
	h.blocks[ref] = Block{Addr: addr, Size: size, Base: addr, Set: set, State: Used}
	h.sets[set].leastSegment = min(h.sets[set].leastSegment, size)
	return ref
}

// DropSegment forgets a block that is all of its segment.
func (h *Heap) DropSegment(ref Ref) {
	if h.blocks[ref].State == Free {
		h.Take(ref)
	}
	h.retire(ref)
}

func (h *Heap) newRef() Ref {
	if ref := h.spares; ref != None {
		h.spares = h.blocks[ref].Next
		return ref
	}
	n := len(h.blocks)
	if n == cap(h.blocks) {
		// A search builds many heaps, and append's steps of a quarter would copy each five times over.
		h.blocks = append(h.blocks, make([]Block, n+1)...)
	}
	h.blocks = h.blocks[:n+1]
	return Ref(n)
}

func (h *Heap) retire(ref Ref) {
	b := &h.blocks[ref]
	b.State, b.Next, h.spares = spare, h.spares, ref
}

// FreeBlocks lists in order the free blocks of at least size bytes.
func (h *Heap) FreeBlocks(set SetID, size int64) []Ref {
	var refs []Ref
	for ref := h.BestFit(set, size); ref != None; ref = h.NextFit(ref) {
		refs = append(refs, ref)
	}
	return refs
}

// FreeSegments lists in order the free blocks that are all of their segment.
func (h *Heap) FreeSegments(set SetID) []Ref {
	return slices.DeleteFunc(h.FreeBlocks(set, h.sets[set].leastSegment), func(ref Ref) bool { return !h.blocks[ref].Whole() })
}

// Release makes a block Free, merged with its free neighbours, under the same Ref.
func (h *Heap) Release(ref Ref) {
	blocks := h.blocks
	b := &blocks[ref]
	// The joins are written out, since this is half of a replay's work.
	if gone, prev := b.Prev, &blocks[b.Prev]; prev.State == Free {
		h.Take(gone)
		b.Addr, b.Size, b.Prev = prev.Addr, b.Size+prev.Size, prev.Prev
		blocks[prev.Prev].Next = ref
		prev.State, prev.Next, h.spares = spare, h.spares, gone
	}
	if gone, next := b.Next, &blocks[b.Next]; next.State == Free {
		h.Take(gone)
		b.Size, b.Next = b.Size+next.Size, next.Next
		blocks[next.Next].Prev = ref
		next.State, next.Next, h.spares = spare, h.spares, gone
	}
	h.Insert(ref)
}

// Prefetch reads some blocks and their neighbours, so that releasing them soon finds them in the cache. The processor
// overlaps these reads, whereas each release would wait for its own. A Ref that names no block does no harm.
func (h *Heap) Prefetch(refs []Ref) {
	var sum Ref
	for _, ref := range refs {
		if uint(ref) < uint(len(h.blocks)) {
			sum += h.blocks[ref].Prev
		}
	}
	for _, ref := range refs {
		if uint(ref) < uint(len(h.blocks)) {
			sum += h.blocks[h.blocks[ref].Prev].Prev + h.blocks[h.blocks[ref].Next].Next
		}
	}
	h.prefetched = sum
}

// ReleaseMixed is Release for a segment whose blocks differ in Set and Mapped. The
// block merges only with neighbours that are Mapped as it is, and the result goes
// to the set of its largest part.
func (h *Heap) ReleaseMixed(ref Ref) {
	b := &h.blocks[ref]
	largest := b.Size
	if prev := &h.blocks[b.Prev]; prev.State == Free && prev.Mapped == b.Mapped {
		if prev.Size > largest {
			b.Set, largest = prev.Set, prev.Size
		}
		h.Take(b.Prev)
		h.JoinPrev(ref)
	}
	if next := &h.blocks[b.Next]; next.State == Free && next.Mapped == b.Mapped {
		if next.Size > largest {
			b.Set = next.Set
		}
		h.Take(b.Next)
		h.JoinNext(ref)
	}
	h.Insert(ref)
}

// Cut shortens a block that is not Free to size bytes, and returns the rest as a
// block in the same state.
func (h *Heap) Cut(ref Ref, size int64) Ref {
	restRef := h.newRef()
	b, rest := &h.blocks[ref], &h.blocks[restRef]
	// Field by field: a copy of the whole would stall on the narrow stores just made.
	rest.Addr, rest.Size, rest.Prev, rest.Next = b.Addr+uint64(size), b.Size-size, ref, b.Next
	rest.Stamp, rest.Base, rest.Set, rest.Rank, rest.Mapped, rest.State = b.Stamp, b.Base, b.Set, b.Rank, b.Mapped, b.State
	h.blocks[b.Next].Prev = restRef
	b.Size, b.Next = size, restRef
	return restRef
}

// Trim frees all beyond the first size bytes of a block that was just taken or
// added, and so has no free neighbour to merge with.
func (h *Heap) Trim(ref Ref, size int64) {
	if h.blocks[ref].Size > size {
		h.Insert(h.Cut(ref, size))
	}
}

// JoinPrev makes a block absorb the one before it. Neither may be Free.
func (h *Heap) JoinPrev(ref Ref) {
	b := &h.blocks[ref]
	gone := b.Prev
	prev := &h.blocks[gone]
	b.Addr, b.Size, b.Prev = prev.Addr, b.Size+prev.Size, prev.Prev
	h.blocks[b.Prev].Next = ref
	h.retire(gone)
}

// JoinNext makes a block absorb the one after it. Neither may be Free.
func (h *Heap) JoinNext(ref Ref) {
	b := &h.blocks[ref]
	gone := b.Next
	next := &h.blocks[gone]
	b.Size, b.Next = b.Size+next.Size, next.Next
	h.blocks[b.Next].Prev = ref
	h.retire(gone)
}

// Segments visits the first block of each segment.
func (h *Heap) Segments() iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for ref := range Ref(len(h.blocks)) {
			if b := &h.blocks[ref]; b.State != spare && b.Prev == None && !yield(ref) {
				return
			}
		}
	}
}

// Clone returns a copy in which every Ref means the same.
func (h *Heap) Clone() *Heap {
	clone := &Heap{blocks: slices.Clone(h.blocks), spares: h.spares}
	for _, set := range h.sets {
		own := *set
		own.signposts = set.signposts.clone()
		clone.sets = append(clone.sets, &own)
	}
	return clone
}
