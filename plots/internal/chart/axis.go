package chart

import (
	"fmt"
	"math"
	"strconv"

	"github.com/allocsim/allocsim/internal/units"
)

// Axis maps the values from Min to Max onto one side of a panel.
type Axis struct {
	Label    string
	Min, Max float64
	Ticks    []Tick

	names bool
}

// Tick is a named position on an axis.
type Tick struct {
	At    float64
	Label string
}

func (a Axis) share(value float64) float64 { return (value - a.Min) / (a.Max - a.Min) }

// headroom keeps a mark on the highest value inside the panel.
const headroom = 1.04

// ByteAxis runs from low to a little above high, with ticks that are round in a
// binary unit, which it adds to the label.
func ByteAxis(label string, low, high int64) Axis {
	unit, name := int64(1), "bytes"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if max(high, -low) >= 2*1024*unit {
			unit, name = 1024*unit, larger
		}
	}
	a := Axis{Label: fmt.Sprintf("%s (%s)", label, name), Min: float64(low), Max: float64(low) + headroom*float64(max(high-low, 1))}
	a.Ticks = roundTicks(a, float64(unit))
	return a
}

// CountAxis is a logarithmic axis for counts up to high, on which 0 stands a decade below 1.
// Place a count on it with [CountAt].
func CountAxis(label string, high int64) Axis {
	a := Axis{Label: label, Min: CountAt(0) - 0.25, Max: CountAt(max(high, 1)) + 0.25, Ticks: []Tick{{CountAt(0), "0"}}}
	for n := int64(1); CountAt(n) <= a.Max; n *= 10 {
		a.Ticks = append(a.Ticks, Tick{CountAt(n), units.Count(n)})
	}
	return a
}

// CountAt returns the position of a count on a [CountAxis].
func CountAt(count int64) float64 { return math.Log10(max(float64(count), 0.1)) }

// SpanAxis runs from exactly one whole number to another.
func SpanAxis(label string, from, to int64) Axis {
	a := Axis{Label: label, Min: float64(from), Max: float64(max(to, from+1))}
	a.Ticks = roundTicks(a, 1)
	return a
}

// Columns is a horizontal axis on which name i stands at i.
func Columns(label string, names []string) Axis {
	a := Axis{Label: label, Min: -0.5, Max: float64(max(len(names), 1)) - 0.5, names: true}
	for i, name := range names {
		a.Ticks = append(a.Ticks, Tick{float64(i), name})
	}
	return a
}

// Rows is a vertical axis on which name i stands at i, with the first on top.
func Rows(names []string) Axis {
	a := Columns("", names)
	a.Min, a.Max = a.Max, a.Min
	return a
}

// roundTicks steps by 1, 2 or 5 times a power of ten of the unit, and by no less than 1.
func roundTicks(a Axis, unit float64) []Tick {
	const mostSteps = 8
	least := max((a.Max-a.Min)/mostSteps, 1) / unit
	power := math.Pow(10, math.Floor(math.Log10(least)))
	step := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= least {
			step = factor * power
		}
	}
	var ticks []Tick
	for i := int64(math.Ceil(a.Min / unit / step)); float64(i)*step*unit <= a.Max; i++ {
		ticks = append(ticks, Tick{float64(i) * step * unit, plainNumber(float64(i) * step)})
	}
	return ticks
}

func plainNumber(v float64) string {
	if whole := math.Round(v); math.Abs(v-whole) < 1e-9 {
		return units.Count(int64(whole))
	}
	return strconv.FormatFloat(v, 'g', 10, 64)
}
