package diff

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/lifetimes"
	"github.com/allocsim/allocsim/internal/units"
)

// Parting is the first place where the runs differ.
type Parting struct {
	EventA int64 `json:"event_a"`
	EventB int64 `json:"event_b"`
	// What is a clause, such as "B frees 4.00 MiB from train.py:12 (step), which A still holds".
	What string `json:"what"`

	// order is twice the epoch, plus one for a request, which follows that epoch's frees.
	order int32
}

// parting returns where the runs first differ in the way of one cause, or nil.
func (s *substitution) parting(cause Name) *Parting {
	var first *Parting
	s.eachChange(cause, func(i, j int32) {
		if cause == DifferentRequests {
			if first == nil {
				first = s.requestParting(i, j)
			}
			return
		}
		early, index := s.x, i
		if freeEpoch(s.y, j, cause) < freeEpoch(s.x, i, cause) {
			early, index = s.y, j
		}
		if first == nil || 2*freeEpoch(early, index, cause) < first.order {
			first = s.freeParting(early, index, cause)
		}
	})
	return first
}

func freeEpoch(s *side, i int32, cause Name) int32 {
	if cause == LateFree {
		return s.Epoch[s.Allocations[i].Ask]
	}
	return s.Epoch[s.Allocations[i].Done]
}

func (s *substitution) freeParting(early *side, i int32, cause Name) *Parting {
	a, epoch := &early.Allocations[i], freeEpoch(early, i, cause)
	row, format := a.AskRow, "%s frees %s, which %s still holds"
	if cause == StreamWait {
		row, format = a.DoneRow, "%s gets back %s, for which %s still waits"
	}
	own := int64(row)
	if row == lifetimes.Never {
		own = early.RowAt(early.End())
	}
	what := fmt.Sprintf(format, s.nameOf(early), early.describe(i), s.nameOf(early.other))
	return s.partingAt(early, own, early.other.RowAt(early.other.intoEpoch(early.other.End(), epoch)), what, 2*epoch)
}

func (s *substitution) requestParting(i, j int32) *Parting {
	own, index := s.x, i
	if i == none || j != none && s.sign > 0 {
		own, index = s.y, j
	}
	other, epoch := own.other, own.Epoch[index]
	what := fmt.Sprintf("%s asks for %s and %s does not", s.nameOf(own), own.describe(index), s.nameOf(other))
	otherTime := other.intoEpoch(0, epoch)
	if partner := own.Partner[index]; partner != none {
		what = strings.TrimSuffix(what, "does not") + "for " + units.Bytes(other.Allocations[partner].Size)
		otherTime = partner
	}
	return s.partingAt(own, own.RowAt(index), other.RowAt(otherTime), what, 2*epoch+1)
}

func (s *substitution) partingAt(own *side, ownRow, otherRow int64, what string, order int32) *Parting {
	if s.nameOf(own) == "B" {
		ownRow, otherRow = otherRow, ownRow
	}
	return &Parting{ownRow, otherRow, what, order}
}

func (s *substitution) nameOf(one *side) string {
	if a, _ := inOrder(s, s.x, s.y); one == a {
		return "A"
	}
	return "B"
}

func (r *side) describe(i int32) string {
	a := &r.Allocations[i]
	if site := r.Sites.Of(a.Stack); site.Known() {
		return fmt.Sprintf("%s from %s", units.Bytes(a.Size), site)
	}
	return units.Bytes(a.Size)
}
