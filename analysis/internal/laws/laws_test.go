package laws

import (
	"math/rand/v2"
	"testing"
)

func sizesAt(points []Point, size func(x, y int64) int64) (sizes []int64) {
	for _, p := range points {
		sizes = append(sizes, size(p[0], p[1]))
	}
	return sizes
}

func TestExactLawsHoldFarAway(t *testing.T) {
	even, ragged, sides := []Point{{2}, {4}, {6}}, []Point{{100}, {200}, {300}}, []Point{{64}, {96}, {128}}
	cross := []Point{{2, 512}, {4, 512}, {6, 512}, {4, 256}, {4, 384}}
	for name, c := range map[string]struct {
		points []Point
		far    Point
		size   func(x, y int64) int64
	}{
		"constant":             {even, Point{999}, func(_, _ int64) int64 { return 4096 }},
		"linear":               {even, Point{999}, func(x, _ int64) int64 { return 3072 * x }},
		"offset":               {even, Point{999}, func(x, _ int64) int64 { return 8 * (x + 1) }},
		"one less":             {ragged, Point{4097}, func(x, _ int64) int64 { return 50257 * 4 * (x - 1) }},
		"triangle":             {ragged, Point{4097}, func(x, _ int64) int64 { return x * (x + 1) / 2 }},
		"padded":               {ragged, Point{4097}, func(x, _ int64) int64 { return 96 * ((x + 15) / 16 * 16) }},
		"padded in proportion": {ragged, Point{2100}, func(x, _ int64) int64 { return 3072 * ((x + 127) / 128 * 128) }},
		"padded rows":          {ragged, Point{4097}, func(x, _ int64) int64 { return 12 * x * ((x + 7) / 8 * 8) }},
		"shifted square":       {sides, Point{1000}, func(x, _ int64) int64 { return 256 * (x - 2) * (x - 2) }},
		"patches and a token":  {sides, Point{1024}, func(x, _ int64) int64 { n := x*x/256 + 1; return 48 * n * n }},
		"attention":            {cross, Point{33, 8191}, func(x, y int64) int64 { return 48 * x * y * y }},
		"labels":               {cross, Point{33, 8191}, func(x, y int64) int64 { return 8 * x * (y + 1) }},
		"shifted attention":    {cross, Point{33, 8191}, func(x, y int64) int64 { return 48 * x * (y - 1) * (y - 1) }},
	} {
		law, found := NewFitter(c.points).Exact(sizesAt(c.points, c.size))
		if want := c.size(c.far[0], c.far[1]); !found || law.At(c.far) != want {
			t.Errorf("%s: got %d from %v, want %d", name, law.At(c.far), law, want)
		}
	}
}

func TestNoiseFollowsNoLaw(t *testing.T) {
	points, random := []Point{{2}, {4}, {6}}, rand.New(rand.NewPCG(1, 2))
	fitter, fooled := NewFitter(points), 0
	const trials = 2000
	for range trials {
		if _, found := fitter.Exact(sizesAt(points, func(x, _ int64) int64 { return 2048 * (500*x + random.Int64N(400)) })); found {
			fooled++
		}
	}
	if fooled > trials/100 {
		t.Errorf("%d of %d random sizes got an exact law", fooled, trials)
	}
	if _, found := fitter.Exact([]int64{Missing, 4, 6}); found {
		t.Error("a size that one run lacks got an exact law")
	}
}

func TestSteadyLeavesOutAJump(t *testing.T) {
	fitter := NewFitter([]Point{{8}, {16}, {24}})
	for _, c := range []struct {
		sizes []int64
		want  int64
	}{
		{[]int64{800, 1600, 2900}, 10500}, // the anchor's own extra stays, and does not grow
		{[]int64{900, 2600, 2500}, 10100}, // a jump in the middle
		{[]int64{3000, 2000, 1000}, 1000}, // nothing shrinks
		{[]int64{Missing, Missing, 240}, 1000},
	} {
		if got := fitter.Steady(c.sizes, 2, Degree{1}).At(Point{100}); got != c.want {
			t.Errorf("%v: got %d, want %d", c.sizes, got, c.want)
		}
	}
}
