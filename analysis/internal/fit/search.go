package fit

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Step is the distance between the limits that are searched.
const Step = device.PageSize

const (
	// firstStrideShare makes the first stride above the bound a 64th of it.
	firstStrideShare = 64
	// A search looks beneath its first answer at up to maxLooks limits, or maxFastLooks for the
	// fast limit, and at fewer where those would replay more than lookEvents events.
	maxLooks     = 64
	maxFastLooks = 8
	lookEvents   = 8_000_000
	// A heap of at least fineParts times its largest request gets only fineLooks.
	fineParts, fineLooks = 512, 8
	// On a trace too long for all the looks, the search for the fast limit also stops after maxMisses different failures in a row.
	maxMisses = 3
	// A policy that holds less than a roomyShare-th of its limit is not slowed by that limit.
	roomyShare = 4
)

// Smallest returns the lowest limit found to fit; one Step less fails, or is below the
// bytes in use. It is no proven minimum: a policy may fit a limit and fail under a higher one.
func (s *Search) Smallest(ctx context.Context) (Fit, error) {
	return s.lowest(ctx, Fitting, s.w.tooSmall(), s.w.looks())
}

// looks returns how many limits to try beneath the first that fits. A lower limit fits by luck in where a few
// blocks land, so it gains little if every block is a tiny part of the heap. Even small blocks take whole pages.
func (w *Workload) looks() int64 {
	if w.peakInUse/max(w.largestRequest, device.PageSize) >= fineParts {
		return fineLooks
	}
	return maxLooks
}

// Fast returns the lowest limit found to be fast, given the smallest that fits.
func (s *Search) Fast(ctx context.Context, smallest Fit) (Fit, error) {
	if !smallest.Found() || s.w.IsFast(smallest.Result) {
		return smallest, nil
	}
	return s.lowest(ctx, Fast, smallest.Limit, maxFastLooks)
}

// RoughlyFast returns a fast limit after far fewer replays than Smallest and Fast take together.
// It does not look beneath its first answer, so it may be higher than theirs.
func (s *Search) RoughlyFast(ctx context.Context) (Fit, error) {
	return s.lowest(ctx, Fast, s.w.tooSmall(), 0)
}

// lowest searches the limits above one that is known to miss the goal.
func (s *Search) lowest(ctx context.Context, goal Goal, failed, looks int64) (Fit, error) {
	first, err := s.bracket(ctx, goal, failed)
	if err != nil || !first.Found() {
		return Fit{}, err
	}
	// Bisection takes every limit below a failure to fail too, which is not always so.
	limits := spreadBetween(failed, first.Limit-Step, min(looks, lookEvents/max(1, s.w.Input.Trace.Len())))
	look := s.firstOf
	if goal == Fast && s.w.Input.Trace.Len() > lookEvents/maxLooks {
		look = s.downFromTheTop
	}
	lower, err := look(ctx, goal, limits)
	if err != nil || !lower.Found() {
		return first, err
	}
	if at := slices.Index(limits, lower.Limit); at > 0 {
		failed = limits[at-1]
	}
	return s.bisect(ctx, goal, failed, lower)
}

// bracket strides up until a limit reaches the goal, and bisects. Going up is the
// cheap direction, since a failure ends its replay early.
func (s *Search) bracket(ctx context.Context, goal Goal, failed int64) (Fit, error) {
	for stride := units.RoundUp(failed/firstStrideShare+1, Step); failed < trace.MaxSize && !s.w.impossible; stride *= 2 {
		limit := min(failed+stride, trace.MaxSize)
		result, err := s.probe(ctx, goal, limit)
		if err != nil {
			return Fit{}, err
		}
		if found := s.judge(goal, limit, result); found.Found() {
			return s.bisect(ctx, goal, failed, found)
		}
		if s.slowWithRoomToSpare(goal, limit, result) {
			break
		}
		failed = limit
	}
	return Fit{}, nil
}

// slowWithRoomToSpare reports whether a replay was slow for a reason that no higher limit removes.
func (s *Search) slowWithRoomToSpare(goal Goal, limit int64, result *replay.Result) bool {
	return goal == Fast && result.OOMs == 0 && limit/roomyShare > max(result.PeakReserved.Reserved, s.w.RunBound)
}

// tooSmall returns the highest step below the bytes in use, which no waiting can free.
func (w *Workload) tooSmall() int64 { return max(0, w.peakInUse-1) / Step * Step }

func (s *Search) bisect(ctx context.Context, goal Goal, failed int64, best Fit) (Fit, error) {
	for best.Limit-failed > Step {
		middle := failed + (best.Limit-failed)/Step/2*Step
		found, err := s.Try(ctx, goal, middle)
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

// firstOf returns the first of some rising limits that reaches the goal. Each core that
// comes free takes the next limit, until one is found.
func (s *Search) firstOf(ctx context.Context, goal Goal, limits []int64) (Fit, error) {
	s.w.tries.Add(int64(len(limits)))
	var taken atomic.Int64
	var enough atomic.Bool
	fits := make([]Fit, len(limits))
	tryNext := func(ctx context.Context) (struct{}, error) {
		if enough.Load() {
			return struct{}{}, nil
		}
		i := taken.Add(1) - 1
		result, err := s.outcomeOf(ctx, goal, limits[i])
		if err == nil {
			fits[i] = s.judge(goal, limits[i], result)
			enough.CompareAndSwap(false, fits[i].Found())
		}
		return struct{}{}, err
	}
	_, err := parallel.Map(ctx, limits, func(ctx context.Context, _ int64) (struct{}, error) {
		return parallel.OnCore(ctx, func() (struct{}, error) { return tryNext(ctx) })
	})
	if first := slices.IndexFunc(fits, Fit.Found); err == nil && first >= 0 {
		return fits[first], nil
	}
	return Fit{}, err
}

// downFromTheTop tries some rising limits from the highest down, while that seems worth it, and
// returns the lowest that reached the goal. Limits that fail in the very same way count as one.
func (s *Search) downFromTheTop(ctx context.Context, goal Goal, limits []int64) (lowest Fit, err error) {
	var failed replay.LimitRange
	for i, misses := len(limits)-1, 0; i >= 0 && misses < maxMisses; i-- {
		if failed.Contains(limits[i]) {
			continue
		}
		result, err := s.probe(ctx, goal, limits[i])
		if err != nil {
			return Fit{}, err
		}
		if found := s.judge(goal, limits[i], result); found.Found() {
			lowest, misses = found, 0
		} else {
			failed, misses = result.SameLimits, misses+1
		}
	}
	return lowest, nil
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
