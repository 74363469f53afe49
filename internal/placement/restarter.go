package placement

import (
	"context"
	"slices"
)

// aim says which height a search tries for.
type aim uint8

const (
	// atGoal aims at the limit, or without one at the lower bound.
	atGoal aim = iota
	// atBound aims at the lower bound. With no room for waste, wrong turns fail early,
	// so this can be easier than a looser limit.
	atBound
	// justBelow aims a little below the best height so far.
	justBelow
	// between aims anywhere between the goal and the best height.
	between
)

// The aims of a crew's searches, in order.
var (
	aimsForFit    = []aim{atGoal, atGoal, atGoal, atBound, atGoal, atGoal, justBelow}
	aimsForLowest = []aim{atGoal, justBelow, between, atGoal, justBelow, atGoal, justBelow}
)

// restarter runs the exact search again and again, each time with other priorities.
// Items that lay too high when a run failed come earlier in the next ones.
type restarter struct {
	*search
	aim aim
	// failuresPerRun is the length of the shortest runs.
	failuresPerRun, runs int64
	boost                []int32
}

func newRestarter(p *part, g *graph, number int, wantsFit bool) *restarter {
	aims := aimsForLowest
	if wantsFit {
		aims = aimsForFit
	}
	r := &restarter{search: newSearch(p, g), aim: aims[number%len(aims)], failuresPerRun: 30, boost: make([]int32, len(p.items))}
	r.lowestFirst = number%3 == 2
	if number >= 10 && number%2 == 0 {
		r.failuresPerRun = 1000 // a proof needs a run that is long enough to end
	}
	return r
}

func (r *restarter) attempt(ctx context.Context, w *worker, maxSteps int64) int64 {
	before := r.work
	r.runs++
	r.drawPriorities(w)
	limit := r.limitFor(w)
	switch r.run(ctx, limit, r.failuresPerRun*luby(r.runs), maxSteps) {
	case fits:
		w.offer(r.height(r.offsets), r.offsets)
	case cannotFit:
		w.bound = limit + r.step
	case undecided:
		most := slices.Max(r.blame) + 1
		for i, blame := range r.blame {
			r.boost[i] += int32(blame*(doubling*2/5)/most) - r.boost[i]/100
		}
	}
	return r.work - before
}

func (r *restarter) limitFor(w *worker) int64 {
	limit, gap := w.goal(), w.height-w.goal()
	switch r.aim {
	case atBound:
		limit = w.bound
	case justBelow:
		limit = w.height - 1 - w.random.Int64N(gap/16+1)
	case between:
		limit += w.random.Int64N(gap)
	case atGoal:
	}
	return limit - limit%r.step
}

// drawPriorities prefers items by length, by area or by size, with some noise.
func (r *restarter) drawPriorities(w *worker) {
	weights := [][2]int32{{64, 1}, {64, 64}, {64, 64}, {1, 64}}[w.random.IntN(4)]
	for i := range r.items {
		it := &r.items[i]
		r.priority[i] = (weights[0]*log2(int64(it.width()))+weights[1]*log2(it.size))/64 + r.boost[i] + w.random.Int32N(doubling*3/2)
	}
	r.work += 12 * int64(len(r.items))
}
