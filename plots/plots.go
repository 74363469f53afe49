// Package plots draws replays and the results of analyses, as figures for a paper
// and as a report that can be explored in a browser.
//
// The size of a figure does not grow with its trace, and the same input gives the same bytes.
package plots

import (
	"context"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/plots/internal/figures"
	"github.com/allocsim/allocsim/replay"
)

// Run is a trace and the options to replay it with.
type Run struct {
	Input   *replay.Input
	Options replay.Options
	// At is the moment that [Alignment] and [Layers] show, by default the peak of requested bytes.
	At explain.Point
	// Replay, if set, replaces Input.Run for [Timeline], which calls it once. It may replay on a GPU.
	Replay func(replay.Options) (*replay.Result, error)
}

func subjects(runs []Run) []figures.Subject {
	all := make([]figures.Subject, len(runs))
	for i, run := range runs {
		all[i] = figures.Subject(run)
	}
	return all
}

// Timeline draws requested, allocated and reserved bytes against events, with the runs overlaid.
func Timeline(ctx context.Context, runs ...Run) (*Figure, error) {
	return figureOrError(figures.Timeline(ctx, subjects(runs)))
}

// Heap draws addresses against events: a rectangle for each block, and a panel for each run.
func Heap(ctx context.Context, runs ...Run) (*Figure, error) {
	return figureOrError(figures.Heap(ctx, subjects(runs)))
}

// Alignment draws the bytes lost to rounding in each class of request sizes.
func Alignment(ctx context.Context, runs ...Run) (*Figure, error) {
	return figureOrError(figures.Alignment(ctx, subjects(runs)))
}

// Layers draws the live bytes of the heaviest layers. It fails for a trace without scopes and stacks.
func Layers(ctx context.Context, runs ...Run) (*Figure, error) {
	return figureOrError(figures.Layers(ctx, subjects(runs)))
}

// Diff draws the requested bytes of two runs along their paired allocations, and shades the gap by its cause.
func Diff(ctx context.Context, a, b Run) (*Figure, error) {
	report, err := diff.Compare(ctx, a.Input, b.Input, a.Options, b.Options)
	if err != nil {
		return nil, err
	}
	return figureOf(figures.Diff(a.Input, b.Input, report)), nil
}

// Waste draws where each policy's reserved bytes are at the peak of requested bytes, as a stacked bar.
func Waste(c *compare.Comparison) *Figure { return figureOf(figures.Waste(c)) }

// WasteAt is [Waste] at chosen moments, one for each of the comparison's groups.
func WasteAt(ctx context.Context, c *compare.Comparison, at []explain.Point) (*Figure, error) {
	return figureOrError(figures.WasteAt(ctx, c, at))
}

// Sweep draws peak reserved bytes and OOMs against the values of an option.
// With the zero [compare.Sweep] it draws them against the comparison's limits.
func Sweep(c *compare.Comparison, option compare.Sweep) *Figure {
	if option.Key == "" {
		return figureOf(figures.LimitSweep(c))
	}
	return figureOf(figures.OptionSweep(c, option))
}
