package placement

import (
	"math"
)

// skyline is a greedy placement from the bottom up. It puts the item of highest
// priority that fits in a valley of the floor there, and fills a valley in which none
// fits with waste. It takes each item as one rectangle, and ignores fixed offsets.
type skyline struct {
	*part
	firstAt []int32
	// tree is a complete binary tree over blocks of items, with its root at 1.
	tree     []unplacedItems
	priority []int32
	// ends has the end of each item's span, or done once the item is placed.
	ends []int32
	// behind and ahead are the stretches of floor on either side of the current one, nearest last.
	behind, ahead []stretch
	work          int64
}

const (
	blockSize = 8
	done      = math.MaxInt32
)

// unplacedItems sums up a range of items: the one of highest priority, and the earliest end.
type unplacedItems struct {
	priority       int32
	best, firstEnd int32
}

var noItems = unplacedItems{priority: math.MinInt32, best: -1, firstEnd: done}

type stretch struct {
	span
	level int64
}

func newSkyline(p *part) *skyline {
	blocks := 1
	for blocks*blockSize < len(p.items) {
		blocks *= 2
	}
	return &skyline{part: p, firstAt: p.firstItems(), tree: make([]unplacedItems, 2*blocks), ends: make([]int32, len(p.items))}
}

// place writes an offset for each item.
func (s *skyline) place(priority []int32, offsets []int64) {
	s.reset(priority)
	current := stretch{span: s.whole()}
	for left := len(s.items); left > 0; {
		current = s.nextValley(current)
		index := s.bestWithin(current.span)
		if index < 0 {
			current.level = min(levelOf(s.behind), levelOf(s.ahead))
			continue
		}
		it := &s.items[index]
		offsets[index] = roundUp(current.level, it.alignment)
		s.remove(index)
		left--
		if it.to < current.to {
			s.ahead = append(s.ahead, stretch{span{it.to, current.to}, current.level})
		}
		if current.from < it.from {
			s.behind = append(s.behind, stretch{span{current.from, it.from}, current.level})
		}
		current = stretch{it.span, offsets[index] + it.size}
	}
}

func levelOf(stretches []stretch) int64 {
	if len(stretches) == 0 {
		return math.MaxInt64
	}
	return stretches[len(stretches)-1].level
}

func pop(stretches *[]stretch) stretch {
	last := (*stretches)[len(*stretches)-1]
	*stretches = (*stretches)[:len(*stretches)-1]
	return last
}

// nextValley walks downhill from a stretch, joining those of equal level.
func (s *skyline) nextValley(current stretch) stretch {
	for ; ; s.work += 4 {
		switch behind, ahead := levelOf(s.behind), levelOf(s.ahead); {
		case behind == current.level:
			current.from = pop(&s.behind).from
		case ahead == current.level:
			current.to = pop(&s.ahead).to
		case behind < current.level:
			s.ahead = append(s.ahead, current)
			current = pop(&s.behind)
		case ahead < current.level:
			s.behind = append(s.behind, current)
			current = pop(&s.ahead)
		default:
			return current
		}
	}
}

func (s *skyline) reset(priority []int32) {
	s.priority, s.behind, s.ahead = priority, s.behind[:0], s.ahead[:0]
	for i := range s.items {
		s.ends[i] = s.items[i].to
	}
	for node := len(s.tree) - 1; node > 0; node-- {
		s.sumUp(node)
	}
	s.work += 8 * int64(len(s.items))
}

func (s *skyline) remove(index int32) {
	s.ends[index] = done
	s.work += 40
	for node := len(s.tree)/2 + int(index/blockSize); node > 0 && s.sumUp(node); node /= 2 {
		s.work += 4
	}
}

// sumUp brings a node up to date, and reports whether it changed.
func (s *skyline) sumUp(node int) bool {
	sum := noItems
	if block := node - len(s.tree)/2; block >= 0 {
		for i := block * blockSize; i < min((block+1)*blockSize, len(s.ends)); i++ {
			if s.ends[i] != done && s.priority[i] > sum.priority {
				sum.priority, sum.best = s.priority[i], int32(i)
			}
			sum.firstEnd = min(sum.firstEnd, s.ends[i])
		}
	} else {
		left, right := s.tree[2*node], s.tree[2*node+1]
		if sum = left; right.priority > left.priority {
			sum = right
		}
		sum.firstEnd = min(left.firstEnd, right.firstEnd)
	}
	changed := sum != s.tree[node]
	s.tree[node] = sum
	return changed
}

// bestWithin returns the unplaced item of highest priority that lies within some sections, or -1.
func (s *skyline) bestWithin(sections span) int32 {
	first, end := int(s.firstAt[sections.from]), int(s.firstAt[sections.to])
	firstBlock, endBlock := (first+blockSize-1)/blockSize, end/blockSize
	best := noItems
	if firstBlock >= endBlock {
		s.scan(first, end, sections.to, &best)
		return best.best
	}
	s.scan(first, firstBlock*blockSize, sections.to, &best)
	for left, right := firstBlock+len(s.tree)/2, endBlock+len(s.tree)/2; left < right; left, right = (left+1)/2, right/2 {
		if left%2 == 1 {
			s.visit(left, sections.to, &best)
		}
		if right%2 == 1 {
			s.visit(right-1, sections.to, &best)
		}
	}
	s.scan(endBlock*blockSize, end, sections.to, &best)
	return best.best
}

func (s *skyline) visit(node int, to int32, best *unplacedItems) {
	s.work += 4
	switch sum, block := &s.tree[node], node-len(s.tree)/2; {
	case sum.firstEnd > to || sum.priority <= best.priority:
	case s.ends[sum.best] <= to:
		*best = *sum
	case block >= 0:
		s.scan(block*blockSize, min((block+1)*blockSize, len(s.ends)), to, best)
	default:
		s.visit(2*node, to, best)
		s.visit(2*node+1, to, best)
	}
}

func (s *skyline) scan(first, end int, to int32, best *unplacedItems) {
	s.work += int64(end-first) + 4
	for i := first; i < end; i++ {
		if s.ends[i] <= to && s.priority[i] > best.priority {
			best.priority, best.best = s.priority[i], int32(i)
		}
	}
}

// firstItems returns, for each section and for the end, the first item that does not begin before it.
func (p *part) firstItems() []int32 {
	first := make([]int32, len(p.load)+1)
	for i := range p.items {
		first[p.items[i].from+1]++
	}
	for i := range p.load {
		first[i+1] += first[i]
	}
	return first
}
