package pairing

import (
	"context"
	"math"

	"github.com/allocsim/allocsim/analysis/internal/lifetimes"
)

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

// search tries the strategies and keeps the pairing that leaves least to explain.
func search(ctx context.Context, first, second *lifetimes.Run) (x, y *Side, err error) {
	x, y = newSide(first), newSide(second)
	x.Other, y.Other, x.Leads = y, x, true
	x.places, y.places = placesOf(first, second)
	p := &pairer{x: x, y: y, keysX: make([]uint32, 0, x.End()), keysY: make([]uint32, 0, y.End())}
	best, least := make([]int32, x.End()), math.MaxInt
	for _, s := range strategies {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		if s[0]&sameLine != 0 && !x.HasStacks() || s[0]&scaledSize != 0 && (x.HasStacks() || !p.findScale(best)) {
			continue
		}
		cost, resized := p.try(s)
		if cost < least {
			least = cost
			copy(best, x.Partner)
		}
		unpaired := int(x.End()+y.End()) - 2*len(x.Paired)
		if unpaired == 0 && !resized || cost == int(y.End()-x.End()) {
			break // the same requests, or only added ones: nothing can do better
		}
	}
	x.Partner = best
	// If few allocations paired, a pair needs equal callers or an equal size to be believed.
	// If very few did, it needs equal callers.
	if x.index(); 2*len(x.Paired) < int(x.End()) {
		x.unpairWhere(func(i int32) bool { return !x.sharesCallers(i) && p.ratio(i) != 1 })
		if 8*len(x.Paired) < int(x.End()) {
			x.unpairWhere(func(i int32) bool { return !x.sharesCallers(i) })
		}
	}
	return x, y, nil
}

type pairer struct {
	x, y         *Side
	keysX, keysY []uint32
	aligner      aligner
}

func (p *pairer) try(s strategy) (cost int, resized bool) {
	unpair(p.x.Partner)
	for _, want := range s {
		p.fillGaps(want)
	}
	p.x.index()
	return p.weigh()
}

func (p *pairer) fillGaps(want traits) {
	eachGap(p.x.Partner, p.y.End(), func(fromX, toX, fromY, toY int32) {
		p.keysX, p.keysY = p.x.appendKeys(p.keysX[:0], fromX, toX, want), p.y.appendKeys(p.keysY[:0], fromY, toY, want)
		p.aligner.align(p.keysX, p.keysY, func(i, j int) { p.x.Partner[fromX+int32(i)] = fromY + int32(j) })
	})
}

// eachGap visits the stretches between two pairs in which both runs have unpaired allocations.
func eachGap(partner []int32, endY int32, visit func(fromX, toX, fromY, toY int32)) {
	var fromX, fromY int32
	endGap := func(toX, toY int32) {
		if fromX < toX && fromY < toY {
			visit(fromX, toX, fromY, toY)
		}
		fromX, fromY = toX+1, toY+1
	}
	for i, j := range partner {
		if j != None {
			endGap(int32(i), j)
		}
	}
	endGap(int32(len(partner)), endY)
}

// maxRatios bounds the ratios of size that are remembered.
const maxRatios = 1 << 12

// findScale sets the scales by the commonest change of size in a pairing, and reports whether there is one.
func (p *pairer) findScale(partners []int32) bool {
	counts, most := map[float64]int{}, 0
	for i, j := range partners {
		if j == None {
			continue
		}
		before, after := p.x.Allocations[i].Size, p.y.Allocations[j].Size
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
	for _, i := range x.Paired {
		if ratio := p.ratio(i); ratio != 1 {
			if resized = true; !ratios[ratio] && x.AskedAlike(i) {
				if cost++; len(ratios) < maxRatios {
					ratios[ratio] = true
				}
			}
		}
	}
	pairs := len(x.Paired)
	for _, i := range x.Paired {
		if x.AskedAlike(i) {
			continue
		}
		if ratio := p.ratio(i); ratio == 1 || ratios[ratio] || x.sharesCallers(i) {
			cost++
		} else {
			x.Partner[i] = None
			pairs--
		}
	}
	return cost + int(x.End()+p.y.End()) - 2*pairs, resized
}

func (p *pairer) ratio(i int32) float64 {
	before, after := p.x.Allocations[i].Size, p.y.Allocations[p.x.Partner[i]].Size
	if before == after {
		return 1
	}
	return float64(after) / float64(before)
}
