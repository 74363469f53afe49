package paged

import (
	"slices"

	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

const (
	// maxLanes bounds the sets that a miss has to search. Later streams share lanes.
	maxLanes = 8
	// maxSmall is the largest request that goes to a small arena. Among large
	// blocks, a small one that lives long would keep a whole piece mapped.
	maxSmall = 256 * units.KiB
)

// An arena is the address ranges for the small or the large requests of one pool.
type arena struct {
	// stream is 0 in the default pool, whose streams share their arenas.
	pool   uint32
	stream uint64
	small  bool
	// lanes are the sets of free blocks. A block returns to the lane of the stream
	// that had it, so that streams seldom have to wait for each other.
	lanes    []heap.SetID
	unmapped heap.SetID
	ranges   int
}

func (r *arena) segmentAt(addr uint64) policies.Segment {
	segment := policies.Segment{Extent: policies.Extent{Addr: addr}, Pool: r.pool, Stream: r.stream, Label: "large"}
	if r.small {
		segment.Label = "small"
	}
	return segment
}

// A client is one stream's requests to one pool.
type client struct {
	pool   uint32
	stream uint64
}

type lanePair struct{ large, small heap.SetID }

// arenas finds the lane for a request, and follows the life of private pools.
type arenas struct {
	sets *heap.Heap
	// owner has the arena of each set.
	owner []*arena
	// large and small are the default pool's.
	large, small *arena
	// movable are the arenas that have a range and whose idle pages may be taken
	// away: the default pool's, and those of private pools that nobody uses any more.
	movable         []*arena
	streams, ranges int

	lanes     map[client]lanePair
	last      client
	lastLanes lanePair

	private   map[uint32]*privatePool
	capturing bool
}

func newArenas(h *heap.Heap) arenas {
	s := arenas{sets: h, lanes: map[client]lanePair{}, private: map[uint32]*privatePool{}}
	s.large, s.small = s.newArena(client{}, false), s.newArena(client{}, true)
	s.switchTo(client{})
	return s
}

func (s *arenas) newArena(c client, small bool) *arena {
	r := &arena{pool: c.pool, stream: c.stream, small: small, unmapped: s.sets.NewSet()}
	s.owner = append(s.owner, r)
	return r
}

// lane returns an arena's lane of some number, which may be its next new one.
func (s *arenas) lane(r *arena, number int) heap.SetID {
	if number == len(r.lanes) {
		r.lanes, s.owner = append(r.lanes, s.sets.NewSet()), append(s.owner, r)
	}
	return r.lanes[number]
}

func (s *arenas) laneOf(pool uint32, stream uint64, size int64) heap.SetID {
	if c := (client{pool, stream}); c != s.last {
		s.switchTo(c)
	}
	if size <= maxSmall {
		return s.lastLanes.small
	}
	return s.lastLanes.large
}

func (s *arenas) switchTo(c client) {
	lanes, known := s.lanes[c]
	if !known {
		lanes = s.newLanes(c)
		s.lanes[c] = lanes
	}
	s.last, s.lastLanes = c, lanes
}

func (s *arenas) newLanes(c client) lanePair {
	if c.pool == 0 {
		number := s.streams % maxLanes
		s.streams++
		return lanePair{s.lane(s.large, number), s.lane(s.small, number)}
	}
	// Nothing can order two streams of a captured graph afterwards, so they share no block.
	large, small := s.newArena(c, false), s.newArena(c, true)
	pool := s.privatePool(c.pool)
	pool.arenas = append(pool.arenas, large, small)
	return lanePair{s.lane(large, 0), s.lane(small, 0)}
}

// countRanges notes that an arena has gained or lost a range.
func (s *arenas) countRanges(r *arena, change int) {
	r.ranges += change
	s.ranges += change
	s.updateMovable(r)
}

func (s *arenas) updateMovable(r *arena) {
	should := r.ranges > 0 && (r.pool == 0 || s.private[r.pool].released)
	switch i := slices.Index(s.movable, r); {
	case should && i < 0:
		s.movable = append(s.movable, r)
	case !should && i >= 0:
		s.movable = slices.Delete(s.movable, i, i+1)
	}
}
