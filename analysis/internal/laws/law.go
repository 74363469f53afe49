// Package laws finds how a size depends on a program's parameters, from its values in a few runs.
//
// A law counts as exact only if the runs could have contradicted it: it must have fewer
// unknowns than there are runs, and give every run's size to the byte.
package laws

import (
	"math"
	"slices"

	"github.com/allocsim/allocsim/trace"
)

// MaxParameters keeps the number of candidate laws small.
const MaxParameters = 4

// Point has a value for each parameter.
type Point [MaxParameters]int64

// Degree has the power of each parameter in a product. The zero value is a constant.
type Degree [MaxParameters]int

// Total returns the sum of the powers.
func (d Degree) Total() (total int) {
	for _, power := range d {
		total += power
	}
	return total
}

// Times returns the product of two products.
func (d Degree) Times(other Degree) Degree {
	for parameter, power := range other {
		d[parameter] += power
	}
	return d
}

// At returns the product's value.
func (d Degree) At(p Point) float64 { return d.product().at(p) }

func (d Degree) product() (factors product) {
	for parameter, power := range d {
		for range power {
			factors = append(factors, factor{parameter: parameter, divisor: 1})
		}
	}
	return factors
}

// factor is a parameter plus an offset, divided and rounded down. That covers padding and strides.
type factor struct {
	parameter       int
	offset, divisor int64
}

type product []factor

func (factors product) at(p Point) float64 {
	value := 1.0
	for _, f := range factors {
		value *= float64((p[f.parameter] + f.offset) / f.divisor)
	}
	return value
}

func (factors product) degree() (d Degree) {
	for _, f := range factors {
		d[f.parameter]++
	}
	return d
}

type term struct {
	coefficient float64
	product
}

// Law gives a size for any values of the parameters. It is a sum of terms.
type Law []term

// Constant returns the law of a size that never changes.
func Constant(size int64) Law { return Law{{coefficient: float64(size)}} }

// At returns the size at a point, which is never negative or above what a trace can hold.
func (l Law) At(p Point) int64 {
	var sum float64
	for _, t := range l {
		sum += t.coefficient * t.at(p)
	}
	return int64(math.Round(min(max(sum, 0), trace.MaxSize)))
}

// Degree returns the powers of the term that grows fastest.
func (l Law) Degree() (highest Degree) {
	for _, t := range l {
		if d := t.degree(); t.coefficient > 0 && d.Total() > highest.Total() {
			highest = d
		}
	}
	return highest
}

// Uses reports whether the size changes with a parameter.
func (l Law) Uses(parameter int) bool {
	return slices.ContainsFunc(l, func(t term) bool { return t.coefficient != 0 && t.degree()[parameter] > 0 })
}

// Fixed returns the bytes that do not depend on any parameter.
func (l Law) Fixed() int64 { return l.At(Point{}) }

// IsProduct reports whether the law is a plain product of parameters, with no offset or padding.
// Chance all but never produces one, while an offset may fit three runs by chance.
func (l Law) IsProduct() bool {
	return len(l) == 1 && !slices.ContainsFunc(l[0].product, func(f factor) bool { return f.divisor > 1 })
}

// Times returns the product of two laws.
func (l Law) Times(other Law) (result Law) {
	for _, a := range l {
		for _, b := range other {
			result = append(result, term{a.coefficient * b.coefficient, slices.Concat(a.product, b.product)})
		}
	}
	return result
}
