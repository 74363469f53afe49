package placement

import (
	"cmp"
	"math"
	"slices"
)

// picker hands out the item of highest priority that lies within some sections. It is a
// tree over the items as points (from, to) in Z order, so that a subtree has similar spans
// and can often be passed over whole.
type picker struct {
	items []located
	// leaves has a summary for each item, and tree is a complete binary tree over blocks
	// of them, with its root at 1.
	leaves, tree []summary
	work         int64
}

// located is an item's span and its index in the part.
type located struct {
	span
	item int32
}

// summary describes the items that are left in a subtree: the leaf of highest priority,
// the latest beginning and the earliest end.
type summary struct {
	priority, best     int32
	lastFrom, firstEnd int32
}

var nothing = summary{priority: math.MinInt32, best: -1, lastFrom: -1, firstEnd: math.MaxInt32}

const blockSize = 8

func orderByPlace(items []item) []located {
	type keyed struct {
		key  uint64
		item int32
	}
	keys := make([]keyed, len(items))
	for i := range items {
		keys[i] = keyed{spread(items[i].from)<<1 | spread(items[i].to), int32(i)}
	}
	slices.SortFunc(keys, func(a, b keyed) int { return cmp.Or(cmp.Compare(a.key, b.key), int(a.item-b.item)) })
	order := make([]located, len(items))
	for i, k := range keys {
		order[i] = located{items[k.item].span, k.item}
	}
	return order
}

// spread puts a zero bit between each two bits of a number.
func spread(n int32) uint64 {
	x := uint64(n)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	x = (x | x<<2) & 0x3333333333333333
	return (x | x<<1) & 0x5555555555555555
}

func newPicker(p *part) *picker {
	blocks := 1
	for blocks*blockSize < len(p.items) {
		blocks *= 2
	}
	return &picker{items: p.byPlace, leaves: make([]summary, len(p.items)), tree: make([]summary, 2*blocks)}
}

// reset makes every item available again.
func (p *picker) reset(priority []int32) {
	for i, it := range p.items {
		p.leaves[i] = summary{priority[it.item], int32(i), it.from, it.to}
	}
	for node := len(p.tree) - 1; node > 0; node-- {
		p.sumUp(node)
	}
	p.work = 8 * int64(len(p.items))
}

// children returns the summaries that a node sums up.
func (p *picker) children(node int) []summary {
	if block := node - len(p.tree)/2; block >= 0 {
		return p.leaves[min(block*blockSize, len(p.leaves)):min((block+1)*blockSize, len(p.leaves))]
	}
	return p.tree[2*node : 2*node+2]
}

// sumUp brings a node up to date, and reports whether it changed.
func (p *picker) sumUp(node int) bool {
	sum := nothing
	for _, child := range p.children(node) {
		if child.priority > sum.priority {
			sum.priority, sum.best = child.priority, child.best
		}
		sum.lastFrom, sum.firstEnd = max(sum.lastFrom, child.lastFrom), min(sum.firstEnd, child.firstEnd)
	}
	changed := sum != p.tree[node]
	p.tree[node] = sum
	return changed
}

// takeBestWithin removes and returns the best item within some sections, or returns -1.
func (p *picker) takeBestWithin(sections span) int32 {
	best := nothing
	if p.tree[1].mayBeat(&best, sections) {
		p.visit(1, sections, &best)
	}
	if p.work += 8; best.best < 0 {
		return -1
	}
	p.leaves[best.best] = nothing
	p.work += 30
	for node := len(p.tree)/2 + int(best.best/blockSize); node > 0 && p.sumUp(node); node /= 2 {
		p.work += 5
	}
	return p.items[best.best].item
}

func (s *summary) mayBeat(best *summary, sections span) bool {
	return s.lastFrom >= sections.from && s.firstEnd <= sections.to && s.priority > best.priority
}

func (p *picker) visit(node int, sections span, best *summary) {
	p.work += 5
	switch {
	case sections.contains(p.items[p.tree[node].best].span):
		*best = p.tree[node]
	case node >= len(p.tree)/2:
		p.work += blockSize
		for _, leaf := range p.children(node) {
			if leaf.mayBeat(best, sections) {
				*best = leaf
			}
		}
	default:
		first := 2 * node
		if p.tree[first+1].priority > p.tree[first].priority {
			first++
		}
		if p.tree[first].mayBeat(best, sections) {
			p.visit(first, sections, best)
		}
		if p.tree[first^1].mayBeat(best, sections) {
			p.visit(first^1, sections, best)
		}
	}
}
