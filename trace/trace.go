// Package trace holds what a program asked of its GPU allocator: the events, and
// the Arrow file that stores them (docs/trace-format.md).
//
// A [Builder] makes a trace, [Write] stores one and [Open] reads it back. All
// three work in memory that follows the live allocations and the distinct
// stacks, not the number of events. Package formats opens other kinds of file.
package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/allocsim/allocsim/internal/headroom"
	"github.com/allocsim/allocsim/internal/progress"
)

// Trace is a sequence of events that can be scanned any number of times, by
// several goroutines at once. Events are numbered by row, from 0.
type Trace struct {
	// Name is what messages call the trace: the path it was opened by.
	Name string
	// Hash is the SHA-256, in hexadecimal, of the file it was opened from.
	Hash string
	Meta Meta
	*Symbols

	summary summary
	rows    rowStore
	// tooLarge says that Load found no room.
	tooLarge bool
}

// rowStore is where the events are kept: a spool, an Arrow file or memory.
type rowStore interface {
	// scan visits the rows from some row at or before from.
	scan(from int64, fields Fields, visit visitor) error
	close() error
}

type visitor = func(first int64, events []Event) error

// scanChunk is few enough events to stay in the processor's cache.
const scanChunk = 512

// Len returns the number of rows.
func (t *Trace) Len() int64 { return t.summary.Rows.total() }

// Count returns the number of rows of a kind.
func (t *Trace) Count(kind Kind) int64 { return t.summary.Rows[kind] }

// Tracks lists what was recorded, by device, level and memory.
func (t *Trace) Tracks() []Track { return append([]Track{}, t.summary.Tracks...) }

// Scan passes all events in order to visit, some at a time, with the row of the
// first. The slice is only valid during the call and must not be changed.
// Optional fields outside the given set may be left out, which is much faster.
func (t *Trace) Scan(ctx context.Context, fields Fields, visit func(first int64, events []Event) error) error {
	task := progress.Start(ctx, "going through the trace", t.Len())
	defer task.Finish()
	return t.rows.scan(0, fields, func(first int64, events []Event) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		task.Add(int64(len(events)))
		return visit(first, events)
	})
}

// Each is Scan for the events that a track includes, one at a time.
func (t *Trace) Each(ctx context.Context, track Track, fields Fields, visit func(row int64, e *Event)) error {
	return t.Scan(ctx, fields, func(first int64, events []Event) error {
		for i := range events {
			if track.Includes(&events[i]) {
				visit(first+int64(i), &events[i])
			}
		}
		return nil
	})
}

// Event returns one row, with all its fields.
func (t *Trace) Event(row int64) (Event, error) {
	if row < 0 || row >= t.Len() {
		return Event{}, fmt.Errorf("%s has no event %d: they run from 0 to %d", t.Name, row, t.Len()-1)
	}
	var event Event
	found := errors.New("found")
	err := t.rows.scan(row, AllFields, func(first int64, events []Event) error {
		if row >= first+int64(len(events)) {
			return nil
		}
		event = events[row-first]
		return found
	})
	if errors.Is(err, found) {
		err = nil
	}
	return event, err
}

// Load decodes the events once and keeps them, at about 100 bytes each, for a
// caller that will scan many times. Without the memory to spare, the trace stays where it is.
// Only the first call decides, and no scan may be under way during it.
func (t *Trace) Load(ctx context.Context) error {
	if _, loaded := t.rows.(loadedRows); loaded || t.tooLarge {
		return nil
	}
	if t.tooLarge = !headroom.Spares(t.Len() * int64(unsafe.Sizeof(Event{}))); t.tooLarge {
		return nil
	}
	all := make(loadedRows, 0, t.Len())
	err := t.Scan(ctx, AllFields, func(_ int64, events []Event) error {
		all = append(all, events...)
		return nil
	})
	if err != nil {
		return err
	}
	err = t.rows.close()
	t.rows = all
	return err
}

// Close releases the file or the temporary storage behind the trace.
func (t *Trace) Close() error { return t.rows.close() }

type loadedRows []Event

func (rows loadedRows) scan(from int64, _ Fields, visit visitor) error {
	for chunk := range slices.Chunk(rows[from:], 16*scanChunk) {
		if err := visit(from, chunk); err != nil {
			return err
		}
		from += int64(len(chunk))
	}
	return nil
}

func (loadedRows) close() error { return nil }
