package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// tiling returns buffers that fill a rectangle of the given height without waste. They are
// dropped one by one into its lowest valley, so no cut divides them.
func tiling(seed uint64, times, height int64) (buffers []Buffer) {
	random, floor := rand.New(rand.NewPCG(seed, 1)), make([]int64, times)
	for level := int64(0); level < height; level = slices.Min(floor) {
		lower := int64(slices.Index(floor, level))
		upper := lower + 1
		for upper < times && floor[upper] == level && random.IntN(12) > 0 {
			upper++
		}
		size := min(height-level, 1+random.Int64N(height/6))
		// Ending level with a neighbour keeps the valleys wide.
		if lower > 0 && random.IntN(3) > 0 {
			size = floor[lower-1] - level
		} else if upper < times && floor[upper] > level && random.IntN(3) > 0 {
			size = floor[upper] - level
		}
		for time := lower; time < upper; time++ {
			floor[time] += size
		}
		buffers = append(buffers, Buffer{Lower: lower, Upper: upper, Size: size})
	}
	return buffers
}

// withFilledGaps gives some buffers a gap, and adds a buffer that fills each gap.
func withFilledGaps(buffers []Buffer) []Buffer {
	for i, b := range buffers {
		if gap := (Gap{Lower: b.Lower + 1, Upper: b.Upper - 1, Top: b.Size / 2 * int64(i%2)}); i%3 == 0 && gap.Lower < gap.Upper {
			buffers[i].Gaps = []Gap{gap}
			buffers = append(buffers, Buffer{Lower: gap.Lower, Upper: gap.Upper, Size: b.Size - gap.Top})
		}
	}
	return buffers
}

// These are too large for brute force, and a search that prunes too much proves them impossible.
func TestPerfectTilingsAreFound(t *testing.T) {
	searched := 0
	for seed := range uint64(100) {
		buffers := tiling(seed, 24, 1024)
		if seed%2 == 0 {
			buffers = withFilledGaps(buffers)
		}
		got := solve(t, buffers, Options{})
		if got.Height != 1024 {
			t.Errorf("seed %d, %d buffers: height %d, bound %d", seed, len(buffers), got.Height, got.Bound)
		}
		if got.Steps > 1 {
			searched++
		}
	}
	if searched < 50 {
		t.Errorf("only %d tilings needed more than the first placement", searched)
	}
}

// A tiling with some tiles shrunk has few placements, and they include waste. A search that
// skips back over a step that mattered then claims a proof with some priorities and not with others.
func TestProofsDoNotDependOnPriorities(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		buffers := tiling(seed, 16, 12)
		if seed%4 == 0 {
			buffers = withFilledGaps(buffers)
		}
		for i := range buffers {
			if b := &buffers[i]; b.Gaps == nil && random.IntN(4) == 0 {
				b.Size, b.Alignment = max(1, b.Size-1), 1+random.Int64N(3)
			}
		}
		p := newPart(buffers, indices(len(buffers)))
		s := newSearch(p, newGraph(p))
		limit, fitted := p.lowerBound(), false
		for range 12 {
			for i := range s.priority {
				s.priority[i] = random.Int32()
			}
			switch outcome := s.run(t.Context(), limit, 200, math.MaxInt32); {
			case outcome == cannotFit && fitted:
				t.Fatalf("seed %d: a height of %d was both reached and ruled out", seed, limit)
			case outcome == cannotFit:
				limit++
			case outcome == fits:
				fitted = true
			}
		}
	}
}
