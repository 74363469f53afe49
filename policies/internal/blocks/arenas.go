package blocks

import (
	"errors"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/policies"
)

// Arenas is the part that policies share if they keep each stream's segments
// apart and hold on to empty ones until memory runs out.
type Arenas struct {
	Env     policies.Env
	Heap    *heap.Heap
	Streams Streams
	// Forget, if set, is told of each free block that is about to go back to the device.
	Forget func(heap.Ref)

	// emptied are the sets that may have an empty segment, so that a release need not visit the others.
	emptied []heap.SetID
	listed  []bool
}

// NewArenas returns arenas that hold nothing.
func NewArenas(env policies.Env) Arenas { return Arenas{Env: env, Heap: heap.New()} }

// Set returns the set of a stream's free blocks.
func (a *Arenas) Set(stream uint64) heap.SetID { return a.Streams.Set(a.Heap, stream) }

// Grow returns a Used block: a new segment of the wanted size if the device has it.
// Otherwise it waits for the GPU and calls find again, then releases the empty
// segments, and halves what it asks for down to least.
func (a *Arenas) Grow(set heap.SetID, wanted, least int64, find func() heap.Ref) (heap.Ref, error) {
	ref, err := Grow(a.Heap, a.Env.Device, set, wanted)
	if !errors.Is(err, device.ErrOutOfMemory) {
		return ref, err
	}
	if a.Env.Wait() {
		if ref = find(); ref != heap.None {
			return ref, nil
		}
	}
	if err := a.ReleaseCache(); err != nil {
		return heap.None, err
	}
	return GrowOrHalve(a.Heap, a.Env.Device, set, wanted, least, device.PageSize)
}

// Freed must be called with each block that has become Free.
func (a *Arenas) Freed(ref heap.Ref) {
	b := a.Heap.At(ref)
	if !b.Whole() {
		return
	}
	for int(b.Set) >= len(a.listed) {
		a.listed = append(a.listed, false)
	}
	if !a.listed[b.Set] {
		a.listed[b.Set], a.emptied = true, append(a.emptied, b.Set)
	}
}

// ReleaseCache gives back the segments that hold no block.
func (a *Arenas) ReleaseCache() error {
	for _, set := range a.emptied {
		a.listed[set] = false
		for _, ref := range a.Heap.FreeSegments(set) {
			if a.Forget != nil {
				a.Forget(ref)
			}
			if err := GiveBack(a.Heap, a.Env.Device, ref); err != nil {
				return err
			}
		}
	}
	a.emptied = a.emptied[:0]
	return nil
}

// Segments implements [policies.Policy].
func (a *Arenas) Segments() []policies.Segment {
	return Segments(a.Heap, func(set heap.SetID) policies.Segment { return policies.Segment{Stream: a.Streams.Handles[set]} })
}
