package plots

import (
	"context"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/plots/internal/figures"
)

// Frontier draws estimated slowdown against the limit over the lower bound, with a curve
// for each policy and a panel for each trace. It replays each policy under some 24 more limits.
func Frontier(ctx context.Context, c *compare.Comparison) (*Figure, error) {
	return figureOrError(figures.Frontier(ctx, c))
}

// Bars draws one measure, with a group of bars for each trace and one for the geometric means.
func Bars(c *compare.Comparison, measure compare.Measure) (*Figure, error) {
	return figureOrError(figures.Bars(c, measure))
}
