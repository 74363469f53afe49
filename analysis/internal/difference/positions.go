package difference

import "iter"

// Position is diff.Position, which describes it.
type Position struct{ Event, Overdue [2]int64 }

// Positions visits every allocation of either run in order, and a pair as one.
func (r *Report) Positions() iter.Seq[Position] {
	return func(yield func(Position) bool) {
		s, wanted := r.steps, true
		s.x.EachPosition(func(i, j int32) {
			if !wanted {
				return
			}
			var p Position
			p.Event[0], p.Event[1] = inOrder(s, s.x.eventOf(i), s.y.eventOf(j))
			p.Overdue[0], p.Overdue[1] = inOrder(s, s.x.overdue(i, j), s.y.overdue(j, i))
			wanted = yield(p)
		})
	}
}

func (s *side) eventOf(i int32) int64 {
	if i == none {
		return -1
	}
	return s.RowAt(i)
}

func (s *side) overdue(i, partner int32) int64 {
	if i == none || partner == none {
		return -1
	}
	freedThere := s.other.Epoch[s.other.Allocations[partner].Done]
	if s.Epoch[s.Allocations[i].Done] <= freedThere {
		return -1
	}
	return s.RowAt(s.intoEpoch(s.End(), freedThere))
}
