package chart

import (
	"math"
	"strconv"
)

// RatioAxis is a logarithmic axis from 1, or from low if that is less, to a little above high.
// A ratio stands at its [Ratio].
func RatioAxis(label string, low, high float64) Axis {
	high = max(high, 1.05)
	a := Axis{Label: label, Min: Ratio(min(low, 1))}
	a.Max = a.Min + headroom*(Ratio(high)-a.Min)
	for _, ratio := range roundRatios(high) {
		if at := Ratio(ratio); at <= a.Max {
			a.Ticks = append(a.Ticks, Tick{at, strconv.FormatFloat(ratio, 'g', 4, 64)})
		}
	}
	return a
}

// Ratio returns the position of a ratio on a [RatioAxis].
func Ratio(ratio float64) float64 { return math.Log(ratio) }

// roundRatios steps evenly over a short range, and by factors over a long one.
func roundRatios(high float64) (ratios []float64) {
	const mostSteps = 6
	for _, step := range []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5} {
		if 1+mostSteps*step >= high {
			for i := range mostSteps + 1 {
				ratios = append(ratios, 1+float64(i)*step)
			}
			return ratios
		}
	}
	for ratio := 1.0; ratio <= 2*high; ratio *= 2 {
		ratios = append(ratios, ratio)
	}
	return ratios
}

// smallExcess is where an [ExcessAxis] turns from linear to logarithmic.
const smallExcess = 0.04

// ExcessAxis is for ratios of which most lie just above 1: it is logarithmic in the excess
// over 1, except near 1. A ratio stands at its [Excess].
func ExcessAxis(label string, low, high float64) Axis {
	a := Axis{Label: label, Min: Excess(min(low, 1)), Max: headroom * Excess(max(high, 1.1))}
	a.Min -= (a.Max - a.Min) / 40 // so that a mark at 1 does not hide in the axis
	for _, ratio := range []float64{1, 1.03, 1.1, 1.25, 1.5, 2, 3, 5, 10, 30, 100} {
		if at := Excess(ratio); at <= a.Max {
			a.Ticks = append(a.Ticks, Tick{at, plainNumber(ratio)})
		}
	}
	return a
}

// Excess returns the position of a ratio on an [ExcessAxis].
func Excess(ratio float64) float64 { return math.Asinh((ratio - 1) / smallExcess) }

// smallShare is where a [ShareAxis] turns from linear to logarithmic.
const smallShare = 0.0005

// ShareAxis runs from 0 to a little above high, in percent. It is logarithmic except
// near 0, so that both 0 and several decades fit. A share stands at its [Share].
func ShareAxis(label string, high float64) Axis {
	high = max(high, math.Pow(10, math.Round(math.Log10(high)))) // so that a curve near the top has a tick near it
	a := Axis{Label: label, Max: headroom * Share(high), Ticks: []Tick{{0, "0"}}}
	a.Min = -0.03 * a.Max // so that a curve at 0 does not hide in the axis
	for percent := 0.1; Share(percent/100) <= a.Max; percent *= 10 {
		a.Ticks = append(a.Ticks, Tick{Share(percent / 100), plainNumber(percent) + "%"})
	}
	return a
}

// Share returns the position of a share on a [ShareAxis].
func Share(share float64) float64 { return math.Asinh(share / smallShare) }
