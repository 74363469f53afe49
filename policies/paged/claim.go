package paged

import (
	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
)

// claim makes a window one Used block of a lane, with memory behind all of it.
func (a *allocator) claim(w window, lane heap.SetID, size int64) (heap.Ref, error) {
	from, to := w.addr, w.addr+uint64(size)
	if b := a.heap.At(w.first); b.Mapped && b.End() >= to {
		a.heap.Take(w.first)
		ref := a.narrow(w.first, from, to)
		a.heap.At(ref).Set = lane
		return ref, nil
	}
	parts, missing := a.takeParts(w.first, from, to, a.mapUnit(a.owner[lane], size))
	if err := a.fill(parts, missing, lane, size); err != nil {
		for _, part := range parts {
			a.heap.ReleaseMixed(part)
		}
		return heap.None, err
	}
	ref := parts[0]
	for range parts[1:] {
		a.heap.JoinNext(ref)
	}
	a.heap.At(ref).Set = lane
	return a.narrow(ref, from, to), nil
}

// takeParts takes what lies between two addresses out of the free sets, so that
// making room cannot unmap it. Unmapped parts are taken in whole units where they can be.
func (a *allocator) takeParts(ref heap.Ref, from, to uint64, unit int64) (parts []heap.Ref, missing int64) {
	for parts = a.parts[:0]; ; ref = a.heap.At(ref).Next {
		a.heap.Take(ref)
		b := a.heap.At(ref)
		start, end := max(from, b.Addr), min(to, b.End())
		if !b.Mapped {
			if end == b.End() && start > b.Addr {
				start = end - uint64(min(b.Size, units.RoundUp(int64(end-start), unit)))
			} else {
				start -= start % device.PageSize
				end = min(b.End(), start+uint64(units.RoundUp(int64(end-start), unit)))
			}
			missing += int64(end - start)
		}
		ref = a.narrow(ref, start, end)
		if parts = append(parts, ref); end >= to {
			a.parts = parts
			return parts, missing
		}
	}
}

// narrow cuts a Used block down to two addresses, and frees the rest into its set.
func (a *allocator) narrow(ref heap.Ref, from, to uint64) heap.Ref {
	start, end := a.heap.At(ref).Addr, a.heap.At(ref).End()
	if to < end {
		a.heap.ReleaseMixed(a.heap.Cut(ref, int64(to-start)))
	}
	if from > start {
		front := ref
		ref = a.heap.Cut(front, int64(from-start))
		a.heap.ReleaseMixed(front)
	}
	return ref
}

// mapUnit is what new memory is rounded up to. Mapping ahead lets a run of
// requests share one piece, but near the bound it could make a request fail.
func (a *allocator) mapUnit(r *arena, size int64) int64 {
	piece := a.pieceSize(r, size)
	if a.mapped+size+piece > a.bound {
		return device.PageSize
	}
	return piece
}
