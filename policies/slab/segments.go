package slab

import (
	"slices"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

func (a *allocator) Segments() []policies.Segment {
	segments := make([]policies.Segment, 0, len(a.slabs)-len(a.spare))
	for i := range a.slabs {
		s := &a.slabs[i]
		if s.shelf == nil {
			continue
		}
		segment := s.segment()
		switch {
		case s.used == 0:
			segment.Label, segment.Holes = "empty", []policies.Extent{segment.Extent}
		case s.bin != nil:
			segment.Holes = s.holes(segment.End())
		}
		segments = append(segments, segment)
	}
	return segments
}

// ChangedSegments leaves an empty slab the label of its last use.
func (a *allocator) ChangedSegments() ([]policies.Segment, bool) { return a.journal.Read(a) }

// segment describes a slab by its use, without its holes.
func (s *slab) segment() policies.Segment {
	segment := policies.Segment{Extent: policies.Extent{Addr: s.addr, Size: s.shelf.size}, Stream: s.shelf.stream, Label: "large"}
	if s.bin != nil {
		if s.bin.label == "" {
			s.bin.label = units.Bytes(s.bin.slot) + " slots"
		}
		segment.Label = s.bin.label
	}
	return segment
}

// holes returns the runs of free slots, the last with the slab's unusable end.
func (s *slab) holes(end uint64) []policies.Extent {
	var holes []policies.Extent
	add := func(addr uint64, size int64) {
		if n := len(holes); n > 0 && holes[n-1].End() == addr {
			holes[n-1].Size += size
		} else if size > 0 {
			holes = append(holes, policies.Extent{Addr: addr, Size: size})
		}
	}
	freed := slices.Clone(s.freed)
	slices.Sort(freed)
	for _, addr := range freed {
		add(addr, s.bin.slot)
	}
	add(s.fresh, int64(end-s.fresh))
	return holes
}
