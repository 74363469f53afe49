package paged

import (
	"slices"

	"github.com/allocsim/allocsim/internal/heap"
)

// maxHistory bounds the requests that are remembered. At least three quarters of them stay, and two steps must fit in those.
const maxHistory = 1 << 17

// A demand is what a request asks for.
type demand struct {
	size int64
	lane heap.SetID
}

// A use is a request and its life, counted in requests from its own on. The life is 0 until the block is freed.
type use struct {
	demand
	life int32
	ref  heap.Ref
	// moved says that pages had to move for it.
	moved bool
}

// history has the latest large requests. They are numbered from 1, and a block's Stamp is its number or 0.
type history struct {
	uses []use
	// count is the number of the last one.
	count int64
}

func (h *history) add(u use) int64 {
	if len(h.uses) == cap(h.uses) {
		h.makeRoom()
	}
	h.uses = append(h.uses, u)
	h.count++
	return h.count
}

// makeRoom grows the history eightfold, since append's small steps would copy it five times over.
func (h *history) makeRoom() {
	if len(h.uses) == maxHistory {
		h.uses = slices.Delete(h.uses, 0, maxHistory/4)
	} else {
		h.uses = append(make([]use, 0, min(maxHistory, max(256, 8*len(h.uses)))), h.uses...)
	}
}

func (h *history) freed(number int64) {
	if life := h.count - number + 1; life <= int64(len(h.uses)) {
		h.uses[len(h.uses)-int(life)].life = int32(life)
	}
}

// liveBlock returns the block of the request that was made so many requests ago, or None if it has been freed.
func (h *history) liveBlock(age int64) heap.Ref {
	if i := int64(len(h.uses)) - age; age > 0 && i >= 0 && h.uses[i].life == 0 {
		return h.uses[i].ref
	}
	return heap.None
}

// step returns the shortest run of requests that the program has just made twice, moving pages both times, with
// the longest life that each has had. The next request should be its first. It returns nil if there is none.
func (h *history) step() []use {
	// Requests that are all alike repeat at every distance, and to try each would take quadratic time.
	allowance := 64 * len(h.uses)
	for period, repeated := range h.repeats() {
		if period == 0 || int(repeated) < period {
			continue
		}
		latest := int(repeated) + period
		if allowance -= latest; allowance < 0 {
			break
		}
		earlier := h.uses[len(h.uses)-2*period:][:period]
		if !slices.ContainsFunc(earlier, func(u use) bool { return u.moved }) {
			continue
		}
		if step := h.lives(period, latest); step != nil {
			return step
		}
	}
	return nil
}

// repeats says for each distance how many of the latest requests are the same as those so much earlier.
// This is the Z algorithm, run backwards.
func (h *history) repeats() []int32 {
	n := len(h.uses)
	same := make([]int32, n/2+1)
	for distance, from, to := 1, 0, 0; distance < len(same); distance++ {
		k := 0
		if distance < to {
			k = min(to-distance, int(same[distance-from]))
		}
		for distance+k < n && h.uses[n-1-k].demand == h.uses[n-1-distance-k].demand {
			k++
		}
		if same[distance] = int32(k); distance+k > to {
			from, to = distance, distance+k
		}
	}
	return same
}

// lives returns the step of some period, if the blocks of the latest requests also live alike in each period, and for
// less than two. That tells a step from a layer, which keeps its activations, and from one of several accumulated batches.
func (h *history) lives(period, latest int) []use {
	n := len(h.uses)
	// A free that waits for another stream comes now sooner and now later.
	tolerance := int32(period / 4)
	var step []use
	for last := n - period; last < n; last++ {
		shortest, longest, oldest := int32(maxHistory), int32(0), int32(0)
		for i := last; i >= n-latest; i -= period {
			if life := h.uses[i].life; life > 0 {
				shortest, longest = min(shortest, life), max(longest, life)
			} else {
				oldest = int32(n - i)
			}
		}
		if longest == 0 || int(longest) > 2*period || max(longest, oldest) > shortest+tolerance {
			return nil
		}
		step = append(step, use{demand: h.uses[last].demand, life: max(longest, oldest)})
	}
	return step
}
