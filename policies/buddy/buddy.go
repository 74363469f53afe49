// Package buddy registers the policy "buddy": the binary buddy system of Knowlton
// and Knuth. docs/policies.md has its rules.
package buddy

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

const optPoolSize = "pool_size"

func init() {
	policies.Register(policies.Definition{
		Name:    "buddy",
		Summary: "the binary buddy system for each stream: powers of two, split in halves and merged only with the other half",
		Options: []policies.Option{
			{Name: optPoolSize, Type: policies.Size, Default: "256MiB", Max: units.TiB, Usage: "the least that it takes from the device at a time; a power of two from 2MiB"},
			policies.Alignment(512),
		},
		New: func(env policies.Env) (policies.Policy, error) {
			return &allocator{blocks.NewArenas(env), env.Options.Alignment(), env.Options.Int(optPoolSize)}, nil
		},
		LimitOnlyRefuses: func(policies.Spec) bool { return true },
		Unchecked:        true,
		Check:            check,
		Rule:             sizeRule,
		Standard:         policies.Standard{Omit: true},
		Color:            0x999933,
	})
}

func check(options policies.Spec) error {
	if size := options.Int(optPoolSize); size < device.PageSize || bits.OnesCount64(uint64(size)) != 1 {
		return errors.New(optPoolSize + " must be a power of two, and at least 2MiB")
	}
	return nil
}

func blockSize(size, smallest int64) int64 { return 1 << bits.Len64(uint64(max(size, smallest)-1)) }

func sizeRule(options policies.Spec, size int64) policies.SizeRule {
	rounded := blockSize(size, options.Alignment())
	text := fmt.Sprintf("Requests are rounded up to a power of two, of at least %d bytes.", options.Alignment())
	return policies.SizeRule{Rounded: rounded, Largest: rounded, Text: text}
}

type allocator struct {
	blocks.Arenas
	smallest, poolSize int64
}

func (a *allocator) Alloc(request policies.Request) (policies.Block, error) {
	set, size := a.Set(request.Stream), blockSize(request.Size, a.smallest)
	ref := a.take(set, size)
	if ref == heap.None {
		var err error
		ref, err = a.Grow(set, max(size, a.poolSize), max(size, device.PageSize), func() heap.Ref { return a.take(set, size) })
		if err != nil {
			return policies.Block{}, err
		}
	}
	for half := a.Heap.At(ref).Size / 2; half >= size; half /= 2 {
		a.Heap.Trim(ref, half)
	}
	return blocks.HandOut(a.Heap, ref, size), nil
}

func (a *allocator) take(set heap.SetID, size int64) heap.Ref {
	ref := a.Heap.BestFit(set, size)
	if ref != heap.None {
		a.Heap.Take(ref)
	}
	return ref
}

func (a *allocator) Free(block policies.Block) error {
	ref := heap.Ref(block.Handle)
	for a.joinBuddy(ref) {
	}
	a.Heap.Insert(ref)
	a.Freed(ref)
	return nil
}

// joinBuddy merges a block with the other half of its pair, if all of that is free.
func (a *allocator) joinBuddy(ref heap.Ref) bool {
	b := a.Heap.At(ref)
	buddy, join := b.Next, a.Heap.JoinNext
	if upper := (b.Addr-b.Base)&uint64(b.Size) != 0; upper {
		buddy, join = b.Prev, a.Heap.JoinPrev
	}
	if other := a.Heap.At(buddy); other.State != heap.Free || other.Size != b.Size {
		return false
	}
	a.Heap.Take(buddy)
	join(ref)
	return true
}
