package compare

import (
	"context"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Flag marks a row whose figures must not be read as they stand.
type Flag string

// The flags. docs/compare.md explains each.
const (
	OutOfMemory  Flag = "oom"
	NeverFits    Flag = "never-fits"
	CrossStream  Flag = "cross-stream"
	Waits        Flag = "waits"
	RecordedHeap Flag = "recorded-heap"
	NoModel      Flag = "no-model"
	IgnoresPools Flag = "ignores-pools"
	SeesAhead    Flag = "sees-ahead"
	NoCap        Flag = "no-cap"
)

// Flags are the marks of one row.
type Flags []Flag

// String lists the flags with spaces between them.
func (flags Flags) String() string {
	names := make([]string, len(flags))
	for i, flag := range flags {
		names[i] = string(flag)
	}
	return strings.Join(names, " ")
}

// Has reports whether the row has a flag.
func (r *Row) Has(flag Flag) bool { return slices.Contains(r.Flags, flag) }

func (r *Row) flag(flag Flag, when bool) {
	if when {
		r.Flags = append(r.Flags, flag)
	}
}

// flagDifferences marks the rows that play by other rules than their rivals.
func (g *Group) flagDifferences() {
	streamsMatter := g.Streams() == ManyStreams && slices.ContainsFunc(g.Rows, func(r Row) bool { return !r.Policy.CrossStream })
	for i := range g.Rows {
		row := &g.Rows[i]
		row.flag(CrossStream, streamsMatter && row.Policy.CrossStream)
		row.flag(RecordedHeap, len(g.Rows) > 1 && g.onRecordedHeap(row.Result))
		row.flag(IgnoresPools, row.mixesPools())
		row.flag(SeesAhead, row.Policy.LookAhead != nil)
	}
}

// mixesPools reports whether any of the row's replays ignored a private pool.
func (r *Row) mixesPools() bool {
	return slices.ContainsFunc([]*replay.Result{r.Result, r.Fast.Result, r.Smallest.Result}, func(result *replay.Result) bool {
		return result != nil && result.MixesPools
	})
}

func (g *Group) rank() {
	fast := ranks(g.Rows, func(r Row) float64 { return unless(r.Flags, float64(r.Fast.Limit), SeesAhead) })
	smallest := ranks(g.Rows, func(r Row) float64 { return unless(r.Flags, float64(r.Smallest.Limit), SeesAhead, OutOfMemory) })
	for i := range g.Rows {
		g.Rows[i].FastRank = fast[i]
	}
	const clearlyLess = 0.98
	winner := slices.Index(fast, 1)
	if g.Leanest = slices.Index(smallest, 1); g.Leanest >= 0 && winner >= 0 && float64(g.Rows[g.Leanest].Smallest.Limit) > clearlyLess*float64(g.Rows[winner].Fast.Limit) {
		g.Leanest = -1
	}
}

func (g *Group) findFailedIn() {
	if g.Input.Track.Count(trace.OOM) > 0 && g.Limit == 0 && !budget.Stated(g.Options) {
		g.FailedIn = g.Rows[0].Result.Settings.Room()
	}
}

// onRecordedHeap reports whether a replay began with the heap that a recording in mid-run had.
func (g *Group) onRecordedHeap(result *replay.Result) bool {
	followed := result.AddressSource == replay.FromRecording || result.AddressSource == replay.FromRecordingThenModel
	return followed && g.Input.Track.Count(trace.StartSegment, trace.StartMapping) > 0
}

func (g *Group) findTrust(ctx context.Context) {
	first := slices.IndexFunc(g.Rows, func(r Row) bool { return r.Result.AddressSource != replay.FromRecording })
	if first < 0 {
		return
	}
	// A row that reuses blocks across streams has a flag to say so, and needs no second note.
	whatIf := *g.Rows[first].Result
	if own, known := g.Input.RecordedPolicy(); known && slices.ContainsFunc(g.Rows, func(r Row) bool { return r.Has(CrossStream) }) {
		whatIf.Settings.Policy = own
	}
	g.Trust = g.Input.Trust(ctx, &whatIf)
}

// unless returns the value, or 0 if the flags include one that bars it from being ranked.
func unless(flags Flags, value float64, barring ...Flag) float64 {
	if slices.ContainsFunc(flags, func(flag Flag) bool { return slices.Contains(barring, flag) }) {
		return 0
	}
	return value
}

// ranks counts from 1, and gives equal values equal ranks. A value of 0 takes no part, and has rank 0.
func ranks[T any](items []T, valueOf func(T) float64) []int {
	values := each(items, valueOf)
	sorted := slices.DeleteFunc(slices.Sorted(slices.Values(values)), func(value float64) bool { return value == 0 })
	return each(values, func(value float64) int { return slices.Index(sorted, value) + 1 })
}
