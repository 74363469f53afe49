package diff

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/internal/idmap"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// none is the row of a free that never came, and the partner of an unpaired allocation.
const none = -1

// span is when a free was asked for and when it completed. A time is the number
// of allocations made by then, so what never happens has the time of the run's end.
type span struct{ ask, done int32 }

// allocation is kept small: there is one for each of a trace's.
type allocation struct {
	size int64
	span
	row, askRow, doneRow int32
	stack, askStack      trace.StackID
}

// run is the allocations of one trace, in order.
type run struct {
	input       *replay.Input
	allocations []allocation
	sites       *sites.Table
	lastStack   trace.StackID
}

func (r *run) end() int32 { return int32(len(r.allocations)) }

func load(ctx context.Context, input *replay.Input) (*run, error) {
	t, track := input.Trace, &input.Track
	if t.Len() > math.MaxInt32/2 {
		return nil, fmt.Errorf("%s has %d events, and a diff takes at most %d", t.Name, t.Len(), math.MaxInt32/2)
	}
	r := &run{input: input, sites: sites.NewTable(t.Symbols)}
	r.allocations = make([]allocation, 0, min(t.Len(), track.Count(trace.Alloc, trace.StartBlock)))
	var live idmap.Map[int32]
	err := t.Scan(ctx, trace.FieldID|trace.FieldSize|trace.FieldStack, func(first int64, events []trace.Event) error {
		for i := range events {
			if e := &events[i]; track.Includes(e) {
				r.add(int32(first)+int32(i), e, &live)
			}
		}
		return nil
	})
	for _, index := range live.All() {
		a := &r.allocations[*index]
		if a.done = r.end(); a.askRow == none {
			a.ask = r.end()
		}
	}
	return r, err
}

func (r *run) add(row int32, e *trace.Event, live *idmap.Map[int32]) {
	switch e.Kind {
	case trace.Alloc, trace.StartBlock:
		live.Put(e.ID, r.end())
		r.allocations = append(r.allocations, allocation{size: e.Size, row: row, askRow: none, doneRow: none, stack: e.Stack})
		r.lastStack = max(r.lastStack, e.Stack)
	case trace.FreeRequested, trace.Free:
		index := live.Get(e.ID)
		if index == nil {
			return
		}
		a := &r.allocations[*index]
		if a.askRow == none {
			a.ask, a.askRow, a.askStack = r.end(), row, e.Stack
		}
		if e.Kind == trace.Free {
			a.done, a.doneRow = r.end(), row
			live.Take(e.ID)
		}
	}
}

// rowAt returns the row of the allocation made at a time, or the trace's last.
func (r *run) rowAt(time int32) int64 {
	if time < r.end() {
		return int64(r.allocations[time].row)
	}
	return max(0, r.input.Trace.Len()-1)
}

// origin groups allocations: by their line, or by the magnitude of their size if they have none.
type origin struct {
	site      sites.ID
	magnitude int32
}

func (r *run) originOf(a *allocation) origin {
	if site := r.sites.ID(a.stack); site != 0 {
		return origin{site: site}
	}
	return origin{magnitude: int32(bits.Len64(uint64(a.size)))}
}

// compareRuns orders runs by their content alone. The run with fewer requests comes
// first: substitution then adds requests in its last step, and no free is put off
// past requests that the other run never made.
func compareRuns(a, b *run) int {
	if order := cmp.Or(cmp.Compare(a.end(), b.end()), cmp.Compare(a.input.Track.PeakRequestedBytes, b.input.Track.PeakRequestedBytes)); order != 0 {
		return order
	}
	return slices.CompareFunc(a.allocations, b.allocations, func(a, b allocation) int {
		return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.ask, b.ask), cmp.Compare(a.done, b.done))
	})
}
