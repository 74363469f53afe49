package placement

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// task is a part with the best placement known for it.
type task struct {
	*part
	// copies are the places where the part occurs. A training run repeats its steps.
	copies []occurrence
	// base is the highest base among the copies. Offsets, height and bound count from it.
	base    int64
	offsets []int64
	// No placement is lower than bound.
	height, bound int64
	// rounds counts the rounds of improvement that the task has had.
	rounds int
}

// occurrence names the buffers that a part's items stand for, and the offset at which they begin.
type occurrence struct {
	members []int32
	base    int64
}

func (t *task) top() int64 { return t.base + t.height }

// maxPeels bounds how often a stretch of time is split again, as each time costs a pass over it.
const maxPeels = 64

// splitter cuts a group of buffers into tasks.
type splitter struct {
	buffers []Buffer
	// offsets gets those of the buffers that need no search, and height their top.
	offsets []int64
	height  int64
	tasks   []*task
	seed    maphash.Seed
	byShape map[uint64]*task
}

// split takes buffers that are sorted by their beginning, and cuts them wherever none is live.
func (s *splitter) split(members []int32, base int64, peels int) {
	for len(members) > 0 {
		count, end := 1, s.buffers[members[0]].Upper
		for ; count < len(members) && s.buffers[members[count]].Lower < end; count++ {
			end = max(end, s.buffers[members[count]].Upper)
		}
		rest, top := members[:count], base
		if peels < maxPeels {
			rest, top = s.peel(rest, base)
		}
		if len(rest) < count {
			s.split(rest, top, peels+1)
		} else {
			s.addTask(rest, base)
		}
		members = members[count:]
	}
}

// peel stacks the buffers that overlap all others at the bottom, which costs no height
// if the others can be shifted by their size. It returns the others and the stack's top.
func (s *splitter) peel(members []int32, base int64) (rest []int32, top int64) {
	lastLower, firstUpper := s.buffers[members[len(members)-1]].Lower, s.buffers[members[0]].Upper
	alignment := int64(1)
	for _, member := range members {
		b := &s.buffers[member]
		own := max(1, b.Alignment)
		if b.Fixed || len(b.Gaps) > 0 || own != alignment && max(own, alignment)%min(own, alignment) != 0 {
			return members, base
		}
		firstUpper, alignment = min(firstUpper, b.Upper), max(alignment, own)
	}
	rest = slices.DeleteFunc(members, func(member int32) bool {
		b := &s.buffers[member]
		if b.Lower >= firstUpper || b.Upper <= lastLower || b.Size%alignment != 0 {
			return false
		}
		s.offsets[member] = base
		base += b.Size
		return true
	})
	s.height = max(s.height, base)
	return rest, base
}

func (s *splitter) addTask(members []int32, base int64) {
	p := newPart(s.buffers, members)
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	for _, it := range p.items {
		maphash.WriteComparable(&hash, it)
	}
	for _, piece := range p.pieces {
		maphash.WriteComparable(&hash, piece)
	}
	t := s.byShape[hash.Sum64()]
	if t == nil || !slices.Equal(t.items, p.items) || !slices.Equal(t.pieces, p.pieces) {
		t = &task{part: p, bound: p.lowerBound()}
		s.tasks, s.byShape[hash.Sum64()] = append(s.tasks, t), t
	}
	t.copies, t.base = append(t.copies, occurrence{members, base}), max(t.base, base)
}

// splitGroups returns the groups of a problem, and sets the offsets of the buffers that are in no task.
func splitGroups(buffers []Buffer, offsets []int64) []*group {
	order := indices(len(buffers))
	slices.SortFunc(order, func(i, j int32) int {
		a, b := &buffers[i], &buffers[j]
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Lower, b.Lower), cmp.Compare(i, j))
	})
	var groups []*group
	for len(order) > 0 {
		count := 1
		for count < len(order) && buffers[order[count]].Group == buffers[order[0]].Group {
			count++
		}
		s := splitter{buffers: buffers, offsets: offsets, seed: maphash.MakeSeed(), byShape: map[uint64]*task{}}
		s.split(s.withoutEmpty(order[:count]), 0, 0)
		g := &group{members: order[:count], tasks: s.tasks, bound: s.height}
		for _, t := range g.tasks {
			g.bound = max(g.bound, t.base+t.bound)
		}
		groups, order = append(groups, g), order[count:]
	}
	return groups
}

// withoutEmpty places the buffers that never occupy a byte, and returns the others.
func (s *splitter) withoutEmpty(members []int32) []int32 {
	var pieces []Piece
	return slices.DeleteFunc(slices.Clone(members), func(member int32) bool {
		b := &s.buffers[member]
		if pieces = AppendPieces(pieces[:0], b); len(pieces) > 0 {
			return false
		}
		if b.Fixed {
			s.offsets[member] = b.Offset
		}
		s.height = max(s.height, s.offsets[member]+b.Size)
		return true
	})
}
