package watch

import (
	"cmp"
	"maps"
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

// Segments follows the segments that a policy holds. If the policy does not tell their changes, it lists
// them after each one, as long as the budget lasts. After that it notices changes late, and is [Segments.Stale] meanwhile.
type Segments struct {
	// Report is called for each segment when it is gone, with the events during which it was held.
	Report func(segment policies.Segment, held Span)

	// told has the segments by address, until the policy does not tell a change and listing begins.
	told    map[uint64]heldSegment
	listing bool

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
	switch step.Op {
	case replay.Allocated:
		w.blocks++
	case replay.Freed:
		w.blocks--
	}
	if !w.listing {
		if changed, known := step.ChangedSegments(); known {
			w.apply(changed, step.Row)
			return
		}
		w.beginListing()
	}
	w.stale = w.stale || step.Reserved != w.reserved || step.Op == replay.Allocated && !w.holds(step.Allocation.Block)
	if w.spent -= budgetPerStep; w.stale && (exact || w.spent < startingBudget) && AtRest(step) {
		w.list(step)
	}
}

func (w *Segments) apply(changed []policies.Segment, row int64) {
	if w.told == nil {
		w.told = map[uint64]heldSegment{}
	}
	for _, segment := range changed {
		old, held := w.told[segment.Addr]
		if held && old.Extent == segment.Extent && old.Label == segment.Label {
			continue
		}
		if held && old.since < row {
			w.Report(old.Segment, Span{old.since, row})
		}
		if segment.Holes = nil; segment.Size > 0 {
			w.told[segment.Addr] = heldSegment{segment, row}
		} else {
			delete(w.told, segment.Addr)
		}
	}
}

func (w *Segments) beginListing() {
	w.held = slices.SortedFunc(maps.Values(w.told), func(a, b heldSegment) int { return cmp.Compare(a.Addr, b.Addr) })
	w.told, w.listing, w.stale = nil, true, true
}

// AtRest reports whether the policy may be asked for its segments. It may not while it
// waits for the GPU inside a request, which is when other events complete frees.
func AtRest(step *replay.Step) bool {
	return step.Op != replay.Freed || step.Event.Kind == trace.Free || step.Event.Kind == trace.FreeRequested
}

// Stale reports whether the segments have changed since they were last listed.
func (w *Segments) Stale() bool { return w.stale }

func (w *Segments) holds(block policies.Block) bool {
	i := sort.Search(len(w.held), func(i int) bool { return w.held[i].End() > block.Addr })
	return block.Size == 0 || i < len(w.held) && w.held[i].Addr <= block.Addr && block.Addr+uint64(block.Size) <= w.held[i].End()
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
func (w *Segments) Finish(end int64) {
	if !w.listing {
		w.beginListing()
	}
	w.close(w.held, end)
}

func (w *Segments) close(segments []heldSegment, row int64) {
	for _, s := range segments {
		w.Report(s.Segment, Span{s.since, row})
	}
}
