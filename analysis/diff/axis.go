package diff

import (
	"iter"

	"github.com/allocsim/allocsim/analysis/internal/difference"
	"github.com/allocsim/allocsim/analysis/internal/whole"
)

// Point is the requested bytes of both runs at one place. Where it stands for
// several allocations it has each run's highest, so no peak is lost.
type Point struct {
	// Position counts the allocations of either run so far, a pair as one.
	Position int64
	A, B     int64
	// Cause accounts for the most of the gap between the runs here, and is empty if there is none.
	Cause Name
}

func curvesOf(all *difference.Report) (points []Point) {
	for _, p := range all.Curves {
		points = append(points, Point{p.Position, p.A, p.B, Name(p.Cause)})
	}
	return points
}

// Position is one place on the axis along which two runs are aligned. Index 0 is A, and 1 is B.
type Position struct {
	// Event is the allocation's row in each trace, or -1 in a run that does not make it.
	Event [2]int64
	// Overdue is -1, except for the run in which the buffer lives longer. There it is
	// the row from which the buffer is still live although the other run has freed it.
	Overdue [2]int64
}

// Positions visits every allocation of either run in order, and a pair as one.
func (r *Report) Positions() iter.Seq[Position] {
	return func(yield func(Position) bool) {
		whole.Of(r).Positions()(func(p difference.Position) bool { return yield(Position(p)) })
	}
}
