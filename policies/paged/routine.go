package paged

import (
	"errors"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
)

// lookAhead is how many requests of the step the program may leave out without our losing track.
const lookAhead = 4

// The layout of a step with several streams may take streamsSlack times the slack, up to mostStreamsSlack. Memory that
// they need not share saves waits for the GPU, each of which stops communication from overlapping computation.
const streamsSlack, mostStreamsSlack = 10, 0.09

// routine is what has been learnt of a program that repeats itself. It only advises: a request whose slot
// is taken, or that has none, is served like any other.
type routine struct {
	history
	// nextTry is the number of the request from which a move makes us look for a step.
	nextTry int64

	slots []slot
	next  int
	// base is where the layout's own range of addresses starts, or 0.
	base   uint64
	height int64
	// needs is the memory of the layout and of all else that was live when it was made.
	needs int64
	// first was the block at base when last seen. A merge may have ended it since.
	first heap.Ref
}

// slotFor returns nil for a request that the step does not have here.
func (r *routine) slotFor(d demand) *slot {
	for i, tries := r.next, min(lookAhead, len(r.slots)); tries > 0; i, tries = i+1, tries-1 {
		if i == len(r.slots) {
			i = 0
		}
		if r.slots[i].demand == d {
			r.next = i + 1
			return &r.slots[i]
		}
	}
	return nil
}

// serveAndLearn serves a large request of the default pool, once pages have begun to move.
func (a *allocator) serveAndLearn(d demand) (heap.Ref, error) {
	r, moves := &a.routine, a.moves
	ref, err := a.claimSlot(d)
	if ref == heap.None && err == nil {
		ref, err = a.serve(d.lane, d.size)
	}
	if err != nil {
		return heap.None, err
	}
	moved := a.moves > moves
	a.heap.At(ref).Stamp = r.add(use{demand: d, ref: ref, moved: moved})
	if moved && r.count >= r.nextTry {
		a.learn()
	}
	return ref, nil
}

// learn looks for a step and lays it out. Its tries get rarer, so that they cost little where they fail.
func (a *allocator) learn() {
	r := &a.routine
	r.nextTry = r.count + r.count/16 + 16
	step := r.step()
	if step == nil {
		return
	}
	r.nextTry = 3 * r.count
	room, others := a.ceiling(0), a.heldByOthers(len(step))
	if slices.ContainsFunc(step, func(u use) bool { return u.lane != step[0].lane }) {
		room = max(room, a.withSlack(a.peakDemand, min(streamsSlack*a.slack, mostStreamsSlack)))
	}
	if slots, height := layOut(step, room-others); slots != nil {
		r.slots, r.height, r.next, r.base = slots, height, 0, 0
		r.needs = min(room, others+height+a.pieceSize(a.large, height))
	}
}

// heldByOthers returns the bytes of the pieces that hold a block which is not one of a step of some period.
func (a *allocator) heldByOthers(period int) (held int64) {
	for first := range a.heap.Segments() {
		var counted uint64
		for ref := first; ref != heap.None; ref = a.heap.At(ref).Next {
			b := a.heap.At(ref)
			r := a.owner[b.Set]
			inStep := b.Stamp > max(0, a.routine.count-2*int64(period))
			if b.Mapped && (r != a.large || b.State != heap.Free && !inStep) {
				from, to := a.pieces.around(b.Addr, b.End())
				held += int64(to - max(from, counted))
				counted = to
			}
		}
	}
	return held
}

// claimSlot returns None if the request has no slot, or cannot have it now.
func (a *allocator) claimSlot(d demand) (heap.Ref, error) {
	s := a.routine.slotFor(d)
	if s == nil {
		return heap.None, nil
	}
	first := a.blockAt(s)
	w := a.windowAt(first, a.routine.base+uint64(s.offset), d.size)
	if w.first == heap.None {
		return heap.None, nil
	}
	if w.missing > 0 && a.mapped+w.missing+a.pieceSize(a.large, d.size) > a.ceiling(d.size) {
		if err := a.unmapOutsideLayout(); err != nil {
			return heap.None, err
		}
	}
	ref, err := a.claim(w, d.lane, d.size)
	if errors.Is(err, device.ErrOutOfMemory) {
		return heap.None, nil
	}
	return ref, err
}

// blockAt returns the block that holds a slot's first byte. The heap can only be walked, so the walk starts from
// the request that had the nearest block below in the step before.
func (a *allocator) blockAt(s *slot) heap.Ref {
	r := &a.routine
	ref := r.liveBlock(s.neighbourAge)
	if b := a.heap.At(ref); ref == heap.None || b.Base != r.base || b.Addr > r.base+uint64(s.offset) {
		ref = a.layoutRange()
	}
	for ; ref != heap.None && a.heap.At(ref).End() <= r.base+uint64(s.offset); ref = a.heap.At(ref).Next {
		if b := a.heap.At(ref); b.State == heap.Used {
			s.neighbourAge = r.count - b.Stamp + 1
		}
	}
	return ref
}

// layoutRange returns the first block of the layout's addresses, which it reserves if need be.
func (a *allocator) layoutRange() heap.Ref {
	r := &a.routine
	if b := a.heap.At(r.first); r.base != 0 && b.Addr == r.base && (b.State == heap.Free || b.State == heap.Used) {
		return r.first
	}
	for r.first = range a.heap.Segments() {
		if a.heap.At(r.first).Addr == r.base {
			return r.first
		}
	}
	var err error
	if r.first, err = a.addRange(a.large, units.RoundUp(r.height, device.PageSize)); err != nil {
		r.slots = nil
		return heap.None
	}
	r.base = a.heap.At(r.first).Addr
	return r.first
}
