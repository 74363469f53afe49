package budget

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
	// Above the smallest limit, so many are tried for a failure as replay about failureLookEvents events.
	minFailureLooks, maxFailureLooks, failureLookEvents = 6, 32, 500_000
	lookEvents                                          = 8_000_000
	// A heap of fineParts times its largest request gets only fineLooks, and a finer one fewer in proportion. On generated
	// traces of that kind the limits were under 1% above those of maxLooks; on the bundled traces they would be up to 8% above.
	fineParts, fineLooks = 512, 8
	// On a trace too long for all the looks, the search for the fast limit also stops after maxMisses different failures in a row.
	maxMisses = 3
	// A policy that holds less than a roomyShare-th of its limit is not slowed by that limit.
	roomyShare = 4
)

// Smallest returns the lowest limit found to fit; one Step less fails, or is below the
// bytes in use. It is no proven minimum: a policy may fit a limit and fail under a higher one.
func (s *Search) Smallest(ctx context.Context) (Threshold, error) {
	if s.noCache {
		roomy, err := s.probe(ctx, Fitting, trace.MaxSize)
		if err != nil {
			return Threshold{}, err
		}
		if found, err := s.confirm(ctx, units.RoundUp(max(Step, roomy.PeakReserved.Reserved), Step)); err != nil || found.Found() {
			return found, err
		}
	}
	return s.lowest(ctx, Fitting, s.run.tooSmall(), s.run.looks())
}

// smallestNear is Smallest for a search whose answer is likely to be that of another.
func (s *Search) smallestNear(ctx context.Context, guess int64) (Threshold, error) {
	if guess == 0 {
		return Threshold{}, nil
	}
	if found, err := s.confirm(ctx, guess); err != nil || found.Found() {
		return found, err
	}
	return s.Smallest(ctx)
}

// confirm finds a limit if it fits and one Step less does not.
func (s *Search) confirm(ctx context.Context, guess int64) (Threshold, error) {
	found, err := s.Try(ctx, Fitting, guess)
	if err != nil || !found.Found() || guess <= s.run.tooSmall()+Step {
		return found, err
	}
	if below, err := s.Try(ctx, Fitting, guess-Step); err != nil || below.Found() {
		return Threshold{}, err
	}
	return found, nil
}

// from returns a size itself if it fits, and else the next larger one that is found to.
func (s *Search) from(ctx context.Context, size int64) (Threshold, error) {
	if found, err := s.Try(ctx, Fitting, size); err != nil || found.Found() {
		return found, err
	}
	return s.bracket(ctx, Fitting, size/Step*Step)
}

// HighestFailure returns the highest limit above the smallest that is found to fail, or 0. It skips the limits
// that a replay stands for, and takes ever longer strides until the limit no longer matters.
func (s *Search) HighestFailure(ctx context.Context, smallest int64) (failed int64, err error) {
	// With nothing skipped, the strides of all the looks reach about a tenth above the smallest limit.
	looks := min(maxFailureLooks, max(minFailureLooks, failureLookEvents/max(1, s.run.Input.Trace.Len())))
	for look, limit := int64(1), smallest; look <= looks && limit < trace.MaxSize; look++ {
		result, err := s.probe(ctx, Fitting, limit)
		if err != nil {
			return 0, err
		}
		limit = max(limit, min(result.SameLimits.Highest, trace.MaxSize)/Step*Step)
		if result.OOMs > 0 {
			failed = limit
		}
		limit = units.RoundUp(limit+1+smallest/5/(looks*looks)*(look-1), Step)
	}
	return failed, nil
}

// looks returns how many limits to try beneath the first that fits. A lower limit fits by luck in where a few
// blocks land, so it gains little if every block is a tiny part of the heap. Even small blocks take whole pages.
func (r *Run) looks() int64 {
	if parts := r.inUse / max(r.largestRequest, device.PageSize); parts >= fineParts {
		return fineLooks * fineParts / parts
	}
	return maxLooks
}

// Fast returns the lowest limit found to be fast, given the smallest that fits.
func (s *Search) Fast(ctx context.Context, smallest Threshold) (Threshold, error) {
	if !smallest.Found() || s.run.IsFast(smallest.Result) {
		return smallest, nil
	}
	return s.lowest(ctx, Fast, smallest.Limit, min(maxFastLooks, s.run.looks()))
}

// RoughlyFast returns a fast limit after far fewer replays than Smallest and Fast take together.
// It does not look beneath its first answer, so it may be higher than theirs.
func (s *Search) RoughlyFast(ctx context.Context) (Threshold, error) {
	return s.lowest(ctx, Fast, s.run.tooSmall(), 0)
}

// lowest searches the limits above one that is known to miss the goal.
func (s *Search) lowest(ctx context.Context, goal Goal, failed, looks int64) (Threshold, error) {
	first, err := s.bracket(ctx, goal, failed)
	if err != nil || !first.Found() {
		return Threshold{}, err
	}
	// Bisection takes every limit below a failure to fail too, which is not always so.
	limits := spreadBetween(failed, first.Limit-Step, min(looks, lookEvents/max(1, s.run.Input.Trace.Len())))
	look := s.firstOf
	if goal == Fast && s.run.Input.Trace.Len() > lookEvents/maxLooks {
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
func (s *Search) bracket(ctx context.Context, goal Goal, failed int64) (Threshold, error) {
	for stride := units.RoundUp(failed/firstStrideShare+1, Step); failed < trace.MaxSize && s.run.largestRequest <= trace.MaxSize; stride *= 2 {
		limit := min(failed+stride, trace.MaxSize)
		result, err := s.probe(ctx, goal, limit)
		if err != nil {
			return Threshold{}, err
		}
		if found := s.judge(goal, limit, result); found.Found() {
			return s.bisect(ctx, goal, failed, found)
		}
		if s.slowWithRoomToSpare(goal, limit, result) {
			break
		}
		failed = limit
	}
	return Threshold{}, nil
}

// slowWithRoomToSpare reports whether a replay was slow for a reason that no higher limit removes.
func (s *Search) slowWithRoomToSpare(goal Goal, limit int64, result *replay.Result) bool {
	return goal == Fast && result.OOMs == 0 && limit/roomyShare > max(result.PeakReserved.Reserved, s.run.RequestedFromStart)
}

// tooSmall returns the highest step below the bytes in use, which no waiting can free.
func (r *Run) tooSmall() int64 { return max(0, r.inUse-1) / Step * Step }

func (s *Search) bisect(ctx context.Context, goal Goal, failed int64, best Threshold) (Threshold, error) {
	for best.Limit-failed > Step {
		middle := failed + (best.Limit-failed)/Step/2*Step
		found, err := s.Try(ctx, goal, middle)
		switch {
		case err != nil:
			return Threshold{}, err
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
func (s *Search) firstOf(ctx context.Context, goal Goal, limits []int64) (Threshold, error) {
	var taken atomic.Int64
	var enough atomic.Bool
	fits := make([]Threshold, len(limits))
	tryNext := func(ctx context.Context) (struct{}, error) {
		if enough.Load() {
			return struct{}{}, nil
		}
		i := taken.Add(1) - 1
		result, err := s.replayUntilMiss(ctx, goal, limits[i])
		if err == nil {
			fits[i] = s.judge(goal, limits[i], result)
			enough.CompareAndSwap(false, fits[i].Found())
		}
		return struct{}{}, err
	}
	_, err := parallel.Map(ctx, limits, func(ctx context.Context, _ int64) (struct{}, error) {
		return parallel.OnCore(ctx, func() (struct{}, error) { return tryNext(ctx) })
	})
	if first := slices.IndexFunc(fits, Threshold.Found); err == nil && first >= 0 {
		return fits[first], nil
	}
	return Threshold{}, err
}

// downFromTheTop tries some rising limits from the highest down, while that seems worth it, and
// returns the lowest that reached the goal. Limits that fail in the very same way count as one.
func (s *Search) downFromTheTop(ctx context.Context, goal Goal, limits []int64) (lowest Threshold, err error) {
	var failed replay.LimitRange
	for i, misses := len(limits)-1, 0; i >= 0 && misses < maxMisses; i-- {
		if failed.Contains(limits[i]) {
			continue
		}
		result, err := s.probe(ctx, goal, limits[i])
		if err != nil {
			return Threshold{}, err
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
