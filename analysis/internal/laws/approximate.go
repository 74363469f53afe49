package laws

import "math"

// The laws here are for sizes that follow none exactly. Each is a fixed part plus a multiple of a
// product, and gives the size at one point, the anchor, where the size must not be Missing.

// Nearest returns the least-squares line along the product that suits the sizes best, and its largest miss in bytes.
func (f *Fitter) Nearest(sizes []int64, anchor int, degrees []Degree) (nearest Law, miss int64) {
	miss = math.MaxInt64
	for _, d := range degrees {
		c, size := f.column(d.product()), float64(sizes[anchor])
		var along, spread float64
		for i, other := range sizes {
			if step := c.values[i] - c.values[anchor]; other != Missing {
				along, spread = along+step*(float64(other)-size), spread+step*step
			}
		}
		slope := size / c.values[anchor]
		if spread > 0 {
			slope = min(max(along/spread, 0), slope)
		}
		law := c.line(sizes, anchor, slope)
		if worst := f.largestMiss(law, sizes); worst < miss {
			nearest, miss = law, worst
		}
	}
	return nearest, miss
}

func (f *Fitter) largestMiss(law Law, sizes []int64) (worst int64) {
	for i, size := range sizes {
		if miss := law.At(f.points[i]) - size; size != Missing {
			worst = max(worst, miss, -miss)
		}
	}
	return worst
}

// Outgrows reports whether the sizes grow clearly faster than a product, and do so from each run to the next.
func (f *Fitter) Outgrows(sizes []int64, d Degree) bool {
	const clearly = 1.5
	c, most := f.column(d.product()), 0.0
	for i, size := range sizes {
		for j, smaller := range sizes {
			if c.values[j] >= c.values[i] {
				continue
			}
			gain := float64(size) / c.values[i] / (float64(smaller) / c.values[j])
			if min(size, smaller) <= 0 || gain <= 1 {
				return false
			}
			most = max(most, gain)
		}
	}
	return most > clearly
}

// Proportional returns the law of a size that has no fixed part.
func (f *Fitter) Proportional(sizes []int64, anchor int, d Degree) Law {
	c := f.column(d.product())
	return c.line(sizes, anchor, float64(sizes[anchor])/c.values[anchor])
}

// Steady returns the law of a size that is a steadily growing part plus an extra that jumps about. A cuDNN
// workspace is like that: copies of the operands, plus whatever the chosen kernel needs. Since the extra is never
// negative, the slope is the steepest between any two runs that does not give some run more than it asked for.
func (f *Fitter) Steady(sizes []int64, anchor int, d Degree) Law {
	c, most := f.column(d.product()), math.Inf(1)
	var slopes []float64
	for i, size := range sizes {
		if size == Missing {
			continue
		}
		most = min(most, float64(size)/c.values[i])
		for j, other := range sizes[:i] {
			if other != Missing && c.values[i] != c.values[j] {
				slopes = append(slopes, float64(size-other)/(c.values[i]-c.values[j]))
			}
		}
	}
	steepest := math.Inf(-1)
	for _, slope := range slopes {
		if slope <= most {
			steepest = max(steepest, slope)
		}
	}
	if math.IsInf(steepest, -1) {
		steepest = most
	}
	return c.line(sizes, anchor, max(steepest, 0))
}

func (c *column) line(sizes []int64, anchor int, slope float64) Law {
	return Law{{float64(sizes[anchor]) - slope*c.values[anchor], nil}, {slope, c.product}}
}
