package watch

import (
	"slices"
	"sort"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Listing a policy's segments takes time in proportion to its heap. To keep the whole
// replay linear, listings draw on a budget that is counted in segments and blocks.
const (
	startingBudget = 500_000
	budgetPerStep  = 4
)

// Segments follows the segments that a policy holds. It lists them after each change, as
// long as the budget lasts. After that it notices changes late, and is [Segments.Stale] meanwhile.
type Segments struct {
	// Report is called for each segment when it is gone, with the events during which it was held.
	Report func(segment policies.Segment, held Span)

	// held is by rising address. The next listing reuses the array of spare.
	held, spare []heldSegment
	reserved    int64
	blocks      int64
	stale       bool
	spent       int64
}

type heldSegment struct {
	policies.Segment
	since int64
}

// Observe takes each step of the replay. With exact set, it ignores the budget.
func (w *Segments) Observe(step *replay.Step, exact bool) {
	w.stale = w.stale || step.Reserved != w.reserved
	switch step.Op {
	case replay.Allocated:
		block := step.Allocation.Block
		w.blocks++
		w.stale = w.stale || block.Size > 0 && !w.holds(policies.Extent{Addr: block.Addr, Size: block.Size})
	case replay.Freed:
		w.blocks--
	}
	if w.spent -= budgetPerStep; w.stale && (exact || w.spent < startingBudget) && AtRest(step) {
		w.list(step)
	}
}

// AtRest reports whether the policy may be asked for its segments. It may not while it
// waits for the GPU inside a request, which is when other events complete frees.
func AtRest(step *replay.Step) bool {
	return step.Op != replay.Freed || step.Event.Kind == trace.Free || step.Event.Kind == trace.FreeRequested
}

// Stale reports whether the segments have changed since they were last listed.
func (w *Segments) Stale() bool { return w.stale }

func (w *Segments) holds(block policies.Extent) bool {
	i := sort.Search(len(w.held), func(i int) bool { return w.held[i].End() > block.Addr })
	return i < len(w.held) && w.held[i].Addr <= block.Addr && block.End() <= w.held[i].End()
}

func (w *Segments) list(step *replay.Step) {
	before, segments := w.held, step.Segments()
	w.held, w.spare = slices.Grow(w.spare[:0], len(segments))[:len(segments)], before
	w.reserved, w.stale = step.Reserved, false
	w.spent = min(max(w.spent, 0), startingBudget) + int64(len(segments)) + w.blocks
	for i := range segments {
		segment := &w.held[i]
		segment.Segment, segment.since = segments[i], step.Row
		segment.Holes = nil
		for ; len(before) > 0 && before[0].Addr <= segment.Addr; before = before[1:] {
			if old := &before[0]; old.Extent == segment.Extent {
				segment.since = old.since
			} else {
				w.Report(old.Segment, Span{old.since, step.Row})
			}
		}
	}
	w.close(before, step.Row)
}

// Finish reports the segments that are still held when the replay ends before a row.
func (w *Segments) Finish(end int64) { w.close(w.held, end) }

func (w *Segments) close(segments []heldSegment, row int64) {
	for _, s := range segments {
		w.Report(s.Segment, Span{s.since, row})
	}
}
