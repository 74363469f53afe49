package watch

import (
	"cmp"
	"slices"
	"sort"

	"github.com/allocsim/allocsim/policies"
)

// Space is all the addresses that a heap ever had, with the gaps between
// them closed: a driver leaves terabytes between segments.
type Space struct {
	// runs are apart, by rising address, and offsets has the bytes below each.
	runs    []policies.Extent
	offsets []int64
	size    int64
	// pending are not in runs yet.
	pending []policies.Extent
}

// CompareExtents orders by address, and then by size.
func CompareExtents(a, b policies.Extent) int {
	return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.Size, b.Size))
}

// find returns the first run that ends above an address.
func (s *Space) find(addr uint64) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].End() > addr })
}

// Add takes in some addresses.
func (s *Space) Add(e policies.Extent) {
	if i := s.find(e.Addr); i < len(s.runs) && s.runs[i].Addr <= e.Addr && e.End() <= s.runs[i].End() {
		return
	}
	if s.pending = append(s.pending, e); len(s.pending) > 256+len(s.runs) {
		s.Settle()
	}
}

// Settle must follow the last Add.
func (s *Space) Settle() {
	all := slices.Concat(s.runs, s.pending)
	slices.SortFunc(all, CompareExtents)
	*s = Space{}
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

// Size returns the number of bytes in the space.
func (s *Space) Size() int64 { return s.size }

// Runs returns the space's unbroken runs of addresses, in rising order.
func (s *Space) Runs() []policies.Extent { return s.runs }

// Offset returns the number of the space's bytes below an address.
func (s *Space) Offset(addr uint64) int64 {
	i := s.find(addr)
	if i == len(s.runs) {
		return s.size
	}
	return s.offsets[i] + int64(max(addr, s.runs[i].Addr)-s.runs[i].Addr)
}
