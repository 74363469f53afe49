package habits

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/internal/analysis/sites"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Growth lists the call sites whose bytes in use keep rising.
type Growth struct {
	// BySteps says that the periods are the trace's steps. Otherwise they are equal parts of its events.
	BySteps bool `json:"by_steps"`
	// Periods is 0 if the trace is too short to tell.
	Periods int64 `json:"periods"`
	// Sites come by falling growth.
	Sites []GrowingSite `json:"sites"`
}

// GrowingSite is a site's level in the first period and in the last: its bytes
// in use at the end of a step, or the least that it had in a part of the trace.
type GrowingSite struct {
	Site      sites.Site `json:"site,omitzero"`
	First     int64      `json:"first_bytes"`
	Last      int64      `json:"last_bytes"`
	PerPeriod int64      `json:"bytes_per_period"`
	Rises     int64      `json:"rises"`
}

const (
	fewestSteps = 3
	// A trace without enough steps is cut into parts. The last, in which a program lets go of everything, is left out.
	parts               = 9
	fewestEventsPerPart = 4
)

type growthWatch struct {
	bySteps bool
	// from and to bound the rows, and partEnd the part under way.
	from, to, partEnd int64
	// periods counts those that have ended.
	periods int64
	sites   []siteLevels
	changed []sites.ID
}

type siteLevels struct {
	now, least   int64
	first, last  int64
	rises, falls int64
	changed      bool
}

func newGrowthWatch(in *replay.Input, options replay.Options) *growthWatch {
	g := &growthWatch{bySteps: in.Trace.Count(trace.Step) >= fewestSteps, from: options.From, to: cmp.Or(options.To, in.Trace.Len())}
	if g.from == 0 {
		g.from = in.Track.Count(trace.StartSegment, trace.StartMapping, trace.StartBlock)
	}
	g.partEnd = g.endOfPart()
	return g
}

func (g *growthWatch) endOfPart() int64 { return g.from + (g.to-g.from)*(g.periods+1)/parts }

// advance ends the periods that lie before a step.
func (g *growthWatch) advance(s *replay.Step) {
	if g.bySteps {
		if s.Op == replay.Noted && s.Event.Kind == trace.Step && s.Row >= g.from {
			g.endPeriod()
		}
		return
	}
	for ; s.Row >= g.partEnd && g.periods < parts-1; g.partEnd = g.endOfPart() {
		g.endPeriod()
	}
}

func (g *growthWatch) change(id sites.ID, bytes int64) {
	g.sites = reach(g.sites, int(id))
	site := &g.sites[id]
	if !site.changed {
		site.changed, g.changed = true, append(g.changed, id)
	}
	site.now += bytes
	site.least = min(site.least, site.now)
}

// endPeriod visits only the sites whose level can have moved.
func (g *growthWatch) endPeriod() {
	g.periods++
	g.changed = slices.DeleteFunc(g.changed, func(id sites.ID) bool {
		site := &g.sites[id]
		level := site.least
		if g.bySteps {
			level = site.now
		}
		switch {
		case g.periods == 1:
			site.first = level
		case level > site.last:
			site.rises++
		case level < site.last:
			site.falls++
		}
		site.last, site.least, site.changed = level, site.now, level != site.now
		return !site.changed
	})
}

// grows passes over a site that rises once, as an optimizer's state does, and one that goes up and down.
func (g *growthWatch) grows(site siteLevels) bool {
	if g.bySteps {
		return site.last > site.first && site.rises >= max(2, g.periods/2) && 4*site.falls <= site.rises
	}
	return site.rises >= parts-3 && site.falls == 0
}

func (g *growthWatch) result(table *sites.Table) Growth {
	growth := Growth{BySteps: g.bySteps, Sites: []GrowingSite{}}
	if g.periods < fewestSteps || !g.bySteps && g.to-g.from < parts*fewestEventsPerPart {
		return growth
	}
	growth.Periods = g.periods
	for id, site := range g.sites {
		if g.grows(site) {
			growth.Sites = append(growth.Sites, GrowingSite{table.Site(sites.ID(id)), site.first, site.last, (site.last - site.first) / (g.periods - 1), site.rises})
		}
	}
	slices.SortStableFunc(growth.Sites, func(a, b GrowingSite) int { return cmp.Compare(b.Last-b.First, a.Last-a.First) })
	return growth
}
