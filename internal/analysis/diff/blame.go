package diff

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/analysis/collector"
	"github.com/allocsim/allocsim/internal/analysis/sites"
	"github.com/allocsim/allocsim/trace"
)

// SiteChange is one call site's part in a cause. Requests without a stack are grouped by size.
type SiteChange struct {
	// Bytes is the change in what the site holds at the peak.
	Bytes int64 `json:"bytes"`
	A     Usage `json:"a"`
	B     Usage `json:"b"`
}

// Usage describes, in one run, those of a site's buffers that the cause concerns.
type Usage struct {
	Site         sites.Site `json:"site,omitzero"`
	Buffers      int64      `json:"buffers"`
	LargestBytes int64      `json:"largest_bytes"`
	// Lifetime is the mean number of allocations made while one was in use, and Wait
	// the same while it awaited free. Both stop at the end of the run.
	Lifetime float64 `json:"mean_lifetime_allocations"`
	Wait     float64 `json:"mean_wait_allocations"`
	// NeverFreed were still in use at the end, and StillWaiting awaited free.
	NeverFreed   int64 `json:"never_freed"`
	StillWaiting int64 `json:"still_waiting"`
	ByCollector  int64 `json:"freed_by_collector"`
	// FreedAt is the line that let go of more than half of those freed, if one did.
	FreedAt sites.Site `json:"freed_at,omitzero"`
}

// tally gathers a Usage.
type tally struct {
	Usage
	freedAt map[trace.StackID]int64
}

func (t *tally) add(r *run, i int32, gc *collector.Findings) {
	a := &r.allocations[i]
	if t.Buffers++; t.Buffers == 1 {
		t.Site, t.freedAt = r.sites.Of(a.stack), map[trace.StackID]int64{}
	}
	t.LargestBytes = max(t.LargestBytes, a.size)
	t.Lifetime += float64(a.ask - i - 1)
	t.Wait += float64(a.done - a.ask)
	switch {
	case a.askRow == none:
		t.NeverFreed++
		return
	case a.doneRow == none:
		t.StillWaiting++
	}
	if gc != nil && gc.Freed(int64(a.askRow)) {
		t.ByCollector++
	}
	if a.askStack != 0 {
		t.freedAt[a.askStack]++
	}
}

func (t *tally) usage(r *run) Usage {
	u, bySite := t.Usage, map[sites.Site]int64{}
	if u.Buffers > 0 {
		u.Lifetime, u.Wait = u.Lifetime/float64(u.Buffers), u.Wait/float64(u.Buffers)
	}
	for stack, count := range t.freedAt {
		site := r.sites.Of(stack)
		if bySite[site] += count; 2*bySite[site] > u.Buffers-u.NeverFreed {
			u.FreedAt = site
		}
	}
	return u
}

// groups numbers the origins of both runs alike, even where lines have shifted.
type groups struct {
	ofX, ofY []int32
	count    int
}

func (s *substitution) groups() groups {
	g := groups{ofX: make([]int32, s.x.end()), ofY: make([]int32, s.y.end())}
	inX, inY := map[origin]int32{}, map[origin]int32{}
	number := func(known map[origin]int32, o origin) int32 {
		n, seen := known[o]
		if !seen {
			n, known[o] = int32(g.count), int32(g.count)
			g.count++
		}
		return n
	}
	for i, j := range s.x.partner {
		if g.ofX[i] = number(inX, s.x.originOf(&s.x.allocations[i])); j != none {
			g.ofY[j], inY[s.y.originOf(&s.y.allocations[j])] = g.ofX[i], g.ofX[i]
		}
	}
	for j, i := range s.y.partner {
		if i == none {
			g.ofY[j] = number(inY, s.y.originOf(&s.y.allocations[j]))
		}
	}
	return g
}

// blame returns the sites whose buffers a step changed and whose share of the peak
// moved, by falling size. Other sites' shares may move too, if the peak's moment does.
func (s *substitution) blame(step int, g groups, gcOfX, gcOfY *collector.Findings) []SiteChange {
	bytes := make([]int64, g.count)
	for k, sign := range []int64{-s.sign, s.sign} {
		st, group := s.stages[step+k], g.ofX
		if st.side == s.y {
			group = g.ofY
		}
		for i := range min(st.peakAt+1, st.end()) {
			bytes[group[i]] += sign * st.atPeak(i)
		}
	}
	inX, inY := make([]tally, g.count), make([]tally, g.count)
	s.eachChange(causes[step], func(i, j int32) {
		if i != none {
			inX[g.ofX[i]].add(s.x.run, i, gcOfX)
		}
		if j != none {
			inY[g.ofY[j]].add(s.y.run, j, gcOfY)
		}
	})
	changes := []SiteChange{}
	for n, change := range bytes {
		if change != 0 && inX[n].Buffers+inY[n].Buffers > 0 {
			a, b := inOrder(s, inX[n].usage(s.x.run), inY[n].usage(s.y.run))
			changes = append(changes, SiteChange{change, a, b})
		}
	}
	slices.SortStableFunc(changes, func(a, b SiteChange) int { return cmp.Compare(abs(b.Bytes), abs(a.Bytes)) })
	return changes
}
