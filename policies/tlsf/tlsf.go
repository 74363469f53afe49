// Package tlsf registers the policy "tlsf": the two-level segregated fit of
// Masmano, Ripoll, Crespo and Real. docs/policies.md has its rules.
package tlsf

import (
	"errors"
	"math/bits"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

const (
	optClasses  = "classes_per_doubling"
	optPoolSize = "pool_size"
)

func init() {
	policies.Register(policies.Definition{
		Name:    "tlsf",
		Summary: "two-level segregated fit for each stream: the newest free block of the first size class that is sure to fit",
		Options: []policies.Option{
			{Name: optClasses, Type: policies.Int, Default: "32", Max: 1024, Usage: "classes from one power of two to the next; a power of two"},
			{Name: optPoolSize, Type: policies.Size, Default: "256MiB", Max: units.TiB, Usage: "the least that it takes from the device at a time"},
			policies.Alignment(512),
		},
		New:              newAllocator,
		LimitOnlyRefuses: func(policies.Spec) bool { return true },
		Unchecked:        true,
		Check:            check,
		Rule:             blocks.CutToSize,
		Standard:         policies.Standard{Omit: true},
		Color:            0x882255,
	})
}

func check(options policies.Spec) error {
	if bits.OnesCount64(uint64(options.Int(optClasses))) != 1 {
		return errors.New(optClasses + " must be a power of two")
	}
	return nil
}

// allocator lets the heap's own bitmaps find the first class that has a free block,
// and keeps each class's list only for its order: newest first.
type allocator struct {
	blocks.Arenas
	alignment, poolSize int64
	classShift          int

	newest map[class]heap.Ref
	// links is indexed by heap.Ref.
	links []link
}

type class struct {
	set heap.SetID
	// least is the size of the smallest block that belongs to the class.
	least int64
}

type link struct{ newer, older heap.Ref }

func newAllocator(env policies.Env) (policies.Policy, error) {
	a := &allocator{
		Arenas: blocks.NewArenas(env), alignment: env.Options.Alignment(), poolSize: env.Options.Int(optPoolSize),
		classShift: bits.TrailingZeros64(uint64(env.Options.Int(optClasses))), newest: map[class]heap.Ref{},
	}
	a.Forget = a.unlist
	return a, nil
}

// classWidth is the distance between the classes around a size.
func (a *allocator) classWidth(size int64) int64 {
	return 1 << max(0, bits.Len64(uint64(size))-1-a.classShift)
}

func (a *allocator) classOf(ref heap.Ref) class {
	b := a.Heap.At(ref)
	return class{b.Set, b.Size &^ (a.classWidth(b.Size) - 1)}
}

func (a *allocator) Alloc(request policies.Request) (policies.Block, error) {
	set, size := a.Set(request.Stream), units.RoundUp(request.Size, a.alignment)
	// The search starts at the next class up, so that it never looks at a block that is too small.
	sure := units.RoundUp(size, a.classWidth(size))
	ref := a.take(set, sure)
	if ref == heap.None {
		var err error
		least := units.RoundUp(sure, device.PageSize)
		ref, err = a.Grow(set, max(least, units.RoundUp(a.poolSize, device.PageSize)), least, func() heap.Ref { return a.take(set, sure) })
		if err != nil {
			return policies.Block{}, err
		}
	}
	if a.Heap.At(ref).Size > size {
		a.Heap.Trim(ref, size)
		a.list(a.Heap.At(ref).Next)
	}
	return blocks.HandOut(a.Heap, ref, size), nil
}

func (a *allocator) take(set heap.SetID, least int64) heap.Ref {
	ref := a.Heap.BestFit(set, least)
	if ref != heap.None {
		ref = a.newest[a.classOf(ref)]
		a.unlist(ref)
		a.Heap.Take(ref)
	}
	return ref
}

func (a *allocator) Free(block policies.Block) error {
	ref := heap.Ref(block.Handle)
	for _, neighbour := range [...]heap.Ref{a.Heap.At(ref).Prev, a.Heap.At(ref).Next} {
		if a.Heap.At(neighbour).State == heap.Free {
			a.unlist(neighbour)
		}
	}
	a.Heap.Release(ref)
	a.list(ref)
	a.Freed(ref)
	return nil
}

func (a *allocator) list(ref heap.Ref) {
	for int(ref) >= len(a.links) {
		a.links = append(a.links, link{})
	}
	c := a.classOf(ref)
	older := a.newest[c]
	a.links[ref], a.links[older].newer, a.newest[c] = link{older: older}, ref, ref
}

func (a *allocator) unlist(ref heap.Ref) {
	l := a.links[ref]
	if a.links[l.older].newer = l.newer; l.newer == heap.None {
		a.newest[a.classOf(ref)] = l.older
	} else {
		a.links[l.newer].older = l.older
	}
}
