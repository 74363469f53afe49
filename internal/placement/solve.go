package placement

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

// Options says how far to search. The zero value looks for the lowest height with the default effort.
type Options struct {
	// Limit, if above 0, ends the search as soon as it is settled whether the buffers fit in it.
	Limit int64
	// Effort multiplies the default number of steps. 0 means 1, and infinity leaves it to the context.
	Effort float64
	// Unchecked skips [Check], for a caller that tests each place itself before it uses it.
	Unchecked bool
	// Progress is called with the first placement and after each round. Its Result has no Offsets or Groups.
	Progress func(Result)
}

// Result is the best placement found.
type Result struct {
	Offsets []int64
	// Height is the end of the highest buffer.
	Height int64
	// Load is the lower bound that needs no search: the most bytes live at once, added
	// up over the groups, or the end of a fixed buffer.
	Load int64
	// Bound is the best lower bound that was proven. It equals Height if that is optimal.
	Bound int64
	// Groups has the stretch that each group got, from the bottom up.
	Groups []Stretch
	// Steps is the work that was done, and Budget the work that the effort allowed.
	Steps, Budget int64
	// Interrupted says that the context ended the search.
	Interrupted bool
}

// Stretch is the part of the range that one group has.
type Stretch struct {
	Group                int32
	Buffers              int
	Offset, Height, Load int64
}

// The default effort, in steps. A step takes about 3 ns on a current processor.
const (
	baseSteps      = 3e9
	stepsPerBuffer = 3000
)

// group is the buffers that may share space.
type group struct {
	members []int32
	tasks   []*task
	// open has the tasks that may still set the group's height, the tallest last.
	open []*task
	// No placement of the group is lower than bound, which begins as load.
	load, bound int64
	// crew is at work on one of the open tasks.
	crew  *crew
	steps int64
}

func (g *group) height() int64 {
	if len(g.open) == 0 {
		return g.bound
	}
	return max(g.bound, g.open[len(g.open)-1].top())
}

type solver struct {
	Result
	options Options
	groups  []*group
	// unproven says that a bound was raised by a search that does not cover every placement.
	unproven bool
}

// Solve places the buffers as low as it can. If the context ends, it returns the best
// placement so far. It uses all processors, and gives the same result on any number of
// them. The result has passed [Check], unless the options skip that.
func Solve(ctx context.Context, buffers []Buffer, options Options) (Result, error) {
	if err := validate(buffers); err != nil {
		return Result{}, err
	}
	if err := checkFixed(buffers); err != nil {
		return Result{}, err
	}
	offsets := make([]int64, len(buffers))
	s := solver{options: options, groups: splitGroups(buffers, offsets)}
	s.Budget = int64(min(cmp.Or(options.Effort, 1)*float64(baseSteps+stepsPerBuffer*int64(len(buffers))), math.MaxInt64/4))
	s.placeGreedily()
	for s.report(); !s.settled() && s.Steps < s.Budget; s.report() {
		if s.Interrupted = ctx.Err() != nil; s.Interrupted {
			break
		}
		s.improve(ctx, s.neediest())
	}
	s.assemble(buffers, offsets)
	if s.unproven {
		s.Bound = s.Load
	}
	if options.Unchecked {
		return s.Result, nil
	}
	if err := Check(buffers, s.Offsets, s.Height); err != nil {
		return Result{}, fmt.Errorf("the solver made an invalid plan, which is a bug: %w", err)
	}
	return s.Result, nil
}

func (s *solver) placeGreedily() {
	var tasks []*task
	for _, g := range s.groups {
		tasks = append(tasks, g.tasks...)
		g.load = g.bound
		s.Load += g.load
	}
	inParallel(len(tasks), func(i int) {
		t := tasks[i]
		t.offsets = firstPlacement(t.part)
		t.height = t.part.height(t.offsets)
	})
	for _, g := range s.groups {
		g.open = slices.DeleteFunc(slices.Clone(g.tasks), func(t *task) bool { return t.top() <= g.bound })
		slices.SortStableFunc(g.open, byTop)
	}
}

func byTop(a, b *task) int { return cmp.Compare(a.top(), b.top()) }

func (s *solver) report() {
	s.Height, s.Bound = 0, 0
	for _, g := range s.groups {
		s.Height += g.height()
		s.Bound += g.bound
	}
	s.Steps += int64(len(s.groups))
	if s.options.Progress != nil {
		s.options.Progress(s.Result)
	}
}

func (s *solver) settled() bool {
	limit := s.options.Limit
	return s.Height == s.Bound || limit > 0 && (s.Height <= limit || s.Bound > limit)
}

// neediest returns the group with the most to gain for the work that it has had.
func (s *solver) neediest() *group {
	need := func(g *group) float64 { return float64(g.height()-g.bound) / float64(g.steps+1) }
	return slices.MaxFunc(s.groups, func(a, b *group) int { return cmp.Compare(need(a), need(b)) })
}

// improve gives one task of a group a round of work. It stays with a task for as long as
// that gets lower, and otherwise takes the tallest.
func (s *solver) improve(ctx context.Context, g *group) {
	enough := g.bound
	if s.options.Limit > 0 {
		enough = max(enough, s.options.Limit-(s.Height-g.height()))
	}
	if c := g.crew; c == nil || c.task.top() <= enough || !c.improved && c.task.top() < g.height() {
		g.crew = newCrew(g.open[len(g.open)-1], s.options.Limit > 0)
	}
	t := g.crew.task
	at := len(g.open) - 1
	for g.open[at] != t {
		at--
	}
	g.open = slices.Delete(g.open, at, at+1)

	bound := t.bound
	steps := g.crew.work(ctx, enough-t.base, s.Budget-s.Steps)
	s.Steps, g.steps = s.Steps+steps, g.steps+steps
	s.unproven = s.unproven || t.raised && t.bound > bound
	if g.bound = max(g.bound, t.base+t.bound); t.top() <= g.bound {
		g.crew = nil
		return
	}
	at, _ = slices.BinarySearchFunc(g.open, t, byTop)
	g.open = slices.Insert(g.open, at, t)
}

// assemble adds the tasks' offsets to those of the other buffers, and stacks the groups.
func (s *solver) assemble(buffers []Buffer, offsets []int64) {
	s.Offsets, s.Height = offsets, 0
	for _, g := range s.groups {
		for _, t := range g.tasks {
			for _, c := range t.copies {
				for i, member := range c.members {
					offsets[member] = c.base + t.offsets[i]
				}
			}
		}
		stretch := Stretch{Group: buffers[g.members[0]].Group, Buffers: len(g.members), Offset: s.Height, Load: g.load}
		for _, member := range g.members {
			stretch.Height = max(stretch.Height, offsets[member]+buffers[member].Size)
			offsets[member] += stretch.Offset
		}
		s.Groups, s.Height = append(s.Groups, stretch), s.Height+stretch.Height
	}
}
