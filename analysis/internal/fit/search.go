package fit

import (
	"context"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Step is the distance between the limits that are searched.
const Step = device.PageSize

const (
	// firstStrideShare makes the first stride above the bound a 64th of it.
	firstStrideShare = 64
	// A search looks beneath its first answer at up to maxLooks limits, and at
	// fewer where those would replay more than lookEvents events.
	maxLooks   = 64
	lookEvents = 8_000_000
)

// Fit is a limit under which a policy ran a workload without an OOM. The zero
// value says that there is none.
type Fit struct {
	Limit int64
	// Result is the replay that confirmed it, from the first event on.
	Result *replay.Result
}

// Found reports whether there is such a limit.
func (f Fit) Found() bool { return f.Limit > 0 }

// Waits reports whether the workload fits only because the policy waited for the
// GPU, and so completed frees sooner than the recording did.
func (w *Workload) Waits(f Fit) bool {
	return f.Found() && f.Limit < w.RunBound && f.Result.PeakRequested.Requested < w.RunBound
}

// OnRecordedHeap reports whether a replay began with the heap that a recording in mid-run had.
func (w *Workload) OnRecordedHeap(result *replay.Result) bool {
	return w.Input.Track.Count(trace.StartSegment, trace.StartMapping) > 0 &&
		(result.AddressSource == replay.FromRecording || result.AddressSource == replay.FromRecordingThenModel)
}

// Try replays under one limit, as far as the first OOM.
func (w *Workload) Try(ctx context.Context, policy policies.Spec, limit int64) (Fit, error) {
	options := w.Under(policy, limit)
	options.From, options.StopAtOOM = 0, true
	result, err := w.Run(ctx, options)
	if err != nil || result.OOMs > 0 {
		return Fit{}, err
	}
	// A heap taken up from the recording can be far over the limit, and never ask for more.
	if w.OnRecordedHeap(result) && result.PeakReserved.Reserved > limit {
		return Fit{}, nil
	}
	return Fit{limit, result}, nil
}

// Smallest returns the lowest limit found to fit; one Step less fails, or is below the
// bytes in use. It is no proven minimum: a policy may fit a limit and fail under a higher one.
func (w *Workload) Smallest(ctx context.Context, policy policies.Spec) (Fit, error) {
	first, err := w.bracket(ctx, policy)
	if err != nil {
		return Fit{}, err
	}
	return w.lookBeneath(ctx, policy, first)
}

// bracket strides up from the bound until a limit
// fits, and bisects. Going up is the cheap way, since a failure ends its replay early.
func (w *Workload) bracket(ctx context.Context, policy policies.Spec) (Fit, error) {
	failed := w.tooSmall()
	for stride := units.RoundUp(failed/firstStrideShare+1, Step); failed < trace.MaxSize && !w.impossible; stride *= 2 {
		limit := min(failed+stride, trace.MaxSize)
		found, err := w.Try(ctx, policy, limit)
		if err != nil {
			return Fit{}, err
		}
		if found.Found() {
			return w.bisect(ctx, policy, failed, found)
		}
		failed = limit
	}
	return Fit{}, nil
}

// tooSmall returns the highest step below the bytes in use, which no waiting can free.
func (w *Workload) tooSmall() int64 { return max(0, w.peakInUse-1) / Step * Step }

func (w *Workload) bisect(ctx context.Context, policy policies.Spec, failed int64, best Fit) (Fit, error) {
	for best.Limit-failed > Step {
		middle := failed + (best.Limit-failed)/Step/2*Step
		found, err := w.Try(ctx, policy, middle)
		switch {
		case err != nil:
			return Fit{}, err
		case found.Found():
			best = found
		default:
			failed = middle
		}
	}
	return best, nil
}

// lookBeneath tries limits below the first answer, which bisection takes to fail,
// and bisects again from the lowest that fits.
func (w *Workload) lookBeneath(ctx context.Context, policy policies.Spec, first Fit) (Fit, error) {
	if !first.Found() {
		return first, nil
	}
	failed := w.tooSmall()
	limits := spreadBetween(failed, first.Limit-Step, min(maxLooks, lookEvents/max(1, w.Input.Trace.Len())))
	tried, err := parallel.Map(ctx, limits, func(ctx context.Context, limit int64) (Fit, error) { return w.Try(ctx, policy, limit) })
	if err != nil {
		return Fit{}, err
	}
	for i, found := range tried {
		if found.Found() {
			return w.bisect(ctx, policy, failed, found)
		}
		failed = limits[i]
	}
	return first, nil
}

// spreadBetween returns up to count steps strictly between low and high, rising.
// They lie closer together near high, where a fit is likelier.
func spreadBetween(low, high, count int64) []int64 {
	between := (high-low)/Step - 1
	count = max(0, min(count, between))
	limits := make([]int64, count)
	for i := int64(1); i <= count; i++ {
		limits[count-i] = high - Step*(i+(between-count)*i*i/(count*(count+1)))
	}
	return limits
}
