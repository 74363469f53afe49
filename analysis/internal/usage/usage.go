// Package usage says where the bytes were at one moment of a replay: the ledger,
// and the live blocks by call site, size class, stream and layer.
package usage

import (
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Point names a moment of a replay.
type Point struct {
	// Name is one of the three peaks, or Event.
	Name string
	// Row is the event after which an Event point lies.
	Row int64
}

// The names of points.
const (
	PeakReserved  = "peak-reserved"
	PeakRequested = "peak-requested"
	PeakAllocated = "peak-allocated"
	Event         = "event"
)

// Moment is a point, as found in a replay.
type Moment struct {
	Point string `json:"point"`
	replay.Moment
}

// Locate finds a point in the replay that gave the result.
func Locate(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result, point Point) (Moment, error) {
	switch point.Name {
	case PeakReserved:
		return Moment{point.Name, result.PeakReserved}, nil
	case PeakRequested:
		return Moment{point.Name, result.PeakRequested}, nil
	case PeakAllocated:
		return Moment{point.Name, result.PeakAllocated}, nil
	}
	if point.Row < options.From || options.To > 0 && point.Row >= options.To {
		return Moment{}, fmt.Errorf("event %d lies outside the events from --from to --to", point.Row)
	}
	last := replay.Moment{Seq: beforeFirstStep}
	options.Observe = func(s *replay.Step) error {
		if s.Row > point.Row {
			return replay.ErrStop
		}
		last = s.Moment
		return nil
	}
	_, err := in.Run(ctx, options)
	last.Row = point.Row
	return Moment{Event, last}, err
}

const beforeFirstStep = -1

// Usage is the heap at one moment, and what each group of allocations did over the whole replay.
type Usage struct {
	At     Moment        `json:"at"`
	Ledger replay.Ledger `json:"ledger"`
	// Total covers all allocations, and each list of groups adds up to it.
	Total Figures `json:"total"`
	// Sites and Streams come by falling live bytes, and Sizes by rising size.
	Sites   []Group `json:"sites"`
	Sizes   []Group `json:"sizes"`
	Streams []Group `json:"streams"`
	Layers  *Layers `json:"layers,omitempty"`
}

// Figures describe a group of allocations.
type Figures struct {
	// Live is the group at the chosen moment: in use or awaiting free.
	Live Blocks `json:"live"`
	// All is every allocation that the group made.
	All Blocks `json:"all"`
	// OwnPeak is the most requested bytes that the group had at any one time.
	OwnPeak int64 `json:"own_peak_bytes"`
}

// Blocks sums up some allocations. Alignment overhead is their Rounding.
type Blocks struct {
	Count        int64 `json:"blocks"`
	Requested    int64 `json:"requested_bytes"`
	Rounding     int64 `json:"rounding_bytes"`
	UnsplitTails int64 `json:"unsplit_tail_bytes"`
}

// Waste returns the bytes of the blocks that nobody asked for.
func (b Blocks) Waste() int64 { return b.Rounding + b.UnsplitTails }

// Add adds other blocks to these, or with a sign of -1 takes them away.
func (b *Blocks) Add(other Blocks, sign int64) {
	b.Count += sign * other.Count
	b.Requested += sign * other.Requested
	b.Rounding += sign * other.Rounding
	b.UnsplitTails += sign * other.UnsplitTails
}

func blocksOf(a *replay.Allocation) Blocks {
	return Blocks{1, a.Request.Size, a.Block.Rounded - a.Request.Size, a.Block.Size - a.Block.Rounded}
}

// mostInAll stops a sum over a whole run from overflowing.
const mostInAll = 1 << 62

// tally keeps a group's figures as a replay goes on.
type tally struct {
	Figures
	now Blocks
}

// change takes in (+1) or gives up (-1) a block. Only what is counted enters the peak and the sums.
func (t *tally) change(block Blocks, sign int64, counted bool) {
	before := t.now.Requested
	t.now.Add(block, sign)
	if counted {
		t.OwnPeak = max(t.OwnPeak, before, t.now.Requested)
		if sign > 0 {
			t.All.Add(block, 1)
			t.All.Requested = min(t.All.Requested, mostInAll)
		}
	}
}

func (t *tally) figures() Figures {
	figures := t.Figures
	figures.OwnPeak = max(figures.OwnPeak, t.now.Requested)
	return figures
}

// Watcher gathers a Usage from the steps of a replay.
type Watcher struct {
	usage     Usage
	from      int64
	taken     bool
	total     tally
	groupings []*grouping
	layers    *layerTree
}

// Fields are what a Watcher needs of each event.
const Fields = trace.FieldStack | trace.FieldScope

// NewWatcher watches for a moment that Locate found under the same options.
func NewWatcher(in *replay.Input, options replay.Options, at Moment, withLayers bool) *Watcher {
	w := &Watcher{usage: Usage{At: at}, from: options.From, taken: at.Seq == beforeFirstStep}
	w.groupings = []*grouping{bySite(in.Trace.Symbols), bySize(), byStream()}
	if withLayers {
		w.layers = newLayerTree(in)
	}
	return w
}

// Observe takes one step.
func (w *Watcher) Observe(s *replay.Step) {
	counted := s.Row >= w.from
	switch s.Op {
	case replay.Allocated:
		w.change(s.Allocation, +1, counted)
	case replay.Freed:
		w.change(s.Allocation, -1, counted)
	}
	if w.layers != nil {
		w.layers.observe(s, counted)
	}
	// The totals of a restored heap run ahead of the steps that introduce its blocks.
	if !w.taken && s.Seq >= w.usage.At.Seq && w.total.now.Requested == s.Requested {
		w.take(s)
	}
}

func (w *Watcher) change(a *replay.Allocation, sign int64, counted bool) {
	block := blocksOf(a)
	w.total.change(block, sign, counted)
	for _, g := range w.groupings {
		g.tallyOf(a).change(block, sign, counted)
	}
}

func (w *Watcher) take(s *replay.Step) {
	w.taken, w.usage.Ledger, w.total.Live = true, s.Ledger(), w.total.now
	for _, g := range w.groupings {
		for i := range g.tallies {
			g.tallies[i].Live = g.tallies[i].now
		}
	}
	if w.layers != nil {
		w.layers.take()
	}
}

// Usage returns what was seen, once the replay has ended.
func (w *Watcher) Usage() *Usage {
	u := w.usage
	u.Total = w.total.figures()
	u.Sites, u.Sizes, u.Streams = w.groupings[0].groups(), w.groupings[1].groups(), w.groupings[2].groups()
	slices.SortStableFunc(u.Sites, byLiveBytes)
	slices.SortStableFunc(u.Streams, byLiveBytes)
	if w.layers != nil {
		u.Layers = w.layers.result()
	}
	return &u
}

// At replays the input once more, to give its Usage, with layers, at a point of an earlier result.
func At(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result, point Point) (*Usage, error) {
	at, err := Locate(ctx, in, options, result, point)
	if err != nil {
		return nil, err
	}
	w := NewWatcher(in, options, at, true)
	options.Fields |= Fields
	options.Observe = func(s *replay.Step) error {
		w.Observe(s)
		return nil
	}
	if _, err := in.Run(ctx, options); err != nil {
		return nil, err
	}
	return w.Usage(), nil
}
