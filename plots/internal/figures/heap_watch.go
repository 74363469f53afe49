package figures

import (
	"maps"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// tenure is a run of addresses over the events of a window.
type tenure struct {
	policies.Extent
	window
}

type tenureKind int

const (
	heldSegment tenureKind = iota
	usedBlock
	awaitedBlock
)

// heapWatch follows a replay and reports each segment and block when its time is over.
type heapWatch struct {
	window
	report func(tenureKind, tenure)

	// blocks has the live ones, by their allocation's Index.
	blocks []openBlock
	// segments are those last seen, by rising address, and since has the event of each one's coming.
	segments []policies.Segment
	since    map[policies.Extent]int64
	reserved int64
	stale    bool
	// walks counts the looks at the policy's segments, and nextWalk is the earliest event for another.
	walks, nextWalk int64
}

type openBlock struct {
	policies.Extent
	kind  tenureKind
	since int64
}

func (w *heapWatch) observe(step *replay.Step) error {
	switch a := step.Allocation; step.Op {
	case replay.Allocated:
		for len(w.blocks) <= a.Index {
			w.blocks = append(w.blocks, openBlock{})
		}
		block := policies.Extent{Addr: a.Block.Addr, Size: a.Block.Size}
		w.blocks[a.Index] = openBlock{block, usedBlock, a.Row}
		w.stale = w.stale || block.Size > 0 && !w.holds(block)
	case replay.FreeAsked:
		w.close(w.blocks[a.Index], step.Row)
		w.blocks[a.Index].kind, w.blocks[a.Index].since = awaitedBlock, step.Row
	case replay.Freed:
		// PyTorch records every free as two events; that is no wait.
		if block := &w.blocks[a.Index]; block.kind == awaitedBlock && step.Row <= block.since+1 {
			block.Size = 0
		}
		w.close(w.blocks[a.Index], step.Row)
		w.blocks[a.Index].Size = 0
		if kind := step.Event.Kind; kind != trace.Free && kind != trace.FreeRequested {
			return nil // the policy is in the middle of a call
		}
	}
	if w.stale = w.stale || step.Reserved != w.reserved; w.stale && step.Row >= w.nextWalk {
		w.walk(step)
	}
	return nil
}

func (w *heapWatch) holds(block policies.Extent) bool {
	i := sort.Search(len(w.segments), func(i int) bool { return w.segments[i].End() > block.Addr })
	return i < len(w.segments) && w.segments[i].Addr <= block.Addr && block.End() <= w.segments[i].End()
}

// walk compares the policy's segments with those last seen. That takes time in
// proportion to the heap, so after many walks it is done about once a column.
func (w *heapWatch) walk(step *replay.Step) {
	const promptWalks, laterWalks = 2000, 1000
	w.segments, w.reserved, w.stale = step.Segments(), step.Reserved, false
	held := make(map[policies.Extent]int64, len(w.segments))
	for _, segment := range w.segments {
		since, known := w.since[segment.Extent]
		if held[segment.Extent] = since; !known {
			held[segment.Extent] = step.Row
		}
		delete(w.since, segment.Extent)
	}
	w.closeSegments(step.Row)
	w.since = held
	if w.walks++; w.walks < promptWalks {
		return
	}
	if step.Row < w.from {
		w.nextWalk, w.walks = min(step.Row+w.from/laterWalks, w.from), promptWalks
	} else {
		w.nextWalk = step.Row + (w.to-w.from)/laterWalks
	}
}

func (w *heapWatch) closeSegments(row int64) {
	for _, extent := range slices.SortedFunc(maps.Keys(w.since), compareExtents) {
		w.close(openBlock{extent, heldSegment, w.since[extent]}, row)
	}
}

func (w *heapWatch) close(block openBlock, row int64) {
	if block.Size > 0 && (row > w.from || block.since >= w.from) {
		w.report(block.kind, tenure{block.Extent, window{max(block.since, w.from), row}})
	}
}

func (w *heapWatch) finish() {
	w.closeSegments(w.to)
	for _, block := range w.blocks {
		w.close(block, w.to)
	}
}
