// Package pairing finds which allocation of one run is which of another run of much the same program.
package pairing

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/lifetimes"
)

// None is the partner of an allocation that the other run does not make.
const None = -1

// Side is one run of a pairing. Pairs keep their order, so they cut both runs into the same
// stretches, called epochs. Epochs are the only clock that the two runs have in common.
type Side struct {
	*lifetimes.Run
	Other *Side
	// Leads is set on one of the two sides, chosen by the runs' content and not by their order.
	// It is the one with fewer allocations, or else with the lower peak.
	Leads bool
	// Partner has the other run's allocation for each of this one's, or None.
	Partner []int32
	// Paired lists the allocations that have a partner. Epoch has the number of those before each time.
	Paired, Epoch []int32

	places []place
	// scale makes the sizes of both runs equal where they changed by the commonest ratio.
	scale uint64
}

// Pair pairs the allocations of two runs. Swapping the runs gives the same pairs.
func Pair(ctx context.Context, a, b *lifetimes.Run) (ofA, ofB *Side, err error) {
	if compareRuns(a, b) > 0 {
		ofB, ofA, err = search(ctx, b, a)
		return ofA, ofB, err
	}
	return search(ctx, a, b)
}

// ByKeys pairs two runs by keys that the caller makes, one for each allocation and pass. The first
// pass pairs equal keys in order, and each later one does so in the gaps that remain.
// It returns the partner in b of each allocation of a, and overwrites the keys.
func ByKeys(a, b [][]uint32) []int32 {
	partner := make([]int32, len(a[0]))
	unpair(partner)
	var al aligner
	for pass := range a {
		eachGap(partner, int32(len(b[pass])), func(fromA, toA, fromB, toB int32) {
			al.align(a[pass][fromA:toA], b[pass][fromB:toB], func(i, j int) { partner[fromA+int32(i)] = fromB + int32(j) })
		})
	}
	return partner
}

// compareRuns orders runs by their content alone.
func compareRuns(a, b *lifetimes.Run) int {
	if order := cmp.Or(cmp.Compare(a.End(), b.End()), cmp.Compare(a.Input.Track.PeakRequestedBytes, b.Input.Track.PeakRequestedBytes)); order != 0 {
		return order
	}
	return slices.CompareFunc(a.Allocations, b.Allocations, func(a, b lifetimes.Allocation) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Ask, b.Ask), cmp.Compare(a.Done, b.Done))
	})
}

// EachPosition visits the allocations of both runs in one order, and a pair in one call.
// i is this side's allocation and j the other's. One of them is None if the other has no partner.
func (s *Side) EachPosition(visit func(i, j int32)) {
	for i, j := int32(0), int32(0); i < s.End() || j < s.Other.End(); {
		switch {
		case i < s.End() && s.Partner[i] == None:
			visit(i, None)
			i++
		case s.Other.Partner[j] == None:
			visit(None, j)
			j++
		default:
			visit(i, j)
			i, j = i+1, j+1
		}
	}
}

// HasStacks reports whether both runs have any.
func (s *Side) HasStacks() bool { return min(s.LastStack, s.Other.LastStack) > 0 }

func (s *Side) unpairWhere(doubtful func(i int32) bool) {
	for _, i := range s.Paired {
		if doubtful(i) {
			s.Partner[i] = None
		}
	}
	s.index()
}

func (s *Side) sharesCallers(i int32) bool {
	return s.places[s.Allocations[i].Stack].callers > strangeCallers
}

func newSide(r *lifetimes.Run) *Side {
	n := r.End()
	return &Side{Run: r, Partner: make([]int32, n), Paired: make([]int32, 0, n), Epoch: make([]int32, n+1)}
}

// index derives the rest of both sides from this one's partners.
func (s *Side) index() {
	unpair(s.Other.Partner)
	for i, j := range s.Partner {
		if j != None {
			s.Other.Partner[j] = int32(i)
		}
	}
	for _, s := range []*Side{s, s.Other} {
		s.Paired = s.Paired[:0]
		for i, j := range s.Partner {
			if j != None {
				s.Paired = append(s.Paired, int32(i))
			}
			s.Epoch[i+1] = int32(len(s.Paired))
		}
	}
}

func unpair(partners []int32) {
	for i := range partners {
		partners[i] = None
	}
}

// AskedAlike reports whether a paired allocation is let go of in the same epoch in both runs.
func (s *Side) AskedAlike(i int32) bool {
	return s.Epoch[s.Allocations[i].Ask] == s.Other.Epoch[s.Other.Allocations[s.Partner[i]].Ask]
}
