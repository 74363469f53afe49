// Package rmm registers the policy "rmm": the pool_memory_resource of RAPIDS RMM.
// docs/policies.md has its rules.
package rmm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

const (
	optInitial     = "initial_pool_size"
	optPreallocate = "preallocate"
)

func init() {
	policies.Register(policies.Definition{
		Name:    "rmm",
		Summary: "RAPIDS RMM's pool: best fit in a coalescing list for each stream, then in other streams' lists, in a pool that doubles",
		Options: []policies.Option{
			{Name: optInitial, Type: policies.Size, Default: "0", Max: units.PiB, Usage: "bytes to take at the first request; the limit is RMM's maximum_pool_size"},
			{Name: optPreallocate, Type: policies.Bool, Default: "false", Usage: "take the whole limit at the first request, as when the initial and maximum sizes are equal"},
			policies.Alignment(256),
		},
		New:                newPool,
		CrossStream:        true,
		Unchecked:          true,
		FixedRequests:      true,
		Rule:               blocks.CutToSize,
		Variants:           []string{optPreallocate + "=true"},
		FirstSegmentOption: optInitial,
		Standard:           policies.Standard{Omit: true},
		Color:              0x44aa99,
	})
}

type pool struct {
	env       policies.Env
	heap      *heap.Heap
	streams   blocks.Streams
	alignment int64
	reserved  int64
	// initial is the size of the first segment until that is taken, and initialAddr then its address.
	initial     int64
	initialAddr uint64
	// lists are the sets that may hold free blocks, oldest first.
	lists  []heap.SetID
	listed map[heap.SetID]bool
}

func newPool(env policies.Env) (policies.Policy, error) {
	p := &pool{env: env, heap: heap.New(), alignment: env.Options.Alignment(), listed: map[heap.SetID]bool{}}
	p.initial = units.RoundUp(env.Options.Int(optInitial), p.alignment)
	if env.Options.Bool(optPreallocate) {
		if env.Limit == 0 {
			return nil, fmt.Errorf("%s takes the whole limit: add %s SIZE", optPreallocate, env.Controls.Limit)
		}
		p.initial = env.Limit
	}
	if env.Limit > 0 {
		p.initial = min(p.initial, p.room())
	}
	return p, nil
}

func (p *pool) SetLimit(limit int64) { p.env.Limit = limit }

// room is what the limit still allows.
func (p *pool) room() int64 { return max(0, p.env.Limit-p.reserved) &^ (p.alignment - 1) }

func (p *pool) Alloc(request policies.Request) (policies.Block, error) {
	set, size := p.streams.Set(p.heap, request.Stream), units.RoundUp(request.Size, p.alignment)
	if err := p.takeInitial(); err != nil {
		return policies.Block{}, err
	}
	ref, err := p.takeOrGrow(set, size)
	if errors.Is(err, device.ErrOutOfMemory) && p.env.Wait() {
		ref, err = p.takeOrGrow(set, size)
	}
	if err != nil {
		return policies.Block{}, err
	}
	// The rest stays in the list that the block came from.
	if p.heap.At(ref).Size > size {
		p.release(p.heap.Cut(ref, size))
	}
	p.heap.At(ref).Set = set
	return blocks.HandOut(p.heap, ref, size), nil
}

func (p *pool) takeInitial() error {
	if p.initial == 0 {
		return nil
	}
	ref, err := blocks.Grow(p.heap, p.env.Device, p.streams.Set(p.heap, 0), p.initial)
	if err == nil {
		p.reserved, p.initial, p.initialAddr = p.initial, 0, p.heap.At(ref).Addr
		p.release(ref)
	}
	return err
}

func (p *pool) takeOrGrow(set heap.SetID, size int64) (heap.Ref, error) {
	if ref := p.find(set, size); ref != heap.None {
		p.heap.Take(ref)
		return ref, nil
	}
	wanted := p.reserved
	if p.env.Limit > 0 {
		wanted = units.RoundUp(p.room()/2, p.alignment)
	}
	ref, err := blocks.GrowOrHalve(p.heap, p.env.Device, set, max(wanted, size), size, p.alignment)
	if err == nil {
		p.reserved += p.heap.At(ref).Size
	}
	return ref, err
}

// find looks in the stream's own list, then in each other, and then takes those over one by one.
func (p *pool) find(set heap.SetID, size int64) heap.Ref {
	if ref := p.heap.BestFit(set, size); ref != heap.None {
		return ref
	}
	for _, other := range p.lists {
		if ref := p.heap.BestFit(other, size); ref != heap.None {
			return ref
		}
	}
	ref := heap.None
	for i := 0; i < len(p.lists) && ref == heap.None; i++ {
		if other := p.lists[i]; other != set {
			p.takeOver(set, other)
			ref = p.heap.BestFit(set, size)
		}
	}
	p.lists = slices.DeleteFunc(p.lists, func(other heap.SetID) bool { return !p.listed[other] })
	return ref
}

func (p *pool) takeOver(set, other heap.SetID) {
	delete(p.listed, other)
	for _, ref := range p.heap.FreeBlocks(other, 1) {
		p.heap.Take(ref)
		p.heap.At(ref).Set = set
		p.release(ref)
	}
}

func (p *pool) Free(block policies.Block) error {
	p.release(heap.Ref(block.Handle))
	return nil
}

// release frees a block into its list, merged only with neighbours in that list.
func (p *pool) release(ref heap.Ref) {
	b := p.heap.At(ref)
	if prev := p.heap.At(b.Prev); prev.State == heap.Free && prev.Set == b.Set {
		p.heap.Take(b.Prev)
		p.heap.JoinPrev(ref)
	}
	if next := p.heap.At(b.Next); next.State == heap.Free && next.Set == b.Set {
		p.heap.Take(b.Next)
		p.heap.JoinNext(ref)
	}
	if p.heap.Insert(ref); !p.listed[b.Set] {
		p.listed[b.Set], p.lists = true, append(p.lists, b.Set)
	}
}

// ReleaseCache has no counterpart in the real pool. It gives up the empty segments
// that the pool grew by, so that a program's empty_cache means the same under every policy.
func (p *pool) ReleaseCache() error {
	if len(p.lists) == 0 {
		return nil
	}
	for _, other := range p.lists[1:] {
		p.takeOver(p.lists[0], other)
	}
	p.lists = p.lists[:1]
	empty := slices.DeleteFunc(p.heap.FreeBlocks(p.lists[0], 1), func(ref heap.Ref) bool {
		return !p.heap.At(ref).Whole() || p.heap.At(ref).Addr == p.initialAddr
	})
	for _, ref := range empty {
		p.reserved -= p.heap.At(ref).Size
	}
	return blocks.GiveBack(p.heap, p.env.Device, empty...)
}

func (p *pool) Segments() []policies.Segment {
	return blocks.Segments(p.heap, func(heap.SetID) policies.Segment { return policies.Segment{} })
}
