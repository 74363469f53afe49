package budget

import (
	"context"
	"math"
	"time"

	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Run is one pool's requests under its budget. Several goroutines may use it at once.
type Run struct {
	Input *replay.Input
	// Options hold a replay to the Budget.
	Options replay.Options
	Budget  Budget
	Demand
	Pace Pace
	// FastSlowdown is the slowdown that still counts as fast.
	FastSlowdown float64

	// inUse is the peak of the bytes in use, which no waiting can lower.
	inUse int64
	// largestRequest counts failed requests and the blocks of a starting heap too.
	largestRequest int64
	// otherDevice says that the run is not its trace's default device.
	otherDevice bool
}

// Demand is what a program asks for when nothing fails, whatever its allocator.
type Demand struct {
	// Requested is the peak of requested bytes between Options.From and Options.To, and RequestedAt its event.
	Requested, RequestedAt int64
	// RequestedFromStart is that peak from the first event on. A limit has to hold there too.
	RequestedFromStart int64
	// Floor is the least that any allocator needs. It leaves out the frees that a stream holds up, since an allocator can wait for those.
	Floor int64
	// WaitingHelps says that such waiting would lower a peak.
	WaitingHelps bool
	// EndsAtFailure says that the recording stops at a failure, so that it does not show all that the program would have asked for.
	EndsAtFailure bool
	// HeldAtFailure is the bytes that were requested at the recording's last failure, without the request that failed.
	HeldAtFailure int64
}

// NewRun finds the budget and the demand of an input.
func NewRun(ctx context.Context, in *replay.Input, options replay.Options) (r *Run, err error) {
	r = &Run{Input: in, FastSlowdown: DefaultFastSlowdown}
	if r.Budget, r.Options, err = Of(ctx, in, options); err != nil {
		return nil, err
	}
	return r, r.measure(ctx)
}

// measure finds the pace and the demand.
func (r *Run) measure(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	r.Options.ChurnFrom = r.Pace.From
	options := Unbounded(r.Under(ideal, 0))
	window, whole, err := r.Replay(ctx, options)
	if err != nil {
		return err
	}
	r.inUse = whole.PeakInUse.InUse
	r.Requested, r.RequestedAt, r.RequestedFromStart = window.PeakRequested.Requested, window.PeakRequested.Row, whole.PeakRequested.Requested
	r.Floor, r.WaitingHelps = r.inUse, r.inUse < r.RequestedFromStart || window.PeakInUse.InUse < r.Requested
	if options.Frees != (changes.Frees{}) { // waiting for the GPU does not hurry a queue or a collector
		r.Floor = r.RequestedFromStart
	}
	r.Floor = max(r.Floor, r.largestRequest) // even the ideal policy refuses an absurd request
	return nil
}

// survey finds the pace, the largest request and how the run ends, in the events before Options.To.
func (r *Run) survey(ctx context.Context) error {
	var timer paceTimer
	var held int64
	sinceFailure := changes.Unwinding
	err := r.Input.Trace.Scan(ctx, trace.FieldTime|trace.FieldSize, func(first int64, events []trace.Event) error {
		for i := range events {
			row, event := first+int64(i), &events[i]
			if r.Options.To > 0 && row >= r.Options.To || !r.Input.Track.Includes(event) {
				continue
			}
			switch event.Kind {
			case trace.Alloc, trace.OOM:
				if sinceFailure++; event.Kind == trace.OOM {
					sinceFailure, r.HeldAtFailure = 0, held
				} else {
					held += event.Size
				}
				r.largestRequest = max(r.largestRequest, event.Size)
				timer.add(row, event)
			case trace.StartBlock:
				r.largestRequest, held = max(r.largestRequest, event.Size), held+event.Size
			case trace.Free:
				held -= event.Size
			case trace.Step:
				timer.add(row, event)
			}
		}
		return nil
	})
	r.Pace, r.EndsAtFailure = timer.pace(), sinceFailure < changes.Unwinding
	r.Pace.ByFlushes = r.Input.Trace.Meta.Emulated != ""
	return err
}

// LargestRequest counts failed requests and the blocks of a starting heap too.
func (r *Run) LargestRequest() int64 { return r.largestRequest }

// Under returns the options for a policy and a limit. The zero Spec and a limit of 0 keep the run's own.
func (r *Run) Under(policy policies.Spec, limit int64) replay.Options {
	options := r.Options
	if policy.Definition != nil {
		options.Policy = policy
	}
	if limit != 0 {
		options.Limit, options.MemoryFraction = limit, 0
	}
	return options
}

// Replay returns the figures of the options' window, and those from the first event on. Only the latter tell whether the run fits.
func (r *Run) Replay(ctx context.Context, options replay.Options) (window, whole *replay.Result, err error) {
	if window, err = Replay(ctx, r.Input, options); err != nil || options.From == 0 {
		return window, window, err
	}
	options.From = 0
	whole, err = Replay(ctx, r.Input, options)
	return window, whole, err
}

// IsFast reports whether a replay lost no more time than FastSlowdown, or where the pace is ByFlushes, made no flush.
func (r *Run) IsFast(result *replay.Result) bool {
	if r.Pace.ByFlushes {
		return result.Time.Releases == 0
	}
	return result.Time.Churn <= r.allowedChurn()
}

func (r *Run) allowedChurn() time.Duration {
	return time.Duration(min(r.FastSlowdown*float64(r.Pace.Duration), math.MaxInt64/2))
}

// Waits reports whether the run fits a limit only because the policy waited for the GPU, and so completed frees sooner than the recording did.
func (r *Run) Waits(t Threshold) bool {
	return t.Found() && t.Limit < r.RequestedFromStart && t.Result.PeakRequested.Requested < r.RequestedFromStart
}

// HasRequests is false for a snapshot of the heap alone, whose blocks come in no meaningful order.
func (r *Run) HasRequests() bool { return r.Input.Track.Count(trace.Alloc, trace.OOM) > 0 }

// loadedEvents bounds the events kept in memory, at about 100 bytes each.
const loadedEvents = 11_000_000

// Load decodes once those traces that fit in memory together, so that their many
// replays need not. The others are read anew each time. No replay may be under way.
func Load(ctx context.Context, inputs ...*replay.Input) error {
	room := int64(loadedEvents)
	for _, input := range inputs {
		if input.Trace.Len() > room {
			continue
		}
		room -= input.Trace.Len()
		if err := input.Trace.Load(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ideal grants every request and holds nothing, so that only the trace's own totals count.
var ideal = policies.Spec{Definition: &policies.Definition{
	Name: "ideal", OwnLimit: true, Unchecked: true,
	New: func(policies.Env) (policies.Policy, error) { return idealPolicy{}, nil },
}}

type idealPolicy struct{}

func (idealPolicy) Alloc(request policies.Request) (policies.Block, error) {
	return policies.Block{Size: request.Size}, nil
}
func (idealPolicy) Free(policies.Block) error    { return nil }
func (idealPolicy) ReleaseCache() error          { return nil }
func (idealPolicy) Segments() []policies.Segment { return nil }
