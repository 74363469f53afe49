package laws

import (
	"cmp"
	"math"
	"slices"
)

const (
	// maxDegree allows attention over an image's patches: a batch times the fourth power of the side.
	maxDegree, maxPower = 5, 4
	// maxPadding is the largest multiple to which a length is taken to be padded.
	maxPadding = 256
	// slack absorbs floating-point error, and is far below one byte.
	slack = 0.01
)

// Missing is the size of an allocation in a run that does not make it.
const Missing = -1

// Fitter finds laws for sizes that were measured at the same points.
type Fitter struct {
	points []Point
	linear Degree
	// plain and padded are the laws with one unknown, and sums those with two. Each list has the simplest first.
	plain, padded []column
	sums          [][2]column
}

// column is a product with its value at each point.
type column struct {
	product
	values []float64
}

// NewFitter prepares the candidate laws. There must be at least three different points.
func NewFitter(points []Point) *Fitter {
	f := &Fitter{points: points}
	var varying []int
	for parameter := range MaxParameters {
		if slices.ContainsFunc(points, func(p Point) bool { return p[parameter] != points[0][parameter] }) {
			varying, f.linear[parameter] = append(varying, parameter), 1
		}
	}
	for _, d := range degreesOf(varying) {
		f.plain = append(f.plain, f.column(d.product()))
	}
	for i, high := range f.plain {
		for _, low := range f.plain[:i] {
			if isOffsetOf(low.degree(), high.degree()) {
				f.sums = append(f.sums, [2]column{low, high})
			}
		}
		for _, parameter := range varying {
			f.addPadded(high.product, parameter)
		}
	}
	return f
}

// Linear returns the product of all the parameters that vary.
func (f *Fitter) Linear() Degree { return f.linear }

// Products returns the products of the parameters that are tried, the simplest first.
func (f *Fitter) Products() (degrees []Degree) {
	for _, c := range f.plain {
		degrees = append(degrees, c.degree())
	}
	return degrees
}

func degreesOf(parameters []int) []Degree {
	all := []Degree{{}}
	for _, parameter := range parameters {
		for _, d := range all {
			for d[parameter] = 1; d[parameter] <= maxPower && d.Total() <= maxDegree; d[parameter]++ {
				all = append(all, d)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Degree) int { return cmp.Compare(a.Total(), b.Total()) })
	return all
}

// isOffsetOf reports whether two products come together as they do when a constant is added to
// a length, or to the number of an image's pixels.
func isOffsetOf(low, high Degree) bool {
	for parameter := range low {
		if more := high[parameter] - low[parameter]; more < 0 || more > 2 {
			return false
		}
	}
	return true
}

func (f *Fitter) column(factors product) column {
	c := column{product: factors}
	for _, p := range f.points {
		c.values = append(c.values, factors.at(p))
	}
	return c
}

// addPadded adds the product with one or two factors of a parameter rounded up or down.
func (f *Fitter) addPadded(plain product, parameter int) {
	first := slices.IndexFunc(plain, func(f factor) bool { return f.parameter == parameter })
	for count := 1; count <= min(2, plain.degree()[parameter]); count++ {
		for _, rounded := range roundings(parameter) {
			factors := slices.Clone(plain)
			for i := range count {
				factors[first+i] = rounded
			}
			// With fewer than three different values, any step in a size would pass for padding.
			if steps := slices.Compact(slices.Sorted(slices.Values(f.column(product{rounded}).values))); len(steps) >= 3 && steps[0] > 0 {
				f.padded = append(f.padded, f.column(factors))
			}
		}
	}
}

// roundings has those that round up first, since padding is commoner than cutting off.
func roundings(parameter int) []factor {
	var up, down []factor
	for divisor := int64(2); divisor <= maxPadding; divisor *= 2 {
		up, down = append(up, factor{parameter, divisor - 1, divisor}), append(down, factor{parameter, 0, divisor})
	}
	return append(up, down...)
}

// Exact returns the simplest law that gives the size at every point.
func (f *Fitter) Exact(sizes []int64) (Law, bool) {
	values := make([]float64, len(sizes))
	for i, size := range sizes {
		if size == Missing {
			return nil, false
		}
		values[i] = float64(size)
	}
	if law, found := f.product(values); found {
		return law, true
	}
	if law, found := f.sum(values, slack); found {
		return law, true
	}
	return f.square(values)
}

// product prefers a coefficient that a program could have. Lengths of 100, 200 and 300 that are
// padded to 128 grow in proportion too, but only by a factor of 1.28.
func (f *Fitter) product(values []float64) (odd Law, found bool) {
	const finestStride = 1 << 16
	for _, columns := range [][]column{f.plain, f.padded} {
		for _, c := range columns {
			coefficient := values[0] / c.values[0]
			switch {
			case !c.gives(coefficient, values):
			case math.Mod(values[0]*finestStride, c.values[0]) == 0:
				return Law{{coefficient, c.product}}, true
			case !found:
				odd, found = Law{{coefficient, c.product}}, true
			}
		}
	}
	return odd, found
}

func (c *column) gives(coefficient float64, values []float64) bool {
	for i, value := range values {
		if math.Abs(coefficient*c.values[i]-value) > slack {
			return false
		}
	}
	return true
}

func (f *Fitter) sum(values []float64, tolerance float64) (Law, bool) {
	for _, pair := range f.sums {
		low, high := pair[0].values, pair[1].values
		// The two unknowns are solved from the first point and the one least like it.
		other, determinant := 0, 0.0
		for i := range values {
			if d := low[0]*high[i] - low[i]*high[0]; math.Abs(d) > math.Abs(determinant) {
				other, determinant = i, d
			}
		}
		a := (values[0]*high[other] - values[other]*high[0]) / determinant
		b := (low[0]*values[other] - low[other]*values[0]) / determinant
		holds := determinant != 0 && b > 0
		for i := 0; holds && i < len(values); i++ {
			holds = math.Abs(a*low[i]+b*high[i]-values[i]) <= tolerance
		}
		if holds {
			return Law{{a, pair[0].product}, {b, pair[1].product}}, true
		}
	}
	return nil, false
}

// square finds a product times the square of a sum, such as attention over the patches and one class token.
func (f *Fitter) square(values []float64) (Law, bool) {
	const rootSlack = 1e-7
	roots := make([]float64, len(values))
	for _, outer := range f.plain {
		if outer.degree().Total() > 1 {
			break
		}
		for i, value := range values {
			roots[i] = math.Sqrt(value / outer.values[i])
		}
		if root, found := f.sum(roots, rootSlack); found && len(root[0].product) == 0 {
			return Law{{1, outer.product}}.Times(root).Times(root), true
		}
	}
	return nil, false
}
