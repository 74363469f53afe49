package caching

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/heap"
)

const (
	defaultPool = 0
	smallLabel  = "small"
	largeLabel  = "large"
)

// pools keeps apart what never shares a segment.
type pools struct {
	// lanes is indexed by free set. A key's large lane is followed by its small one.
	lanes      []lane
	largeLanes map[laneKey]heap.SetID
	lastKey    laneKey
	lastLane   heap.SetID
	// freedIn has each pool's lanes in which a segment or mapped memory was freed since its last flush. Only
	// those can have anything to give back, so a flush need not visit every stream.
	freedIn map[uint32][]heap.SetID
	// abandoned has the released pools that are in freedIn, and lenders the pools that the default one may borrow from.
	abandoned, lenders map[uint32]bool

	private map[uint32]privatePool
	// ownAllocator has the pools that never use expandable segments.
	ownAllocator map[uint32]bool
	openScopes   int
	capturing    bool
	// searches counts those of the default large pool, the only one that is collected.
	searches int64
}

type laneKey struct {
	pool   uint32
	stream uint64
}

// lane is the small or the large blocks of one pool and stream.
type lane struct {
	laneKey
	small bool
	// listed says that it is in freedIn.
	listed bool
	// unmapped are the blocks of its expandable segments that have no memory, by address.
	unmapped []heap.Ref
}

// privatePool's zero value is a pool that a trace never introduced, and so never released.
type privatePool struct {
	users             int
	released, noSplit bool
}

func newPools() pools {
	return pools{
		largeLanes: map[laneKey]heap.SetID{}, freedIn: map[uint32][]heap.SetID{}, private: map[uint32]privatePool{},
		abandoned: map[uint32]bool{}, lenders: map[uint32]bool{}, ownAllocator: map[uint32]bool{},
	}
}

func (p *pools) clonePools() pools {
	c := *p
	c.lanes, c.largeLanes, c.private = slices.Clone(p.lanes), maps.Clone(p.largeLanes), maps.Clone(p.private)
	c.abandoned, c.lenders, c.ownAllocator = maps.Clone(p.abandoned), maps.Clone(p.lenders), maps.Clone(p.ownAllocator)
	c.freedIn = maps.Clone(p.freedIn)
	for pool, sets := range c.freedIn {
		c.freedIn[pool] = slices.Clone(sets)
	}
	for i := range c.lanes {
		c.lanes[i].unmapped = slices.Clone(c.lanes[i].unmapped)
	}
	return c
}

func (p *pools) laneFor(h *heap.Heap, key laneKey, small bool) heap.SetID {
	if !p.isLast(key) {
		p.switchLane(h, key)
	}
	return p.lastLaneFor(small)
}

// isLast and lastLaneFor are small enough to be inlined in Alloc, as laneFor is not.
func (p *pools) isLast(key laneKey) bool { return p.lastKey == key && len(p.lanes) > 0 }

func (p *pools) lastLaneFor(small bool) heap.SetID {
	set := p.lastLane
	if small {
		set++
	}
	return set
}

func (p *pools) switchLane(h *heap.Heap, key laneKey) {
	large, known := p.largeLanes[key]
	if !known {
		large, _ = h.NewSet(), h.NewSet()
		p.lanes = append(p.lanes, lane{laneKey: key}, lane{laneKey: key, small: true})
		p.largeLanes[key] = large
	}
	p.lastKey, p.lastLane = key, large
}

// list enters a lane in freedIn.
func (p *pools) list(set heap.SetID) {
	l := &p.lanes[set]
	l.listed, p.freedIn[l.pool] = true, append(p.freedIn[l.pool], set)
	if p.private[l.pool].released {
		p.abandoned[l.pool] = true
	}
}

// unlist takes a pool out of freedIn.
func (p *pools) unlist(pool uint32) {
	for _, set := range p.freedIn[pool] {
		p.lanes[set].listed = false
	}
	p.freedIn[pool] = p.freedIn[pool][:0]
}

// setsOf returns a pool's small or large lanes that may have free segments, in PyTorch's order of streams.
func (p *pools) setsOf(pool uint32, small bool) []heap.SetID {
	sets := slices.DeleteFunc(slices.Clone(p.freedIn[pool]), func(set heap.SetID) bool { return p.lanes[set].small != small })
	slices.SortFunc(sets, func(a, b heap.SetID) int { return cmp.Compare(p.lanes[a].stream, p.lanes[b].stream) })
	return sets
}

func (p *pools) countsAsSearch(set heap.SetID) bool {
	return p.lanes[set].pool == defaultPool && !p.lanes[set].small
}

func (p *pools) RetainPool(pool uint32, flags string) {
	old := p.private[pool]
	p.private[pool] = privatePool{
		users:   old.users + 1,
		noSplit: old.noSplit || strings.Contains(flags, "no_split"),
	}
	if strings.Contains(flags, "use_on_oom") {
		p.lenders[pool] = true
	}
}

func (p *pools) ReleasePool(pool uint32) {
	state := p.private[pool]
	if state.users = max(0, state.users-1); state.users == 0 {
		state, p.abandoned[pool] = privatePool{released: true}, true
		delete(p.lenders, pool)
	}
	p.private[pool] = state
}

func (p *pools) BeginPool() { p.openScopes++ }

func (p *pools) EndPool() { p.openScopes = max(0, p.openScopes-1) }

func (p *pools) SetCapturing(capturing bool) { p.capturing = capturing }

func (p *pools) SetOwnAllocator(pool uint32) { p.ownAllocator[pool] = true }
