package fit

import (
	"context"
	"time"

	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

const (
	// DefaultBudget is the slowdown that still counts as fast.
	DefaultBudget = 0.01
	// AssumedRequestTime stands in for the times that a trace lacks. It is about the pace of GPT-2 training on an H100.
	AssumedRequestTime = 30 * time.Microsecond
	// No program makes requests faster than this, so such times are counters and not a clock's.
	fastestRequestTime = 50 * time.Nanosecond
)

// Pace is the part of a run that a slowdown is measured against.
type Pace struct {
	// From is the first event after the first step. It is 0 for a trace that marks no
	// step, or has no request after the first: the whole run then counts.
	From int64
	// Duration is the time from there to the last request or step.
	Duration time.Duration
	// Assumed says that the trace has no times, so that Duration comes from the number of requests.
	Assumed bool
}

// Slowdown returns the estimated time that a replay lost to giving memory back, taking it
// again and waiting for the GPU, as a share of the run's time.
func (p Pace) Slowdown(result *replay.Result) float64 {
	return float64(result.Time.Churn) / float64(max(p.Duration, AssumedRequestTime))
}

// stretch sums up the requests and steps from some event on.
type stretch struct {
	from, requests int64
	first, last    int64
	timed          bool
}

func (s *stretch) add(event *trace.Event) {
	if event.Kind != trace.Step {
		s.requests++
	}
	if !event.Has(trace.FieldTime) {
		return
	}
	if !s.timed {
		s.first, s.last, s.timed = event.Time, event.Time, true
	}
	s.last = max(s.last, event.Time)
}

func (s *stretch) pace() Pace {
	recorded, requests := time.Duration(s.last-s.first), time.Duration(s.requests)
	if recorded <= requests*fastestRequestTime {
		return Pace{From: s.from, Duration: requests * AssumedRequestTime, Assumed: true}
	}
	return Pace{From: s.from, Duration: recorded}
}

// paceOf reads the events before to, or all of them if to is 0.
func paceOf(ctx context.Context, input *replay.Input, to int64) (Pace, error) {
	var whole, steady stretch
	err := input.Trace.Scan(ctx, trace.FieldTime, func(first int64, events []trace.Event) error {
		for i := range events {
			row, event := first+int64(i), &events[i]
			counts := event.Kind == trace.Alloc || event.Kind == trace.OOM || event.Kind == trace.Step
			if !counts || to > 0 && row >= to || !input.Track.Includes(event) {
				continue
			}
			if whole.add(event); event.Kind == trace.Step && steady.from == 0 {
				steady.from = row + 1
			}
			if steady.from > 0 {
				steady.add(event)
			}
		}
		return nil
	})
	if steady.requests > 0 {
		return steady.pace(), err
	}
	return whole.pace(), err
}
