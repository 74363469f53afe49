package compare

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/internal/units"
)

const (
	frontierPoints = 24
	// A frontier ends between these multiples of the highest limit that any policy needs to be fast.
	leastReach, mostReach = 1.12, 2
)

// Frontier trades memory for time. For each row of the group it returns rising limits, from
// the row's smallest on, with the slowdown under each. A limit that fails has no Result.
func (g *Group) Frontier(ctx context.Context) ([][]Threshold, error) {
	if g.Pace.ByFlushes {
		return nil, fmt.Errorf("%s was emulated and has no times, so it has no slowdown to draw: give --step-time", g.Input.Trace.Name)
	}
	top := g.frontierEnd()
	task := progress.Start(ctx, "tracing the frontier", int64(len(g.Rows)*frontierPoints))
	defer task.Finish()
	return parallel.Map(ctx, g.Rows, func(ctx context.Context, row Row) ([]Threshold, error) {
		if !row.Smallest.Found() {
			return nil, nil
		}
		return parallel.Map(ctx, frontierLimits(row, top), func(ctx context.Context, limit int64) (Threshold, error) {
			defer task.Add(1)
			found, err := row.search.Try(ctx, budget.Fitting, limit)
			found.Limit = limit
			return found, err
		})
	})
}

// frontierEnd lies past the highest peak where it can, since a limit above its peak costs a policy nothing.
func (g *Group) frontierEnd() float64 {
	var needed, peak int64
	for _, row := range g.Rows {
		needed, peak = max(needed, row.Smallest.Limit, row.Fast.Limit), max(peak, row.Result.PeakReserved.Reserved)
	}
	return min(leastReach*float64(max(needed, peak)), mostReach*float64(needed))
}

// frontierLimits lie closer together near the smallest limit, where the slowdown changes most.
func frontierLimits(row Row, top float64) []int64 {
	smallest := float64(row.Smallest.Limit)
	limits := []int64{max(row.Smallest.Limit, row.Fast.Limit)}
	for i := range frontierPoints - 1 {
		along := float64(i) / (frontierPoints - 2)
		limits = append(limits, units.RoundUp(int64(smallest*math.Pow(top/smallest, math.Pow(along, 2.5))), budget.Step))
	}
	slices.Sort(limits)
	return slices.Compact(limits)
}
