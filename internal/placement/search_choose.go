package placement

import "slices"

// choice is a section to cover next, in a valley of the floor. A section of -1 says that
// no item can rest in the valley.
type choice struct {
	valley  span
	level   int64
	section int32
	urgency float64
	// everywhere says that the valley is the whole part, and the level the lowest in it.
	everywhere bool
}

func (s *search) choose() choice {
	if !s.raised {
		if c := s.chooseValley(); c.level != placed {
			return c
		}
	}
	// Items with gaps tie the valleys together, but the lowest level of all is always safe.
	s.work += int64(len(s.items))
	c := s.mostUrgent(s.whole(), slices.Min(s.lowest))
	c.everywhere = true
	return c
}

// straddled reports whether an item with gaps reaches out of a valley and may yet go as low as it.
func (s *search) straddled(valley span, level int64) bool {
	s.work += int64(len(s.withGaps))
	return slices.ContainsFunc(s.withGaps, func(i int32) bool {
		return s.lowest[i] <= level && valley.overlaps(s.items[i].span) && !valley.contains(s.items[i].span)
	})
}

// chooseValley returns the level placed if no valley can be worked on by itself.
func (s *search) chooseValley() choice {
	best := choice{level: placed, urgency: -1}
	sections := int32(len(s.floor))
	s.work += 2 * int64(sections)
	var to int32
	for from := int32(0); from < sections; from = to {
		level := s.floor[from]
		for to = from + 1; s.crossing[to-1] > 0 && s.floor[to] == level; {
			to++
		}
		// Where no unplaced item crosses, the floor on the other side does not matter.
		drainsLeft := from > 0 && s.crossing[from-1] > 0 && s.floor[from-1] < level
		drainsRight := s.crossing[to-1] > 0 && s.floor[to] < level
		if s.unplaced[from] == 0 && s.crossing[from] == 0 || drainsLeft || drainsRight || s.straddled(span{from, to}, level) {
			continue
		}
		switch c := s.mostUrgent(span{from, to}, level); {
		case c.section < 0:
			return c
		case s.lowestFirst && level != best.level:
			if level < best.level {
				best = c
			}
		case c.urgency > best.urgency:
			best = c
		}
	}
	return best
}

// mostUrgent picks the section of a valley that has failed most, and has the fewest
// items to choose from and the least room for waste.
func (s *search) mostUrgent(valley span, level int64) choice {
	clear(s.candidates[valley.from : valley.to+1])
	first, end := s.firstAt[valley.from], s.firstAt[valley.to]
	for i := first; i < end; i++ {
		if s.lowest[i] == level && s.resting[i] {
			for _, piece := range s.piecesOf(i) {
				s.candidates[piece.from]++
				s.candidates[piece.to]--
			}
		}
	}
	s.work += int64(end-first) + 4*int64(valley.width())
	best := choice{valley: valley, level: level, section: -1, urgency: -1}
	var candidates int32
	for section := valley.from; section < valley.to; section++ {
		if candidates += s.candidates[section]; candidates == 0 {
			continue
		}
		// No product feeds a sum here: some processors would fuse the two and round differently.
		room := max(0, s.roundedLimit-level-s.unplaced[section]) + s.limit/50 + 1
		if urgency := (s.failures[section] + s.reward) / (float64(candidates) * float64(room)); urgency > best.urgency {
			best.section, best.urgency = section, urgency
		}
	}
	return best
}

// chooseItem picks, of the items that can cover a section, the one that leaves the floor smoothest.
func (s *search) chooseItem(c choice) int32 {
	best, bestEdges := int32(-1), -1
	for _, m := range s.members[c.section] {
		if s.lowest[m.item] != c.level || !s.resting[m.item] {
			continue
		}
		if edges := s.matchingEdges(&s.items[m.item], c); edges > bestEdges || edges == bestEdges && s.prefers(m.item, best) {
			best, bestEdges = m.item, edges
		}
	}
	s.work += int64(len(s.members[c.section]))
	return best
}

// matchingEdges counts the walls of the valley that an item touches, and those that it is level with.
func (s *search) matchingEdges(it *item, c choice) (edges int) {
	top := c.level + it.size
	if it.from == c.valley.from {
		if edges++; it.from > 0 && s.floor[it.from-1] == top {
			edges++
		}
	}
	if it.to == c.valley.to {
		if edges++; int(it.to) < len(s.floor) && s.floor[it.to] == top {
			edges++
		}
	}
	return edges
}

func (s *search) prefers(a, b int32) bool {
	return s.priority[a] > s.priority[b] || s.priority[a] == s.priority[b] && a < b
}
