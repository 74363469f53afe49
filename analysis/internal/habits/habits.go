// Package habits finds why memory climbs although a program lets go of its
// buffers: frees that complete late, sites that grow from step to step, sizes
// that are allocated again and again, and buffers left to the garbage collector.
package habits

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/collector"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Habits is what a Watcher found.
type Habits struct {
	Awaiting  Awaiting            `json:"awaiting_free"`
	Growth    Growth              `json:"growth"`
	Repeats   []Repeat            `json:"repeated_sizes"`
	Collector *collector.Findings `json:"collector"`
}

// Awaiting is the most that was awaiting free when a request was served.
type Awaiting struct {
	Bytes int64 `json:"peak_bytes"`
	Event int64 `json:"event"`
	// PeakRequested would fall to PeakInUse if each free completed at once.
	PeakRequested int64 `json:"peak_requested_bytes"`
	PeakInUse     int64 `json:"peak_in_use_bytes"`
	// Sites add up to Bytes.
	Sites []SiteBytes `json:"sites"`
}

// SiteBytes is one call site's share.
type SiteBytes struct {
	Site  sites.Site `json:"site,omitzero"`
	Bytes int64      `json:"bytes"`
}

// Watcher gathers Habits from the steps of a replay.
type Watcher struct {
	in     *replay.Input
	result *replay.Result
	from   int64
	table  *sites.Table
	// asked says, by Allocation.Index, that a FreeAsked step has been seen.
	asked []bool

	awaiting Awaiting
	// record numbers the highs of awaiting bytes so far.
	record  int64
	bySite  []awaitingAtSite
	growth  growthWatch
	repeats repeatWatch
}

// awaitingAtSite saves a site's bytes at a record only when they next change, so that a record costs nothing.
type awaitingAtSite struct {
	now, atRecord, record int64
}

func (a *awaitingAtSite) catchUp(record int64) {
	if a.record != record {
		a.atRecord, a.record = a.now, record
	}
}

// Fields are what a Watcher needs of each event.
const Fields = trace.FieldStack

// NewWatcher prepares to watch a repeat of the replay that gave the result.
func NewWatcher(in *replay.Input, options replay.Options, result *replay.Result) *Watcher {
	growth := growthWatch{bySteps: in.Trace.Count(trace.Step) >= fewestSteps, from: options.From, allocations: result.Allocations}
	return &Watcher{in: in, result: result, from: options.From, table: sites.NewTable(in.Trace.Symbols), growth: growth}
}

// Observe takes one step.
func (w *Watcher) Observe(s *replay.Step) {
	w.growth.advance(s)
	a := s.Allocation
	switch s.Op {
	case replay.Allocated:
		w.allocated(s)
	case replay.FreeAsked:
		w.asked[a.Index] = true
		w.await(a, +1)
		w.letGo(a)
	case replay.Freed:
		if w.asked[a.Index] {
			w.await(a, -1)
		} else {
			w.letGo(a)
		}
	}
}

func (w *Watcher) letGo(a *replay.Allocation) {
	site := w.table.ID(a.Stack)
	w.growth.change(site, -a.Request.Size)
	w.repeats.letGo(site, a.Request.Size)
}

func (w *Watcher) allocated(s *replay.Step) {
	a, site := s.Allocation, w.table.ID(s.Allocation.Stack)
	w.asked = reach(w.asked, a.Index)
	w.asked[a.Index] = false
	w.growth.change(site, a.Request.Size)
	w.repeats.allocate(site, a.Request.Size, s.Row >= w.from)
	// A free is often asked and completed in two rows that follow each other; that delays nothing.
	if awaiting := s.Requested - s.InUse; awaiting > w.awaiting.Bytes && s.Row >= w.from {
		w.awaiting.Bytes, w.awaiting.Event, w.record = awaiting, s.Row, w.record+1
	}
}

// reach lengthens a slice to include an index.
func reach[T any](values []T, index int) []T {
	if index < len(values) {
		return values
	}
	return append(values, make([]T, index+1-len(values))...)
}

func (w *Watcher) await(a *replay.Allocation, sign int64) {
	site := int(w.table.ID(a.Stack))
	w.bySite = reach(w.bySite, site)
	w.bySite[site].catchUp(w.record)
	w.bySite[site].now += sign * a.Request.Size
}

// Habits returns what was seen, once the replay has ended.
func (w *Watcher) Habits(ctx context.Context) (h *Habits, err error) {
	result := w.result
	h = &Habits{Awaiting: w.awaiting, Growth: w.growth.result(w.table), Repeats: w.repeats.result(w.table, result.PeakRequested.Requested)}
	h.Awaiting.PeakRequested, h.Awaiting.PeakInUse, h.Awaiting.Sites = result.PeakRequested.Requested, result.PeakInUse.InUse, []SiteBytes{}
	for id, site := range w.bySite {
		if site.catchUp(w.record); site.atRecord > 0 {
			h.Awaiting.Sites = append(h.Awaiting.Sites, SiteBytes{w.table.Site(sites.ID(id)), site.atRecord})
		}
	}
	slices.SortStableFunc(h.Awaiting.Sites, func(a, b SiteBytes) int { return cmp.Compare(b.Bytes, a.Bytes) })
	h.Collector, err = collector.Find(ctx, w.in.Trace, w.in.Track)
	return h, err
}
