package caching

import (
	"errors"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

type allocator struct {
	config
	env  policies.Env
	heap *heap.Heap
	pools
	reserved int64
	// segmentCount ranks segments by age.
	segmentCount uint32
	// failedInPool says that a request failed where a later PyTorch would have flushed the cache.
	failedInPool bool
}

func newAllocator(env policies.Env) (policies.Policy, error) {
	c, err := readConfig(env.Options)
	return &allocator{config: c, env: env, heap: heap.New(), pools: newPools()}, err
}

func (a *allocator) Alloc(request policies.Request) (policies.Block, error) {
	size := a.round(request.Size)
	if key := (laneKey{request.Pool, request.Stream}); !a.isLast(key) {
		a.switchLane(a.heap, key)
	}
	set := a.lastLaneFor(size <= smallRequest)
	ref := a.takeCached(set, size, a.growsByMapping(request.Pool))
	if ref == heap.None {
		var err error
		if ref, err = a.climbLadder(set, size); err != nil {
			return policies.Block{}, err
		}
	}
	if a.shouldSplit(a.heap.At(ref), size) {
		rest := a.heap.Cut(ref, size)
		a.heap.At(rest).Stamp = a.searches // the stamp of a free block tells its age
		a.heap.Insert(rest)
	}
	return blocks.HandOut(a.heap, ref, size), nil
}

func (a *allocator) growsByMapping(pool uint32) bool {
	return a.expandable && (pool == defaultPool || !a.ownAllocator[pool])
}

func (a *allocator) Free(block policies.Block) error {
	a.release(heap.Ref(block.Handle))
	return nil
}

func (a *allocator) Heap() *heap.Heap { return a.heap }

func (a *allocator) release(ref heap.Ref) {
	a.heap.Release(ref)
	b := a.heap.At(ref)
	if b.Stamp = a.searches; !a.lanes[b.Set].listed && (b.Mapped || b.Whole()) {
		a.list(b.Set)
	}
}

// takeCached takes the best fitting free block, unless the size rules forbid that one.
func (a *allocator) takeCached(set heap.SetID, size int64, expandable bool) heap.Ref {
	if a.collects() && a.countsAsSearch(set) {
		a.searches++
	}
	ref := a.heap.BestFit(set, size)
	if a.heap.At(ref).Mapped {
		ref = a.spareGrowingTail(ref, expandable)
	}
	if ref == heap.None {
		return heap.None
	}
	if found := a.heap.At(ref).Size; size < a.maxSplit && found >= a.maxSplit || size >= a.maxSplit && found >= size+a.nonSplitRounding {
		return heap.None
	}
	a.heap.Take(ref)
	return ref
}

func (a *allocator) shouldSplit(b *heap.Block, size int64) bool {
	pool := a.lanes[b.Set].pool
	if pool != defaultPool && a.private[pool].noSplit {
		return false
	}
	if a.growsByMapping(pool) {
		return b.Size-size >= a.alignment
	}
	leastRest := int64(smallRequest + 1)
	if size <= smallRequest {
		leastRest = a.alignment
	}
	return b.Size-size >= leastRest && size < a.maxSplit
}

// climbLadder makes room after a miss, by ever more drastic steps. As in PyTorch,
// none of them searches the request's own free set again.
func (a *allocator) climbLadder(set heap.SetID, size int64) (heap.Ref, error) {
	if err := a.collectGarbage(); err != nil {
		return heap.None, err
	}
	if a.failAtLimit && !a.env.Fits(a.reserved+a.segmentSize(size)) {
		return heap.None, device.ErrOutOfMemory
	}
	ref, err := a.grow(set, size)
	if !errors.Is(err, device.ErrOutOfMemory) {
		return ref, err
	}
	if ref := a.borrow(set, size); ref != heap.None {
		return ref, nil
	}
	enough, err := a.releaseOversize(set, size)
	if err != nil {
		return heap.None, err
	}
	if enough {
		if ref, err := a.grow(set, size); !errors.Is(err, device.ErrOutOfMemory) {
			return ref, err
		}
	}
	if !a.mayFlush() {
		a.failedInPool = a.failedInPool || !a.capturing
		return heap.None, device.ErrOutOfMemory
	}
	if err := a.ReleaseCache(); err != nil {
		return heap.None, err
	}
	return a.grow(set, size)
}

func (a *allocator) grow(set heap.SetID, size int64) (heap.Ref, error) {
	// Expandable mode tests this size too, though it may map more or less.
	segmentSize := a.segmentSize(size)
	if !a.env.Fits(a.reserved + segmentSize) {
		return heap.None, device.ErrOutOfMemory
	}
	if a.growsByMapping(a.lanes[set].pool) {
		return a.growByMapping(set, size)
	}
	addr, err := a.env.Device.Alloc(segmentSize)
	if err != nil {
		return heap.None, err
	}
	a.reserved += segmentSize
	return a.addSegment(set, addr, segmentSize), nil
}

func (a *allocator) addSegment(set heap.SetID, addr uint64, size int64) heap.Ref {
	ref := a.heap.AddSegment(set, addr, size)
	if a.tiesByAge {
		a.segmentCount++
		a.heap.At(ref).Rank = a.segmentCount
	}
	return ref
}

// borrow serves a request of the default pool from a private pool that allows it.
func (a *allocator) borrow(set heap.SetID, size int64) heap.Ref {
	own := a.lanes[set]
	if own.pool != defaultPool {
		return heap.None
	}
	for _, pool := range slices.Sorted(maps.Keys(a.lenders)) {
		other, known := a.largeLanes[laneKey{pool, own.stream}]
		if own.small {
			other++
		}
		if !known {
			continue
		}
		if ref := a.takeCached(other, size, false); ref != heap.None {
			return ref
		}
	}
	return heap.None
}

func (a *allocator) Segments() []policies.Segment {
	return blocks.Segments(a.heap, func(set heap.SetID) policies.Segment {
		l := &a.lanes[set]
		segment := policies.Segment{Stream: l.stream, Pool: l.pool, Label: largeLabel}
		if l.small {
			segment.Label = smallLabel
		}
		return segment
	})
}

func (a *allocator) Remarks() []string {
	if !a.failedInPool {
		return nil
	}
	return []string{"A request failed inside use_mem_pool, where PyTorch up to 2.12 does not flush its cache and try again. From 2.13 it does, " +
		"unless a graph is being captured; the option " + optFlushInPools + "=true replays that."}
}

func (a *allocator) SetLimit(limit int64) { a.env.Limit = limit }

// SetOptions follows _set_allocator_settings, which keeps some omitted settings and resets the rest.
func (a *allocator) SetOptions(options policies.Spec) {
	c, _ := readConfig(options) // Check has tried it
	a.maxSplit, a.divisions, a.divides, a.collectAbove = c.maxSplit, c.divisions, c.divides, c.collectAbove
	if options.Given(optExpandable) {
		a.expandable = c.expandable
	}
	if options.Given(optThrow) {
		a.failAtLimit = c.failAtLimit
	}
	if options.Given(optNonSplit) {
		a.nonSplitRounding = c.nonSplitRounding
	}
	// It is also the size of a page, which cannot change under a reservation.
	if options.Given(optLargeSegment) && !slices.ContainsFunc(a.lanes, func(l lane) bool { return !l.small && len(l.unmapped) > 0 }) {
		a.largeSegment, a.nonSplitRounding = c.largeSegment, c.nonSplitRounding
	}
}

func (a *allocator) Clone(env policies.Env) policies.Policy {
	c := *a
	c.env, c.heap, c.pools = env, a.heap.Clone(), a.clonePools()
	return &c
}

// ordinary leaves out the blocks of expandable segments.
func (a *allocator) ordinary(refs []heap.Ref) []heap.Ref {
	return slices.DeleteFunc(refs, func(ref heap.Ref) bool { return a.heap.At(ref).Mapped })
}
