package synthetic

import (
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/trace"
)

// Pattern is a way to choose sizes or lifetimes.
type Pattern struct {
	Name, Summary string

	size  func(*generator) int64
	cycle func(*generator)
}

// Sizes lists the patterns of sizes; the first is the usual one.
var Sizes = []Pattern{
	{Name: "log", Summary: "as many in each doubling of size", size: func(g *generator) int64 { return g.logUniform(g.MinSize, g.MaxSize) }},
	{Name: "uniform", Summary: "every size as likely", size: func(g *generator) int64 { return g.uniform(g.MinSize, g.MaxSize) }},
	{Name: "powers", Summary: "powers of two", size: powerOfTwo},
	{Name: "bimodal", Summary: "nine in ten near the least size, the rest near the greatest", size: bimodal},
	{Name: "growing", Summary: "rising steadily through the trace, as a cache that is appended to", size: growing},
}

// Lifetimes lists the patterns of lifetimes; the first is the usual one.
var Lifetimes = []Pattern{
	{Name: "random", Summary: "any live block may be freed next", cycle: func(g *generator) { g.replace(g.random.IntN(g.Live)) }},
	{Name: "queue", Summary: "the oldest is freed next", cycle: func(g *generator) { g.replace(g.oldest) }},
	{Name: "stack", Summary: "the newest are freed first, in runs of random length", cycle: unwindAndRefill},
	{Name: "steps", Summary: "a quarter stays; each step makes the same others and frees them in reverse", cycle: trainingStep},
}

// Only whole numbers are used, since floating point differs between processors.
func (g *generator) uniform(least, most int64) int64 { return least + g.random.Int64N(most-least+1) }

func (g *generator) logUniform(least, most int64) int64 {
	for {
		power := int64(1) << g.uniform(log2(least), log2(most))
		if from, to := max(least, power), min(most, 2*power-1); g.random.Int64N(power) <= to-from || least > most/2 {
			return g.uniform(from, to) // a doubling that is cut short is drawn less often
		}
	}
}

func log2(n int64) int64 { return int64(bits.Len64(uint64(n)) - 1) }

func powerOfTwo(g *generator) int64 { return 1 << g.uniform(log2(2*g.MinSize-1), log2(g.MaxSize)) }

func bimodal(g *generator) int64 {
	if g.random.IntN(10) > 0 {
		return g.uniform(g.MinSize, min(2*g.MinSize, g.MaxSize))
	}
	return g.uniform(max(g.MaxSize/2, g.MinSize), g.MaxSize)
}

func growing(g *generator) int64 {
	high, low := bits.Mul64(uint64(g.MaxSize-g.MinSize), uint64(g.written))
	gain, _ := bits.Div64(high, low, uint64(g.Events))
	return g.MinSize + int64(gain)
}

func (g *generator) replace(index int) {
	g.free(g.live[index])
	g.live[index], g.oldest = g.alloc(g.size(g)), (g.oldest+1)%g.Live
}

func unwindAndRefill(g *generator) {
	top := g.live[g.Live-int(g.logUniform(1, int64(g.Live))):]
	g.freeInReverse(top)
	for i := range top {
		top[i] = g.alloc(g.size(g))
	}
}

// trainingStep ends the step under way and begins the next.
func trainingStep(g *generator) {
	activations := g.live[g.Live/4:]
	g.freeInReverse(activations)
	g.add(trace.Event{Kind: trace.Step})
	for i, old := range activations {
		activations[i] = g.alloc(old.size)
	}
}

func (g *generator) freeInReverse(blocks []block) {
	for _, b := range slices.Backward(blocks) {
		g.free(b)
	}
}
