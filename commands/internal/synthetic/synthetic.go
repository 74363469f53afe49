// Package synthetic makes traces from simple patterns. The same recipe gives the
// same events on every machine.
package synthetic

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

// maxLive keeps the generator's own memory within a few gigabytes.
const maxLive = 20_000_000

// Recipe says what to make. Its fields are named as the flags of the generate command.
type Recipe struct {
	Sizes     string `json:"sizes"`
	Lifetimes string `json:"lifetimes"`
	// Events is the number of rows. The blocks that are live at the end stay so.
	Events int64 `json:"events"`
	// Live is the most blocks that are live at once.
	Live    int    `json:"live"`
	MinSize int64  `json:"min_size_bytes"`
	MaxSize int64  `json:"max_size_bytes"`
	Streams int    `json:"streams"`
	Seed    uint64 `json:"seed"`
}

// String returns the flags that make this trace again.
func (r Recipe) String() string {
	return fmt.Sprintf("--sizes %s --lifetimes %s --events %d --live %d --min-size %s --max-size %s --streams %d --seed %d",
		r.Sizes, r.Lifetimes, r.Events, r.Live, units.Exact(r.MinSize), units.Exact(r.MaxSize), r.Streams, r.Seed)
}

func (r Recipe) check() error {
	switch {
	case r.Events < 1 || r.Live < 1 || r.Streams < 1 || r.MinSize < 1:
		return fmt.Errorf("--events, --live, --streams and --min-size must each be at least 1")
	case r.MaxSize < r.MinSize:
		return fmt.Errorf("--max-size %s is below --min-size %s", units.Exact(r.MaxSize), units.Exact(r.MinSize))
	case r.Live > maxLive:
		return fmt.Errorf("--live %d is above the largest value, %d", r.Live, maxLive)
	case r.MaxSize > trace.MaxSize/int64(r.Live):
		return fmt.Errorf("%s of up to %s could exceed 1 PiB: lower --live or --max-size", units.Plural(r.Live, "block"), units.Bytes(r.MaxSize))
	case r.Sizes == "powers" && log2(2*r.MinSize-1) > log2(r.MaxSize):
		return fmt.Errorf("no power of two lies between --min-size %s and --max-size %s", units.Exact(r.MinSize), units.Exact(r.MaxSize))
	}
	return nil
}

func find(flag, name string, patterns []Pattern) (Pattern, error) {
	var names []string
	for _, pattern := range patterns {
		if pattern.Name == name {
			return pattern, nil
		}
		names = append(names, pattern.Name)
	}
	return Pattern{}, fmt.Errorf("--%s: %q is not one of %s", flag, name, strings.Join(names, ", "))
}

// Generate makes the trace, which the caller must close.
func Generate(ctx context.Context, recipe Recipe) (*trace.Trace, error) {
	sizes, err := find("sizes", recipe.Sizes, Sizes)
	if err != nil {
		return nil, err
	}
	lifetimes, err := find("lifetimes", recipe.Lifetimes, Lifetimes)
	if err != nil {
		return nil, err
	}
	if err := recipe.check(); err != nil {
		return nil, err
	}
	g := &generator{Recipe: recipe, size: sizes.size, random: rand.New(rand.NewPCG(recipe.Seed, 0)), builder: trace.NewBuilder()}
	defer g.builder.Discard()
	g.builder.Meta = trace.Meta{Source: "generate", Synthetic: true, FlushesRecorded: true, Command: strings.Fields("allocsim generate " + recipe.String())}
	if err := g.run(ctx, lifetimes.cycle); err != nil {
		return nil, err
	}
	return g.builder.Finish()
}

type block struct {
	id, size int64
	stream   uint64
}

type generator struct {
	Recipe
	size    func(*generator) int64
	random  *rand.Rand
	builder *trace.Builder

	live            []block
	oldest          int
	written, lastID int64
	err             error
}

// run fills the live set and then turns it over until the trace is long enough.
func (g *generator) run(ctx context.Context, cycle func(*generator)) error {
	task := progress.Start(ctx, "generating", g.Events)
	defer task.Finish()
	for g.written < g.Events && g.err == nil && ctx.Err() == nil {
		before := g.written
		if len(g.live) < g.Live {
			g.live = append(g.live, g.alloc(g.size(g)))
		} else {
			cycle(g)
		}
		task.Add(g.written - before)
	}
	return cmp.Or(g.err, ctx.Err())
}

// add drops the events beyond the last, so that a pattern need not look for the end.
func (g *generator) add(event trace.Event) {
	if g.written < g.Events && g.err == nil {
		g.written, g.err = g.written+1, g.builder.Add(event)
	}
}

func (g *generator) alloc(size int64) block {
	g.lastID++
	b := block{g.lastID, size, g.random.Uint64N(uint64(g.Streams))}
	g.add(trace.Event{Kind: trace.Alloc, ID: b.id, Size: b.size, Stream: b.stream, Known: trace.FieldStream})
	return b
}

func (g *generator) free(b block) {
	g.add(trace.Event{Kind: trace.Free, ID: b.id, Stream: b.stream, Known: trace.FieldStream})
}
