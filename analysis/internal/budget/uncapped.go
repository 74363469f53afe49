package budget

import (
	"context"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// A GPU takes the place of a limit only if it can be an uncappedShare-th smaller. Less is the rounding to pages.
const uncappedShare = 200

// Uncapped lowers a fast limit to the room that a GPU must have if no limit is set, where that is clearly less.
// PyTorch tests a limit against a whole new segment, although expandable segments map only the pages that they lack.
// The answer is never below smallest, which is a limit that fits.
func (j Job) Uncapped(ctx context.Context, policy policies.Spec, smallest int64, fast Threshold) (Threshold, error) {
	highest := (fast.Limit - fast.Limit/uncappedShare) / Step * Step
	// A policy that reached its limit needed it, and one that steers by its limit is another policy without it.
	if !fast.Found() || highest < smallest || fast.Result.PeakReserved.Reserved > highest ||
		!policy.OwnLimit || policy.LimitOnlyRefuses == nil || !policy.LimitOnlyRefuses(policy) {
		return fast, nil
	}
	lowestFrom := func(r *Run, size int64) (Threshold, error) {
		search := r.Rooms(policy)
		if found, err := search.Try(ctx, Fast, size); err != nil || found.Found() {
			return found, err
		}
		found, err := search.Try(ctx, Fast, highest)
		if err != nil || !found.Found() {
			return found, err
		}
		return search.bisect(ctx, Fast, size, found)
	}
	var slowest Threshold
	for i, size := 0, max(smallest, j[0].tooSmall()+Step); i < len(j); i++ {
		switch found, err := lowestFrom(j[i], size); {
		case err != nil || !found.Found() || found.Limit > highest:
			return fast, err
		case i > 0 && found.Limit > size:
			size, i = found.Limit, -1 // the earlier runs must be fast there too
		case i == 0 || found.Slowdown > slowest.Slowdown:
			size, slowest = found.Limit, found
		}
	}
	slowest.Capped = &fast
	return slowest, nil
}

// Rooms starts a search over the room that a GPU leaves the pool, with no limit.
func (r *Run) Rooms(policy policies.Spec) *Search {
	return &Search{run: r, under: func(room int64) replay.Options {
		options := r.Under(policy, replay.NoLimit)
		options.DeviceMemory = room + options.Outside
		return options
	}}
}
