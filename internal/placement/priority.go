package placement

import (
	"math/bits"
	"sort"
)

// Priorities are logarithms in fixed point, since floating-point functions differ in
// their last digit between processors. An item that is twice as large gains doubling.
const doubling = 1 << 16

// log2 returns the logarithm of a positive number in units of doubling, to within a tenth of one.
func log2(n int64) int32 {
	exponent := bits.Len64(uint64(n)) - 1
	fraction := uint64(n) << (64 - exponent) >> 48
	return int32(exponent*doubling) + int32(fraction)
}

// tightness returns, for each item, the highest load in its life as a share of the
// part's highest load, in units of doubling.
func (p *part) tightness() []int32 {
	tightness := make([]int32, len(p.items))
	// peaks are the sections from the current one on whose load is above all before them, last first.
	var peaks []int32
	var highest int64
	for _, load := range p.load {
		highest = max(highest, load)
	}
	section := int32(len(p.load))
	for i := len(p.items) - 1; i >= 0; i-- {
		it := &p.items[i]
		for section > it.from {
			section--
			for len(peaks) > 0 && p.load[peaks[len(peaks)-1]] <= p.load[section] {
				peaks = peaks[:len(peaks)-1]
			}
			peaks = append(peaks, section)
		}
		peak := peaks[sort.Search(len(peaks), func(k int) bool { return peaks[k] < it.to })]
		tightness[i] = int32(float64(p.load[peak]) / float64(highest) * doubling)
	}
	return tightness
}

// luby returns the nth term, from 1, of 1 1 2 1 1 2 4 1 1 2 1 1 2 4 8 ... Restarting a
// random search after such lengths is close to the best schedule, whatever the problem.
func luby(n int64) int64 {
	for n&(n+1) != 0 {
		n -= 1<<(bits.Len64(uint64(n))-1) - 1
	}
	return (n + 1) / 2
}
