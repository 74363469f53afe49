package diff

import (
	"context"
	"math"
)

// side is one run of a pairing. Pairs keep their order, so they cut both runs
// into the same epochs, and those are the only clock that the two have in common.
type side struct {
	*run
	other  *side
	places []place
	// partner is the other run's allocation for each of this one's, or none.
	partner []int32
	// paired lists the allocations that have one, and epoch counts them up to each time.
	paired, epoch []int32
	// scale makes the sizes of both runs equal where they changed by the commonest ratio.
	scale uint64
}

// A strategy pairs by its first traits, and fills the gaps that remain by the next.
type strategy []traits

// No strategy suits every change. Sizes mislead when the batch size changed,
// lines when the script was edited, and lifetimes when frees came late.
var strategies = []strategy{
	{sameSize | sameLine, sameSize, sameCallers},
	{sameSize, sameCallers},
	{sameCallers},
	{sameSize | sameFate, sameSize, sameCallers},
	{sameLife, sameCallers},
	{scaledSize, sameSize, sameCallers},
	{scaledSize | sameFate, sameSize | sameFate, scaledSize, sameSize, sameCallers},
}

// pair tries the strategies and keeps the pairing that leaves least to explain.
func pair(ctx context.Context, first, second *run) (x, y *side, err error) {
	x, y = newSide(first), newSide(second)
	x.other, y.other = y, x
	x.places, y.places = placesOf(first, second)
	p := &pairer{x: x, y: y, keysX: make([]uint32, 0, x.end()), keysY: make([]uint32, 0, y.end())}
	best, least := make([]int32, x.end()), math.MaxInt
	for _, s := range strategies {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		if s[0]&sameLine != 0 && !x.hasStacks() || s[0]&scaledSize != 0 && (x.hasStacks() || !p.findScale(best)) {
			continue
		}
		cost, resized := p.try(s)
		if cost < least {
			least = cost
			copy(best, x.partner)
		}
		unpaired := int(x.end()+y.end()) - 2*len(x.paired)
		if unpaired == 0 && !resized || cost == int(y.end()-x.end()) {
			break // the same requests, or only added ones: nothing can do better
		}
	}
	x.partner = best
	// Where the runs have little in common, order alone is no evidence; where they
	// have next to nothing, neither is an equal size.
	if x.index(); 2*len(x.paired) < int(x.end()) {
		x.unpairWhere(func(i int32) bool { return !x.sharesCallers(i) && p.ratio(i) != 1 })
		if 8*len(x.paired) < int(x.end()) {
			x.unpairWhere(func(i int32) bool { return !x.sharesCallers(i) })
		}
	}
	return x, y, nil
}

// hasStacks reports whether both runs have any.
func (s *side) hasStacks() bool { return min(s.lastStack, s.other.lastStack) > 0 }

func (s *side) unpairWhere(doubtful func(i int32) bool) {
	for _, i := range s.paired {
		if doubtful(i) {
			s.partner[i] = none
		}
	}
	s.index()
}

func (s *side) sharesCallers(i int32) bool {
	return s.places[s.allocations[i].stack].callers > strangeCallers
}

func newSide(r *run) *side {
	n := r.end()
	return &side{run: r, partner: make([]int32, n), paired: make([]int32, 0, n), epoch: make([]int32, n+1)}
}

// index derives the rest of both sides from this one's partners.
func (s *side) index() {
	unpair(s.other.partner)
	for i, j := range s.partner {
		if j != none {
			s.other.partner[j] = int32(i)
		}
	}
	for _, s := range []*side{s, s.other} {
		s.paired = s.paired[:0]
		for i, j := range s.partner {
			if j != none {
				s.paired = append(s.paired, int32(i))
			}
			s.epoch[i+1] = int32(len(s.paired))
		}
	}
}

func unpair(partners []int32) {
	for i := range partners {
		partners[i] = none
	}
}

// askedAlike reports whether a paired allocation is let go of in the same epoch in both runs.
func (s *side) askedAlike(i int32) bool {
	return s.epoch[s.allocations[i].ask] == s.other.epoch[s.other.allocations[s.partner[i]].ask]
}

type pairer struct {
	x, y         *side
	keysX, keysY []uint32
	aligner      aligner
}

func (p *pairer) try(s strategy) (cost int, resized bool) {
	unpair(p.x.partner)
	for _, want := range s {
		p.fillGaps(want)
	}
	p.x.index()
	return p.weigh()
}

func (p *pairer) fillGaps(want traits) {
	var fromX, fromY int32
	for i := range p.x.end() {
		if j := p.x.partner[i]; j != none {
			p.fill(fromX, i, fromY, j, want)
			fromX, fromY = i+1, j+1
		}
	}
	p.fill(fromX, p.x.end(), fromY, p.y.end(), want)
}

func (p *pairer) fill(fromX, toX, fromY, toY int32, want traits) {
	if fromX == toX || fromY == toY {
		return
	}
	p.keysX, p.keysY = p.x.appendKeys(p.keysX[:0], fromX, toX, want), p.y.appendKeys(p.keysY[:0], fromY, toY, want)
	p.aligner.align(p.keysX, p.keysY, func(i, j int) { p.x.partner[fromX+int32(i)] = fromY + int32(j) })
}

// maxRatios bounds the ratios of size that are remembered.
const maxRatios = 1 << 12

// findScale sets the scales by the commonest change of size in a pairing, and reports whether there is one.
func (p *pairer) findScale(partners []int32) bool {
	counts, most := map[float64]int{}, 0
	for i, j := range partners {
		if j == none {
			continue
		}
		before, after := p.x.allocations[i].size, p.y.allocations[j].size
		if ratio := float64(after) / float64(before); before != after && (len(counts) < maxRatios || counts[ratio] > 0) {
			if counts[ratio]++; counts[ratio] > most {
				most, p.x.scale, p.y.scale = counts[ratio], uint64(after), uint64(before)
			}
		}
	}
	return most > 0
}

// weigh counts the differences that the pairing leaves. A ratio of sizes counts
// once however often it occurs, since one change of batch size explains them all.
// Pairs that have nothing in common, not even such a ratio, are taken apart.
func (p *pairer) weigh() (cost int, resized bool) {
	x, ratios := p.x, map[float64]bool{}
	for _, i := range x.paired {
		if ratio := p.ratio(i); ratio != 1 {
			if resized = true; !ratios[ratio] && x.askedAlike(i) {
				if cost++; len(ratios) < maxRatios {
					ratios[ratio] = true
				}
			}
		}
	}
	pairs := len(x.paired)
	for _, i := range x.paired {
		if x.askedAlike(i) {
			continue
		}
		if ratio := p.ratio(i); ratio == 1 || ratios[ratio] || x.sharesCallers(i) {
			cost++
		} else {
			x.partner[i] = none
			pairs--
		}
	}
	return cost + int(x.end()+p.y.end()) - 2*pairs, resized
}

func (p *pairer) ratio(i int32) float64 {
	before, after := p.x.allocations[i].size, p.y.allocations[p.x.partner[i]].size
	if before == after {
		return 1
	}
	return float64(after) / float64(before)
}
