package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

// StepRows returns the rows of a training step, counted from 1: from the one
// after the last step's marker to its own, as Options.From and Options.To.
func (in *Input) StepRows(ctx context.Context, step int64) (from, to int64, err error) {
	var seen int64
	err = in.scan(ctx, 0, func(row int64, event *trace.Event) error {
		if event.Kind != trace.Step {
			return nil
		}
		if seen, from, to = seen+1, to, row+1; seen == step {
			return ErrStop
		}
		return nil
	})
	if err == nil && (seen != step || step < 1) {
		err = fmt.Errorf("%s has no step %d: it marks %s, counted from 1", in.Trace.Name, step, units.Plural(seen, "step"))
	}
	return from, to, err
}

// Elapsed returns the time from the track's first timed event to a row, or 0 if
// the trace does not say.
func (in *Input) Elapsed(ctx context.Context, row int64) (elapsed time.Duration, err error) {
	if in.Track.AllocFields&trace.FieldTime == 0 {
		return 0, nil
	}
	event, err := in.Trace.Event(row)
	if err != nil || !event.Has(trace.FieldTime) {
		return 0, err
	}
	err = in.scan(ctx, trace.FieldTime, func(_ int64, first *trace.Event) error {
		if !first.Has(trace.FieldTime) {
			return nil
		}
		elapsed = time.Duration(event.Time - first.Time)
		return ErrStop
	})
	return elapsed, err
}
