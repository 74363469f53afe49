package figures

import (
	"cmp"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/policies"
)

// addressSpace is all the addresses that a heap ever had, with the gaps between
// them closed: a driver leaves terabytes between segments.
type addressSpace struct {
	// runs are apart, by rising address, and offsets has the bytes below each.
	runs    []policies.Extent
	offsets []int64
	size    int64
	// pending are not in runs yet.
	pending []policies.Extent
}

func compareExtents(a, b policies.Extent) int {
	return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Size, b.Size))
}

// find returns the first run that ends above an address.
func (s *addressSpace) find(addr uint64) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].End() > addr })
}

func (s *addressSpace) add(e policies.Extent) {
	if i := s.find(e.Addr); i < len(s.runs) && s.runs[i].Addr <= e.Addr && e.End() <= s.runs[i].End() {
		return
	}
	if s.pending = append(s.pending, e); len(s.pending) > 256+len(s.runs) {
		s.settle()
	}
}

// settle must follow the last add.
func (s *addressSpace) settle() {
	all := slices.Concat(s.runs, s.pending)
	slices.SortFunc(all, compareExtents)
	*s = addressSpace{}
	for _, e := range all {
		if n := len(s.runs) - 1; n >= 0 && e.Addr <= s.runs[n].End() {
			s.runs[n].Size = max(s.runs[n].Size, int64(e.End()-s.runs[n].Addr))
		} else {
			s.runs = append(s.runs, e)
		}
	}
	for _, run := range s.runs {
		s.offsets, s.size = append(s.offsets, s.size), s.size+run.Size
	}
}

// offset returns the number of the space's bytes below an address.
func (s *addressSpace) offset(addr uint64) int64 {
	i := s.find(addr)
	if i == len(s.runs) {
		return s.size
	}
	return s.offsets[i] + int64(max(addr, s.runs[i].Addr)-s.runs[i].Addr)
}
