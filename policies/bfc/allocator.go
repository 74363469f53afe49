package bfc

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

// chunks is the one free set. The real bins only speed up the search for the best fit.
const chunks heap.SetID = 0

type allocator struct {
	env  policies.Env
	heap *heap.Heap

	alignment, granularity, limit, maxTail int64
	preallocate, gapLast, collect          bool
	growth                                 string

	reserved, nextRegion int64
}

func newAllocator(env policies.Env) (policies.Policy, error) {
	options := env.Options
	a := &allocator{
		env: env, heap: newHeap(), alignment: options.Alignment(), granularity: max(1, options.Int(optGranularity)),
		limit: env.Limit, maxTail: defaultMaxTail, preallocate: options.Bool(optPreallocate), collect: options.Bool(optCollect),
		growth: options.Text(optGrowth),
	}
	a.gapLast = a.preallocate && options.Bool(optPartitioning)
	if a.limit == 0 && needsLimit(options) {
		if env.DeviceMemory == 0 {
			return nil, fmt.Errorf("preallocate and fragmentation_fraction are measured against the limit: add %s SIZE", env.Controls.Limit)
		}
		a.limit = limitOf(jaxFraction, env.DeviceMemory)
	}
	a.SetLimit(a.limit)
	if fraction := options.Float(optFragmentation); fraction > 0 {
		a.maxTail = max(1, int64(fraction*float64(a.limit)))
	}
	if a.nextRegion = min(a.limit, options.Int(optFirstRegion)); a.preallocate {
		a.nextRegion = a.limit
	}
	a.nextRegion = units.RoundUp(a.nextRegion, a.alignment)
	return a, nil
}

func (a *allocator) SetLimit(limit int64) { a.limit = cmp.Or(limit, 4*units.PiB) }

func newHeap() *heap.Heap {
	h := heap.New()
	h.NewSet()
	return h
}

func (a *allocator) Alloc(request policies.Request) (policies.Block, error) {
	size := units.RoundUp(request.Size, a.alignment)
	ref, err := a.takeChunk(size)
	if err != nil && errors.Is(err, device.ErrOutOfMemory) && a.env.Wait() {
		ref, err = a.takeChunk(size)
	}
	if err != nil {
		return policies.Block{}, err
	}
	if a.shouldSplit(a.heap.At(ref).Size, size) {
		a.heap.Trim(ref, size)
	}
	return blocks.HandOut(a.heap, ref, size), nil
}

func (a *allocator) shouldSplit(chunk, size int64) bool {
	return chunk >= 2*size || chunk-size >= a.maxTail
}

func (a *allocator) takeChunk(size int64) (heap.Ref, error) {
	ref := a.heap.BestFit(chunks, size)
	if ref == heap.None {
		return a.growOrCollect(size)
	}
	// The gap is the free chunk at the end of the one region.
	if a.gapLast && a.heap.At(ref).Next == heap.None {
		ref = cmp.Or(a.heap.NextFit(ref), ref)
	}
	a.heap.Take(ref)
	return ref, nil
}

func (a *allocator) growOrCollect(size int64) (heap.Ref, error) {
	ref, err := a.grow(size)
	if !a.collect || !errors.Is(err, device.ErrOutOfMemory) {
		return ref, err
	}
	free := a.heap.FreeSegments(chunks)
	if len(free) == 0 || size > a.limit-a.reserved+a.bytesIn(free) {
		return heap.None, err
	}
	if err := a.giveBack(free); err != nil {
		return heap.None, err
	}
	return a.grow(size)
}

// grow adds a region. While the device refuses, it back-pedals by a tenth.
func (a *allocator) grow(size int64) (heap.Ref, error) {
	available := (a.limit - a.reserved) &^ (a.alignment - 1)
	if size > available {
		return heap.None, device.ErrOutOfMemory
	}
	doubled := a.nextRegion < size
	for a.nextRegion < size {
		a.nextRegion *= 2
	}
	region := min(a.nextRegion, available)
	if a.growth == growAsRequested && !a.preallocate {
		region = size
	}
	for ; region >= size; region = a.backPedal(region) {
		padded := units.RoundUp(region, a.granularity)
		ref, err := blocks.Grow(a.heap, a.env.Device, chunks, padded)
		if errors.Is(err, device.ErrOutOfMemory) {
			continue
		}
		if err != nil {
			return heap.None, err
		}
		if a.reserved += padded; !doubled && a.nextRegion < a.limit {
			a.nextRegion *= 2
		}
		if a.growth == growLikeONNX && !doubled {
			a.nextRegion = min(a.nextRegion, maxONNXStep)
		}
		return ref, nil
	}
	return heap.None, device.ErrOutOfMemory
}

// backPedal computes in float32, as XLA does.
func (a *allocator) backPedal(region int64) int64 {
	return min(units.RoundUp(int64(float32(region)*0.9), a.alignment), region-a.alignment)
}

func (a *allocator) Free(block policies.Block) error {
	a.heap.Release(heap.Ref(block.Handle))
	return nil
}

func (a *allocator) Heap() *heap.Heap { return a.heap }

// ReleaseCache has no counterpart in the real allocator. A growing pool gives up
// its free regions, so that a program's empty_cache means the same under every policy.
func (a *allocator) ReleaseCache() error {
	if a.preallocate {
		return nil
	}
	free := a.heap.FreeSegments(chunks)
	// Else each flush would double the regions that replace these.
	for _, ref := range free {
		a.nextRegion = min(a.nextRegion, a.heap.At(ref).Size)
	}
	return a.giveBack(free)
}

func (a *allocator) giveBack(regions []heap.Ref) error {
	a.reserved -= a.bytesIn(regions)
	return blocks.GiveBack(a.heap, a.env.Device, regions...)
}

func (a *allocator) bytesIn(regions []heap.Ref) (sum int64) {
	for _, ref := range regions {
		sum += a.heap.At(ref).Size
	}
	return sum
}

func (a *allocator) Segments() []policies.Segment {
	return blocks.Segments(a.heap, func(heap.SetID) policies.Segment { return policies.Segment{Label: "region"} })
}

func (a *allocator) Restore(segments []policies.RecordedSegment) ([]policies.Block, error) {
	a.heap, a.reserved = newHeap(), 0
	for _, segment := range segments {
		a.reserved, a.nextRegion = a.reserved+segment.Size, max(a.nextRegion, segment.Size)
	}
	// What follows a chunk may be its tail or a hole; without its size, assume a hole.
	return blocks.RestoreExact(a.heap, segments, a.alignment, func(uint64) heap.SetID { return chunks })
}

func (a *allocator) Clone(env policies.Env) policies.Policy {
	c := *a
	c.env, c.heap = env, a.heap.Clone()
	return &c
}
