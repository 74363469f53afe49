// Package explore packs replays into the data that the report's script shows.
//
// A run's data is its moments and its requests, which all policies share, and a layout for each
// policy: where each block lay, when it was freed, and which segments the policy held. Every
// label and every block's bytes come from the analyses, so the script only adds up and draws.
package explore

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/plots/internal/watch"
	"github.com/allocsim/allocsim/replay"
)

// Source is one trace and the replays of it to show.
type Source struct {
	Name  string
	Input *replay.Input
	// Labeller names the allocations of the input.
	Labeller *explain.Labeller
	// Replays differ in policy or limit. The first is the one that the page explains.
	Replays []Replay
	Peak    Peak
	// Pairing, if not nil, aligns the run with another.
	Pairing *Pairing
}

// Peak is the run's peak of requested bytes as the page's answer gives it, and the name of the replay that has it.
type Peak struct {
	Bytes  int64  `json:"bytes"`
	Row    int64  `json:"row"`
	Policy string `json:"policy"`
}

// Replay is a replay that has been made once already.
type Replay struct {
	Name    string
	Options replay.Options
	Result  *replay.Result
}

// Pairing places a run's allocations on an axis that it shares with another run.
type Pairing struct {
	// Rows are those of the run's allocations, and Positions their places on the axis. Both rise.
	Rows, Positions []int64
	// Overdue has, by the row of an allocation that outlived its partner, the row from which it did.
	Overdue map[int64]int64
}

// Budget bounds one run's data.
type Budget struct {
	// A run with more Events or more Blocks is thinned to some moments and its larger blocks.
	Events, Blocks int
	// Bytes bounds the encoded size. Layouts other than the first are left out to keep to it.
	Bytes int
}

// BudgetFor returns the budget of each of so many runs on one page.
func BudgetFor(runs int) Budget {
	shares := max(runs, 2)
	return Budget{Events: max(3_000_000/shares, 50_000), Blocks: max(1_300_000/shares, 20_000), Bytes: 23_000_000 / runs}
}

// Run is the encoded data of a source.
type Run struct {
	Name    string   `json:"name"`
	Data    string   `json:"-"`
	Layouts []Layout `json:"layouts"`
	Peak    Peak     `json:"peak"`

	// Moments and Blocks count what the data holds, and AllBlocks what the run had.
	Moments, Blocks, AllBlocks int `json:"-"`
	// FirstFailure is the row of the first request that the first replay could not serve, or nil.
	FirstFailure *int64 `json:"-"`
	// Thinned says that the data holds only some of the moments and blocks.
	Thinned bool `json:"-"`
}

// Layout is the encoded data of one replay.
type Layout struct {
	Name string `json:"name"`
	Data string `json:"-"`
}

// Pack replays the source again, on all cores, and encodes what it sees.
func Pack(ctx context.Context, source Source, budget Budget) (*Run, error) {
	r := &recording{Source: source}
	data, err := parallel.OnCore(ctx, func() (_ string, err error) {
		if r.span, err = watch.SpanOf(ctx, source.Input, source.Replays[0].Options); err != nil {
			return "", err
		}
		// The span leaves out the starting heap, which may be the peak.
		if source.Replays[0].Options.From == 0 && source.Peak.Bytes > 0 {
			r.span.From = min(r.span.From, source.Peak.Row)
		}
		if err := r.choose(ctx, budget); err != nil {
			return "", err
		}
		return r.encode(ctx)
	})
	if err != nil {
		return nil, err
	}
	run := &Run{Name: source.Name, Data: data, Peak: source.Peak, Moments: len(r.moments), Blocks: len(r.requests), AllBlocks: r.allRequests, Thinned: r.thinned}
	if i := slices.IndexFunc(r.requests, func(q request) bool { return q.failed && q.row >= r.span.From }); i >= 0 {
		run.FirstFailure = &r.requests[i].row
	}
	run.Layouts, err = r.layouts(ctx, budget.Bytes-len(data))
	return run, err
}

// layouts encodes the first replay, and as many others as have room in so many bytes.
func (r *recording) layouts(ctx context.Context, room int) ([]Layout, error) {
	encode := func(ctx context.Context, replay Replay) (Layout, error) {
		data, err := parallel.OnCore(ctx, func() (string, error) { return r.encodeLayout(ctx, replay) })
		return Layout{replay.Name, data}, err
	}
	first, err := encode(ctx, r.Replays[0])
	if err != nil {
		return nil, err
	}
	// The first layout's size is a fair guess at another's, and saves replaying those that have no room.
	room -= len(first.Data)
	rest := r.Replays[1:]
	others, err := parallel.Map(ctx, rest[:min(max(room, 0)/len(first.Data), len(rest))], encode)
	layouts := []Layout{first}
	for _, layout := range others {
		if len(layout.Data) <= room {
			layouts, room = append(layouts, layout), room-len(layout.Data)
		}
	}
	return layouts, err
}
