package placement

// Owner is the stream and the private pool of a request. Owners do not share space.
type Owner struct {
	Stream uint64
	Pool   uint32
}

// Requests turns the requests that an allocator gets, in order, into a problem. Time counts requests.
type Requests struct {
	// Alignment is at least 1. Sizes are rounded up to it, as an allocator's blocks are.
	Alignment int64
	Buffers   []Buffer
	// Owners has the owner of each group.
	Owners []Owner
	groups map[Owner]int32
}

// Add appends a request that is freed before the request of the given number.
func (r *Requests) Add(size int64, freedBefore int, owner Owner) {
	group, known := r.groups[owner]
	if !known {
		if r.groups == nil {
			r.groups = map[Owner]int32{}
		}
		group = int32(len(r.Owners))
		r.groups[owner], r.Owners = group, append(r.Owners, owner)
	}
	r.Buffers = append(r.Buffers, Buffer{
		Lower: int64(len(r.Buffers)), Upper: int64(freedBefore), Size: roundUp(size, r.Alignment), Alignment: r.Alignment, Group: group,
	})
}

// Skip appends a request that gets no space, so that the others keep their numbers.
func (r *Requests) Skip(owner Owner) { r.Add(0, len(r.Buffers), owner) }

// Layout is all that a policy needs in order to serve requests by a plan.
type Layout struct {
	// Offsets has one for each request, or NoSpace.
	Offsets []int64
	// Groups are the stretches of the range from the bottom up, and Owners says whose each is.
	Groups []Stretch
	Owners []Owner
}

// NoSpace is the offset of a request that was skipped.
const NoSpace = -1

// Layout returns the layout of a solution to the requests, whose offsets it takes over.
func (r *Requests) Layout(solution Result) *Layout {
	for i := range r.Buffers {
		if r.Buffers[i].Size == 0 {
			solution.Offsets[i] = NoSpace
		}
	}
	return &Layout{solution.Offsets, solution.Groups, r.Owners}
}
