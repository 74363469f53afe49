package oom

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Findings are the verdicts on all failures of a replay or a text.
type Findings struct {
	// Count and Causes cover all failures; Failures lists the first MostListed.
	Count    int64           `json:"failure_count"`
	Causes   map[Cause]int64 `json:"failures_by_cause"`
	Failures []Failure       `json:"failures"`
	// NowFit counts the recording's failures that the replay served.
	NowFit   int64     `json:"recorded_failures_that_now_fit,omitempty"`
	Remedies *Remedies `json:"remedies,omitempty"`
}

const (
	// MostListed is the number of failures that are kept in full.
	MostListed = 10_000
	// walkBudget is the number of blocks and holes after which no more heaps are inspected.
	walkBudget = 2_000_000
)

func newFindings() *Findings { return &Findings{Causes: map[Cause]int64{}, Failures: []Failure{}} }

func (all *Findings) add(f Failure) {
	all.Count++
	if all.Causes[f.Cause]++; len(all.Failures) < MostListed {
		all.Failures = append(all.Failures, f)
	}
}

// Watcher judges the failures among the steps of a replay.
type Watcher struct {
	in       *replay.Input
	options  replay.Options
	result   *replay.Result
	sites    *sites.Table
	rooms    []room
	findings *Findings

	handedOut int64
	walked    int
	// failed has the rows of the replay's own failures.
	failed []int64
	// awaited and stranded say that at some failure frees were pending, or memory lay on other streams.
	awaited, stranded bool
}

// Fields are what a Watcher needs of each event.
const Fields = trace.FieldStack

// NewWatcher prepares to watch a repeat of the replay that gave the result.
func NewWatcher(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result) (w *Watcher, err error) {
	w = &Watcher{in: in, options: options, result: result, sites: sites.NewTable(in.Trace.Symbols), findings: newFindings()}
	if options.DeviceMemory == 0 && in.Track.Count(trace.OOM) > 0 {
		w.rooms, err = recordedRooms(ctx, in)
		// A limit above what the device had asks about a larger device.
		w.rooms = slices.DeleteFunc(w.rooms, func(r room) bool { return r.bytes < options.Limit && r.bytes < result.PeakReserved.Reserved })
	}
	return w, err
}

// Observe takes one step.
func (w *Watcher) Observe(s *replay.Step) {
	switch s.Op {
	case replay.Allocated:
		if w.handedOut += s.Allocation.Block.Size; s.Event.Kind == trace.OOM && s.Row >= w.options.From {
			w.nowFits(s)
		}
	case replay.Freed:
		w.handedOut -= s.Allocation.Block.Size
	case replay.Failed:
		if s.Row >= w.options.From {
			w.fail(s)
		}
	}
}

// findRoom returns the place of the first room from a row on, and whether it is of that row.
func (w *Watcher) findRoom(row int64) (int, bool) {
	return slices.BinarySearchFunc(w.rooms, row, func(r room, row int64) int { return cmp.Compare(r.row, row) })
}

// deviceRoom returns the most that the pool could hold on the device at a row.
func (w *Watcher) deviceRoom(row int64) Figure {
	if len(w.rooms) > 0 {
		i, _ := w.findRoom(row)
		return exactly(w.rooms[min(i, len(w.rooms)-1)].bytes)
	}
	total := w.result.Settings.DeviceMemory
	if w.options.DeviceMemory == 0 && total > 0 {
		total = max(total, w.result.Settings.Limit)
	}
	return Figure{Known: total > 0, Bytes: total}
}

func (w *Watcher) evidence(s *replay.Step) Evidence {
	e := Evidence{modelled: s.Event.Kind != trace.OOM || w.result.Addresses == "model", mayHideCap: w.in.Trace.Meta.GPU(w.in.Track.Device).TotalBytes == 0}
	e.Request, e.Limit = exactly(s.Allocation.Request.Size), Figure{Known: s.Limit() > 0, Bytes: s.Limit()}
	e.Reserved, e.InUse, e.Cached = exactly(s.Reserved), exactly(w.handedOut), exactly(s.Reserved-w.handedOut)
	room := w.deviceRoom(s.Row)
	if e.DeviceFree = room.Minus(e.Reserved); w.result.Settings.DeviceMemory > 0 {
		e.DeviceTotal = exactly(max(room.Bytes, w.result.Settings.DeviceMemory))
	}
	return e
}

func (w *Watcher) fail(s *replay.Step) {
	f := judge(w.evidence(s))
	w.failed, w.awaited = append(w.failed, s.Row), w.awaited || s.Requested > s.InUse
	if w.walked < walkBudget && len(w.findings.Failures) < MostListed {
		w.walk(&f, s)
	}
	if awaiting := s.Requested - s.InUse; awaiting > 0 {
		f.remarkOn(AwaitingFree, awaiting)
	}
	if e := &f.Evidence; e.Limit.Known && !e.DeviceFree.Known {
		f.remark(DeviceSizeUnknown)
	}
	w.add(f, s)
}

func (w *Watcher) add(f Failure, s *replay.Step) {
	f.Event, f.Site = new(s.Row), w.sites.Of(s.Allocation.Stack)
	w.findings.add(f)
}

// Unchanged reports whether the options ask for the run as it was recorded.
func Unchanged(o replay.Options) bool {
	return o.Policy.Definition == nil && o.Limit == 0 && o.MemoryFraction == 0 && o.DeviceMemory == 0 && !o.MergeStreams && o.Frees == replay.Frees{}
}

// nowFits takes a recorded failure that the replay served. If nothing was changed,
// the trace lacks what made it fail, and only its own figures can speak.
func (w *Watcher) nowFits(s *replay.Step) {
	if !Unchanged(w.options) {
		w.findings.NowFit++
		return
	}
	e := Evidence{mayHideCap: w.evidence(s).mayHideCap}
	e.Request = exactly(s.Allocation.Request.Size)
	if i, found := w.findRoom(s.Row); found {
		e.DeviceFree = exactly(w.rooms[i].deviceFree)
	}
	f := judge(e)
	f.remark(ServedInReplay)
	w.add(f, s)
}

func (w *Watcher) walk(f *Failure, s *replay.Step) {
	request, live := s.Allocation.Request, s.Live()
	var heap []segment
	var otherStreams, otherPools int64
	for _, held := range s.Segments() {
		var next segment
		next.pieces, live = w.piecesOf(held, live)
		switch free := next.measure().Free; {
		case held.Pool != request.Pool && w.keepsPools(held):
			next.elsewhere, otherPools = w.poolName(held.Pool), otherPools+free
		case held.Stream != request.Stream && !w.result.Settings.Policy.CrossStream:
			next.elsewhere, otherStreams = usage.StreamName(held.Stream), otherStreams+free
		}
		heap, w.walked = append(heap, next), w.walked+len(next.pieces)
	}
	f.inspect(heap)
	if f.Cause == Capacity {
		f.Holders = holdersOf(heap)
	}
	f.OtherStreams, f.OtherPools, w.stranded = &otherStreams, &otherPools, w.stranded || otherStreams > 0
	if f.Cause == Fragmentation && f.usableHole >= request.Size {
		f.remark(HoleNotUsable)
	}
}

func (w *Watcher) poolName(pool uint32) string {
	if pool == 0 {
		return "the default pool"
	}
	return "pool " + w.in.Trace.Pool(trace.PoolID(pool))
}

// keepsPools tells a segment of the default pool from one of a policy that has no pools.
func (w *Watcher) keepsPools(held policies.Segment) bool {
	return held.Pool != 0 || !w.result.Settings.Policy.CrossStream
}

// piecesOf lays out a segment from its holes and the first of the live blocks, and returns the other blocks.
func (w *Watcher) piecesOf(held policies.Segment, live []replay.Allocation) ([]piece, []replay.Allocation) {
	var pieces []piece
	for _, hole := range held.Holes {
		pieces = append(pieces, piece{addr: hole.Addr, size: hole.Size})
	}
	for ; len(live) > 0 && live[0].Block.Addr < held.End(); live = live[1:] {
		if a := &live[0]; a.Block.Size > 0 {
			pieces = append(pieces, piece{a.Block.Addr, a.Block.Size, true, w.sites.Of(a.Stack), &a.Row})
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.addr, b.addr) })
	return pieces, live
}

// Findings returns the verdicts once the replay has ended, and replays further to find what avoids the failures.
func (w *Watcher) Findings(ctx context.Context) (findings *Findings, err error) {
	if len(w.failed) > 0 {
		w.findings.Remedies, err = w.findRemedies(ctx)
	}
	return w.findings, err
}
