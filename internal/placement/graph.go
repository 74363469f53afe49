package placement

import (
	"cmp"
	"slices"
)

// graph lists what overlaps what in a part. Searches share it and only read it.
type graph struct {
	// neighbours has, for each item, the items that are live at the same time.
	neighbours [][]neighbour
	// members has, for each section, the pieces that are live in it, shortest first.
	members [][]member
}

// neighbour is an item whose offset must be at least clearance higher if it goes above.
type neighbour struct {
	item      int32
	clearance int64
}

type member struct {
	item         int32
	bottom, size int64
}

func newGraph(p *part) *graph {
	g := &graph{neighbours: make([][]neighbour, len(p.items)), members: make([][]member, len(p.load))}
	for a := range int32(len(p.items)) {
		for b := a + 1; int(b) < len(p.items) && p.items[b].from < p.items[a].to; b++ {
			if clearance, overlap := p.clearance(a, b); overlap {
				g.neighbours[a] = append(g.neighbours[a], neighbour{b, clearance})
				clearance, _ = p.clearance(b, a)
				g.neighbours[b] = append(g.neighbours[b], neighbour{a, clearance})
			}
		}
	}
	order := indices(len(p.items))
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(p.items[a].width(), p.items[b].width()) })
	for _, index := range order {
		for _, piece := range p.piecesOf(index) {
			for section := piece.from; section < piece.to; section++ {
				g.members[section] = append(g.members[section], member{index, piece.bottom, piece.top - piece.bottom})
			}
		}
	}
	return g
}

// clearance returns how much higher than lower's offset upper's must be, to lie above it.
func (p *part) clearance(lower, upper int32) (clearance int64, overlap bool) {
	below, above := p.piecesOf(lower), p.piecesOf(upper)
	for len(below) > 0 && len(above) > 0 {
		if below[0].overlaps(above[0].span) {
			clearance, overlap = max(clearance, below[0].top-above[0].bottom), true
		}
		if below[0].to < above[0].to {
			below = below[1:]
		} else {
			above = above[1:]
		}
	}
	return clearance, overlap
}

// graphSize returns an upper bound on the entries of a part's graph, without building it.
func (p *part) graphSize() int64 {
	var size int64
	for i := range p.items {
		it := &p.items[i]
		end, _ := slices.BinarySearchFunc(p.items, it.to, func(other item, to int32) int { return cmp.Compare(other.from, to) })
		size += 2*int64(end-i-1) + int64(it.width())
	}
	return size
}
