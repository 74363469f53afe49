// Package excess says why a pool held more than its program ever asked for.
package excess

import "github.com/allocsim/allocsim/replay"

// Reason is the main cause of a pool's excess.
type Reason string

// The reasons, in the order in which they are tested.
const (
	// Inherited: the pool had grown before the recording began.
	Inherited Reason = "inherited"
	// Preallocated: the pool took all its memory at once.
	Preallocated Reason = "preallocated"
	// Rounding: blocks were larger than their requests.
	Rounding Reason = "rounding"
	// PrivatePools and Streams: the free bytes were kept for other pools or other streams.
	PrivatePools Reason = "private_pools"
	Streams      Reason = "streams"
	// LargeSteps: the pool grew by far more than the request needed.
	LargeSteps Reason = "large_steps"
	// Outgrown: lines asked for more than they had before, which their cached blocks could not serve.
	Outgrown Reason = "outgrown"
	// Holes: the free bytes lay in pieces that later requests did not fit.
	Holes Reason = "holes"
)

// Watcher follows how a pool grows.
type Watcher struct {
	result *replay.Result
	// at is the step at which the pool is at its peak.
	at int64

	reserved, inherited, largestStep int64
	// outgrown is the growth for requests larger than any before from their stack, and overshoot what one step took beyond its request.
	outgrown, overshoot int64
	largestByStack      []int64

	rounding, inPrivatePools, onOtherStreams int64
	taken                                    bool
}

// NewWatcher prepares to watch a repeat of the replay that gave the result. The moment is one of peak reserved.
func NewWatcher(result *replay.Result, at replay.Moment) *Watcher {
	return &Watcher{result: result, at: at.Seq}
}

// Observe takes one step.
func (w *Watcher) Observe(s *replay.Step) {
	if w.taken {
		return
	}
	grown := s.Reserved - w.reserved
	if w.reserved = s.Reserved; s.Op == replay.Restored {
		w.inherited = s.Reserved
	} else if s.Op == replay.Allocated {
		w.allocated(s.Allocation, grown)
	}
	if s.Seq >= w.at {
		w.take(s)
	}
}

func (w *Watcher) allocated(a *replay.Allocation, grown int64) {
	if missing := int(a.Stack) + 1 - len(w.largestByStack); missing > 0 {
		w.largestByStack = append(w.largestByStack, make([]int64, missing)...)
	}
	before := w.largestByStack[a.Stack]
	w.largestByStack[a.Stack] = max(before, a.Request.Size)
	if grown > 0 && before > 0 && a.Request.Size > before && a.Request.Size < 2*before {
		w.outgrown += grown
	}
	w.largestStep, w.overshoot = max(w.largestStep, grown), max(w.overshoot, grown-a.Request.Size)
}

func (w *Watcher) take(s *replay.Step) {
	ledger, freeByStream := s.Ledger(), map[uint64]int64{}
	w.taken, w.rounding = true, ledger.Rounding+ledger.UnsplitTails
	for _, segment := range s.Segments() {
		for _, hole := range segment.Holes {
			if segment.Pool != 0 {
				w.inPrivatePools += hole.Size
			} else {
				freeByStream[segment.Stream] += hole.Size
			}
		}
	}
	var most int64
	for _, free := range freeByStream {
		w.onOtherStreams, most = w.onOtherStreams+free, max(most, free)
	}
	w.onOtherStreams -= most
}

// Reason returns the cause of at least half the excess, once the replay has ended.
func (w *Watcher) Reason() Reason {
	peak := w.result.PeakReserved.Reserved
	half := max(1, (peak-w.result.PeakRequested.Requested)/2)
	switch {
	case w.inherited > peak-half:
		return Inherited
	case w.largestStep == peak && w.overshoot >= half:
		return Preallocated
	case w.rounding >= half:
		return Rounding
	case w.inPrivatePools >= half:
		return PrivatePools
	case w.onOtherStreams >= half:
		return Streams
	case w.overshoot >= half:
		return LargeSteps
	case w.outgrown >= half:
		return Outgrown
	}
	return Holes
}
