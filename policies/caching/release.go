package caching

import (
	"maps"
	"slices"

	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

func (a *allocator) mayFlush() bool { return a.openScopes == 0 || a.flushInPools && !a.capturing }

// ReleaseCache is empty_cache. During a capture it touches only abandoned private pools.
func (a *allocator) ReleaseCache() error {
	if a.mayFlush() {
		a.env.Wait()
		if err := a.releasePool(defaultPool, false); err != nil {
			return err
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(a.abandoned)) {
		if err := a.ReleasePoolCache(pool); err != nil {
			return err
		}
	}
	return nil
}

func (a *allocator) ReleasePoolCache(pool uint32) error {
	defer delete(a.abandoned, pool)
	if !a.private[pool].released {
		return nil
	}
	return a.releasePool(pool, true)
}

func (a *allocator) releasePool(pool uint32, smallFirst bool) error {
	defer a.unlist(pool)
	for _, set := range append(a.setsOf(pool, smallFirst), a.setsOf(pool, !smallFirst)...) {
		if err := a.giveBack(a.ordinary(a.heap.FreeSegments(set))...); err != nil {
			return err
		}
		for _, ref := range a.heap.FreeBlocks(set, a.pageSize(set)) {
			if a.heap.At(ref).Mapped {
				if err := a.unmap(ref); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (a *allocator) giveBack(segments ...heap.Ref) error {
	for _, ref := range segments {
		a.reserved -= a.heap.At(ref).Size
	}
	return blocks.GiveBack(a.heap, a.env.Device, segments...)
}

// releaseOversize gives back unsplittable blocks of one lane: the smallest that
// covers the request, or else the largest ones until they do.
func (a *allocator) releaseOversize(set heap.SetID, size int64) (enough bool, err error) {
	if a.maxSplit == unbounded {
		return false, nil
	}
	wanted := max(size, a.maxSplit)
	// Blocks from before a change of settings may be oversize and yet split.
	releasable := func(ref heap.Ref) bool { return !a.heap.At(ref).Mapped && a.heap.At(ref).Whole() }
	if ref := a.heap.BestFit(set, wanted); ref != heap.None && releasable(ref) {
		return true, a.giveBack(ref)
	}
	var released int64
	for _, ref := range slices.Backward(a.heap.FreeBlocks(set, a.maxSplit)) {
		if size := a.heap.At(ref).Size; released < wanted && size < wanted && releasable(ref) {
			released += size
			if err := a.giveBack(ref); err != nil {
				return false, err
			}
		}
	}
	return released >= wanted, nil
}

func (a *allocator) collects() bool { return a.collectAbove > 0 && a.env.Limit > 0 }

// collectGarbage releases the free large segments of at least average age, again
// and again, until reserved bytes are back at the threshold.
func (a *allocator) collectGarbage() error {
	threshold := int64(a.collectAbove * float64(a.env.Limit))
	if !a.collects() || a.reserved <= threshold {
		return nil
	}
	var candidates []heap.Ref
	for _, set := range a.setsOf(defaultPool, false) {
		candidates = append(candidates, a.heap.FreeSegments(set)...)
	}
	age := func(ref heap.Ref) int64 { return a.searches - a.heap.At(ref).Stamp }
	for a.reserved > threshold && len(candidates) > 0 {
		var total int64
		for _, ref := range candidates {
			total += age(ref)
		}
		mean := float64(total) / float64(len(candidates))
		var old, kept []heap.Ref
		for _, ref := range candidates {
			if float64(age(ref)) >= mean && !a.heap.At(ref).Mapped {
				old = append(old, ref)
			} else {
				kept = append(kept, ref)
			}
		}
		if err := a.giveBack(old...); err != nil || len(old) == 0 {
			return err
		}
		candidates = kept
	}
	return nil
}
