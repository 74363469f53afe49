package explore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/plots/internal/watch"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// mostThinnedSegments bounds the segments of a thinned run. The largest are kept.
const mostThinnedSegments = 100_000

// layout watches one replay of a recording.
type layout struct {
	*recording
	// blocks go with the requests. The states are those of the first moments, up to reached.
	blocks   []block
	states   []stateFrom
	reached  int
	segments []segment
	purposes dictionary[purpose]

	now   state
	watch watch.Segments
	// live has, by Allocation.Index, the place in blocks, or -1 for a request that is not listed.
	live                      []int
	nextRequest, nextLandmark int
	restored                  bool
}

type block struct {
	policies.Block
	served       bool
	asked, freed int64
}

type state struct {
	reserved, limit int64
	stale           bool
	// ledger is taken only for a thinned run. The script adds up any other run's from its blocks.
	ledger *replay.Ledger
}

// stateFrom holds from a moment up to the next one's.
type stateFrom struct {
	state
	moment int
}

type segment struct {
	policies.Extent
	held    watch.Span
	purpose int32
}

// purpose is what tells which requests a segment serves.
type purpose struct {
	label   string
	stream  uint64
	private bool
}

func (r *recording) encodeLayout(ctx context.Context, replay Replay) (string, error) {
	l := &layout{recording: r, blocks: make([]block, len(r.requests))}
	l.watch.Report = l.addSegment
	replay.Options.Observe = l.observe
	if _, err := r.Input.Run(ctx, replay.Options); err != nil {
		return "", err
	}
	l.watch.Finish(r.span.To)
	l.reach(r.span.To)
	if r.thinned {
		l.trimSegments()
	}
	return l.encode()
}

// reach gives the current state to all moments before a row.
func (l *layout) reach(row int64) {
	first := l.reached
	for l.reached < len(l.moments) && l.moments[l.reached] < row {
		l.reached++
	}
	if l.reached > first && (first == 0 || l.states[len(l.states)-1].state != l.now) {
		l.states = append(l.states, stateFrom{l.now, first})
	}
}

func (l *layout) observe(step *replay.Step) error {
	l.reach(step.Row)
	l.follow(step)
	for l.nextLandmark < len(l.landmarks) && l.landmarks[l.nextLandmark] < step.Row {
		l.nextLandmark++
	}
	landmark := l.nextLandmark < len(l.landmarks) && l.landmarks[l.nextLandmark] == step.Row
	shown := l.thinned && l.reached < len(l.moments) && l.moments[l.reached] == step.Row
	l.watch.Observe(step, landmark || shown)
	l.now.reserved, l.now.limit, l.now.stale = step.Reserved, step.Limit(), l.watch.Stale()
	// A restored heap is whole at its Restored step, and its blocks' steps change nothing.
	l.restored = step.Op == replay.Restored || l.restored && step.Op == replay.Allocated && step.Event.Kind == trace.StartBlock
	opening := l.thinned && step.Row == l.opening && (step.Op == replay.Restored || !l.restored)
	if (shown || opening) && watch.AtRest(step) {
		l.now.ledger = new(step.Ledger())
	}
	return nil
}

func (l *layout) follow(step *replay.Step) {
	switch a := step.Allocation; step.Op {
	case replay.Allocated:
		place, listed := l.placeOf(a.Row)
		if listed {
			l.blocks[place] = block{a.Block, true, l.span.To, l.span.To}
		} else {
			place = -1
		}
		l.live = setAt(l.live, a.Index, place)
	case replay.FreeAsked:
		if place := l.live[a.Index]; place >= 0 {
			l.blocks[place].asked = step.Row
		}
	case replay.Freed:
		if place := l.live[a.Index]; place >= 0 {
			b := &l.blocks[place]
			b.freed = freedRow(step)
			b.asked = min(b.asked, b.freed)
		}
	}
}

// placeOf finds a request by its row. It is nearly always the one after the last.
func (l *layout) placeOf(row int64) (place int, listed bool) {
	if place = l.nextRequest; place < len(l.requests) && l.requests[place].row == row {
		listed = true
	} else {
		place, listed = slices.BinarySearchFunc(l.requests, row, func(q request, row int64) int { return cmp.Compare(q.row, row) })
	}
	if listed {
		l.nextRequest = place + 1
	}
	return place, listed
}

func (l *layout) addSegment(s policies.Segment, held watch.Span) {
	if anyWithin(l.moments, held) {
		l.segments = append(l.segments, segment{s.Extent, held, l.purposes.number(purpose{s.Label, s.Stream, s.Pool != 0})})
	}
	if l.thinned && len(l.segments) >= 2*mostThinnedSegments {
		l.trimSegments()
	}
}

func (l *layout) trimSegments() {
	area := func(s segment) float64 { return float64(s.Size) * float64(s.held.To-s.held.From) }
	slices.SortStableFunc(l.segments, func(a, b segment) int { return cmp.Compare(area(b), area(a)) })
	l.segments = l.segments[:min(len(l.segments), mostThinnedSegments)]
}

// layoutHeader is described with the columns in script/types.d.ts.
type layoutHeader struct {
	Space    int64    `json:"space"`
	Bases    []string `json:"bases"`
	Purposes []string `json:"purposes"`
}

func (l *layout) encode() (string, error) {
	var space watch.Space
	for _, s := range l.segments {
		space.Add(s.Extent)
	}
	for _, b := range l.blocks {
		if b.Size > 0 {
			space.Add(policies.Extent{Addr: b.Addr, Size: b.Size})
		}
	}
	space.Settle()
	header, runs := layoutHeader{Space: space.Size(), Bases: []string{}}, space.Runs()
	for _, run := range runs {
		header.Bases = append(header.Bases, fmt.Sprintf("%#x", run.Addr))
	}
	out := &blob{Header: &header}
	out.steps("baseOffset", len(runs), func(i int) int64 { return space.Offset(runs[i].Addr) })
	l.encodeBlocks(out, &space)
	l.encodeSegments(out, &space)
	for _, p := range l.purposes.keys {
		header.Purposes = append(header.Purposes, p.String())
	}
	l.encodeStates(out)
	return out.encode()
}

func (l *layout) encodeBlocks(out *blob, space *watch.Space) {
	served := func(name string, value func(q *request, b *block) int64) {
		out.values(name, len(l.blocks), func(i int) int64 {
			if !l.blocks[i].served {
				return 0
			}
			return value(&l.requests[i], &l.blocks[i])
		})
	}
	served("served", func(*request, *block) int64 { return 1 })
	served("offset", func(_ *request, b *block) int64 { return space.Offset(b.Addr) })
	// The rounded size is stored in the policy's own unit, where it takes a byte, as the rounding itself would not.
	unit := l.roundingUnit()
	out.values("roundingUnit", 1, func(int) int64 { return unit })
	served("extraUnits", func(q *request, b *block) int64 { return b.Rounded/unit - (q.size+unit-1)/unit })
	served("tail", func(_ *request, b *block) int64 { return b.Size - b.Rounded })
	served("freedLater", func(q *request, b *block) int64 { return b.freed - q.freed })
	served("wait", func(_ *request, b *block) int64 { return b.freed - b.asked })
}

func (l *layout) roundingUnit() (unit int64) {
	for _, b := range l.blocks {
		unit = units.GCD(unit, b.Rounded)
	}
	return max(unit, 1)
}

func (l *layout) encodeSegments(out *blob, space *watch.Space) {
	all := l.segments
	slices.SortFunc(all, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.held.From, b.held.From), cmp.Compare(a.Addr, b.Addr))
	})
	out.steps("segmentRow", len(all), func(i int) int64 { return all[i].held.From })
	out.values("segmentLife", len(all), func(i int) int64 { return all[i].held.To - all[i].held.From })
	out.values("segmentOffset", len(all), func(i int) int64 { return space.Offset(all[i].Addr) })
	out.values("segmentSize", len(all), func(i int) int64 { return all[i].Size })
	out.values("segmentPurpose", len(all), func(i int) int64 { return int64(all[i].purpose) })
}

// String reads as "small, stream 7".
func (p purpose) String() string {
	parts := []string{p.label}
	if p.stream != 0 {
		parts = append(parts, explain.StreamName(p.stream))
	}
	if p.private {
		parts = append(parts, "private pool")
	}
	return joinPresent(parts, ", ")
}

func (l *layout) encodeStates(out *blob) {
	series := func(name string, value func(state) int64) {
		out.stairs(name, l.reached, len(l.states), func(i int) (int, int64) { return l.states[i].moment, value(l.states[i].state) })
	}
	series("reserved", func(s state) int64 { return s.reserved })
	series("limit", func(s state) int64 { return s.limit })
	series("stale", func(s state) int64 {
		if s.stale {
			return 1
		}
		return 0
	})
	if !l.thinned {
		return
	}
	for part := range words.LedgerParts(replay.Ledger{}) {
		series(fmt.Sprint("ledger", part), func(s state) int64 { return words.LedgerParts(*cmp.Or(s.ledger, &replay.Ledger{}))[part].Bytes })
	}
}
