package heap

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// The free set must agree with a plain sort of the blocks, as signposts come and go.
func TestFreeSetFollowsTheBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	h := New()
	set := h.NewSet()
	for i := range 4 {
		ref := h.AddSegment(set, uint64(4-i)<<30, 1<<20)
		h.At(ref).Rank = uint32(i / 2)
		h.Release(ref)
	}
	var used []Ref
	var signposted bool
	for step := range 40_000 {
		if growing := step/10_000%2 == 0; len(used) == 0 || random.IntN(100) < map[bool]int{true: 65, false: 35}[growing] {
			size := 1 + random.Int64N(64)
			ref := h.BestFit(set, size)
			if step%50 == 0 {
				if want := sortedFree(h, size); ref != want[0] || !slices.Equal(h.Clone().FreeBlocks(set, size), want) {
					t.Fatalf("step %d: the set is out of order", step)
				}
				if !slices.Equal(fromLargest(h, set), sortedFree(h, 1)) {
					t.Fatalf("step %d: the set is out of order backwards", step)
				}
			}
			signposted = signposted || h.sets[set].signposts != nil
			h.Take(ref)
			h.Trim(ref, size)
			used = append(used, ref)
			continue
		}
		i := random.IntN(len(used))
		h.Release(used[i])
		used = slices.Delete(used, i, i+1)
	}
	if !signposted {
		t.Error("no ring was long enough for a signpost")
	}
	for _, ref := range used {
		h.Release(ref)
	}
	if h.sets[set].signposts != nil {
		t.Error("a signpost outlasted its block")
	}
	if whole := h.FreeSegments(set); len(whole) != 4 || h.At(whole[0]).Size != 1<<20 {
		t.Errorf("%d segments are whole again, want 4", len(whole))
	}
}

// fromLargest walks a set backwards, and returns it in order.
func fromLargest(h *Heap, set SetID) (free []Ref) {
	for ref := h.Largest(set); ref != None; ref = h.PrevFit(ref) {
		free = append(free, ref)
	}
	slices.Reverse(free)
	return free
}

func sortedFree(h *Heap, size int64) (free []Ref) {
	for first := range h.Segments() {
		for ref := first; ref != None; ref = h.At(ref).Next {
			if h.At(ref).State == Free && h.At(ref).Size >= size {
				free = append(free, ref)
			}
		}
	}
	slices.SortFunc(free, func(x, y Ref) int {
		a, b := h.At(x), h.At(y)
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Addr, b.Addr))
	})
	return free
}

func TestARecycledHeapIsEmpty(t *testing.T) {
	h := New()
	set := h.NewSet()
	for i := range uint64(100) {
		ref := h.AddSegment(set, i*37%100<<20, 512)
		h.Release(ref)
	}
	if !slices.ContainsFunc(h.blocks, func(b Block) bool { return b.signposted }) {
		t.Fatal("no block has a signpost")
	}
	h.empty()
	if slices.ContainsFunc(h.blocks[:cap(h.blocks)], func(b Block) bool { return b != Block{} }) {
		t.Error("a block is left")
	}
	if again := h.NewSet(); again != set || h.BestFit(again, 1) != None || h.sets[again].signposts != nil || h.AddSegment(again, 0, 1) != 1 {
		t.Error("the heap does not start anew")
	}
}

func TestBestFitAmongSizesOfEveryMagnitude(t *testing.T) {
	h := New()
	set := h.NewSet()
	var sizes []int64
	for shift := range 60 {
		for _, size := range []int64{4 << shift, 7<<shift - 1, 8<<shift - 1} {
			h.Release(h.AddSegment(set, 0, size))
			sizes = append(sizes, size)
		}
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if got := h.At(h.BestFit(set, size)).Size; got != size {
			t.Errorf("%d bytes get a block of %d", size, got)
		}
		if next := h.BestFit(set, size+1); (next == None) != (i == len(sizes)-1) || next != None && h.At(next).Size != sizes[i+1] {
			t.Errorf("%d bytes get a block of %d", size+1, h.At(next).Size)
		}
	}
	if got := fromLargest(h, set); !slices.Equal(got, sortedFree(h, 1)) {
		t.Error("the set is out of order backwards")
	}
}
