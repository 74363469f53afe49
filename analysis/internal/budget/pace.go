package budget

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

const (
	// DefaultFastSlowdown is the slowdown that still counts as fast.
	DefaultFastSlowdown = 0.01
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
	// Duration is the time that the rest of the run takes at the pace of a steady step.
	Duration time.Duration
	// Steps counts the whole steps from there on. StepTime is the steady time of one, or 0 if that is unknown.
	Steps    int
	StepTime time.Duration
	// Assumed says that the trace has no times, so that Duration comes from the number of requests.
	Assumed bool
	// ByFlushes says that no time is trusted: a run is fast if it gives no memory back from From on.
	ByFlushes bool

	// stepsInAll is Steps, and the requests after the last step as a share of one.
	stepsInAll float64
}

// WithStepTime returns the pace of a run whose steady step takes so long. The run must have Steps.
func (p Pace) WithStepTime(step time.Duration) Pace {
	p.StepTime, p.Duration = step, time.Duration(min(p.stepsInAll*float64(step), math.MaxInt64/2))
	p.Assumed, p.ByFlushes = false, false
	return p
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

// paceTimer is given a run's requests and steps in order.
type paceTimer struct {
	whole, steady stretch
	// steps are those after the first, each from the end of the one before it, and current is the one under way.
	steps   []stretch
	current stretch
}

func (t *paceTimer) add(row int64, event *trace.Event) {
	t.whole.add(event)
	if t.current.add(event); event.Kind == trace.Step {
		if t.steady.from == 0 {
			t.steady.from = row + 1
		} else {
			t.steps = append(t.steps, t.current)
		}
		t.current = stretch{}
		t.current.add(event)
	}
	if t.steady.from > 0 {
		t.steady.add(event)
	}
}

func (t *paceTimer) pace() Pace {
	if t.steady.requests == 0 {
		return t.whole.pace()
	}
	pace, inSteps := t.steady.pace(), t.steady.requests-t.current.requests
	if inSteps == 0 {
		return pace
	}
	pace.Steps = len(t.steps)
	pace.stepsInAll = float64(pace.Steps) * float64(t.steady.requests) / float64(inSteps)
	if perRequest := steadyRequestTime(t.steps); !pace.Assumed && perRequest > float64(fastestRequestTime) {
		return pace.WithStepTime(time.Duration(perRequest * float64(inSteps) / float64(pace.Steps)))
	}
	return pace
}

// steadyRequestTime is the lower quartile, in nanoseconds a request, because loading and planning kernels only ever lengthen
// a step. The quartile goes by requests, so that the short step of a second optimizer weighs little.
func steadyRequestTime(steps []stretch) float64 {
	// The second step can seem short, since the host waited for the GPU in the first and now runs ahead of it.
	steps = slices.DeleteFunc(slices.Clone(steps), func(s stretch) bool { return s.requests == 0 })
	steps = steps[min(1, len(steps)-1):]
	perRequest := func(s stretch) float64 { return float64(s.last-s.first) / float64(s.requests) }
	slices.SortFunc(steps, func(a, b stretch) int { return cmp.Compare(perRequest(a), perRequest(b)) })
	var all, faster int64
	for _, step := range steps {
		all += step.requests
	}
	return perRequest(steps[slices.IndexFunc(steps, func(s stretch) bool {
		faster += s.requests
		return 4*faster > all
	})])
}
