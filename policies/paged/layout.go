package paged

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/internal/heap"
	"github.com/allocsim/allocsim/internal/placement"
	"github.com/allocsim/allocsim/internal/units"
)

// effort keeps the search for a layout to some tens of milliseconds, for which the program waits.
const effort = 0.005

// handovers are the numbers of times in a step at which memory may change streams, in the order tried.
// Each time costs a wait for the GPU.
var handovers = []int64{0, 8, 32, 128}

// A slot is the place of one request of a repeating step.
type slot struct {
	demand
	offset int64
	// neighbourAge is how many requests earlier the nearest live block below was made.
	neighbourAge int64
}

// layOut gives each request of a step an offset, such that the step can repeat for ever within so many bytes.
// It returns nil if it finds no way.
func layOut(step []use, room int64) (slots []slot, height int64) {
	if room <= 0 {
		return nil, 0
	}
	// A block that outlives its successor needs two places, which they take in turn.
	periods := 1
	if slices.ContainsFunc(step, func(u use) bool { return int(u.life) > len(step) }) {
		periods, step = 2, slices.Concat(step, step)
	}
	for _, times := range handovers {
		buffers, bufferOf := buffersOf(step, times*int64(periods))
		result, err := placement.Solve(context.Background(), buffers, placement.Options{Limit: room, Effort: effort, Unchecked: true})
		if err == nil && result.Height <= room {
			for i, u := range step {
				slots = append(slots, slot{demand: u.demand, offset: result.Offsets[bufferOf[i]]})
			}
			return slots, result.Height
		}
		if len(result.Groups) == 1 && times == 0 { // one stream has nothing to share
			break
		}
	}
	return nil, 0
}

// buffersOf poses a step as a problem of placement, and says which buffer each request uses. With no handovers each
// lane is a group. Otherwise the step is cut into so many phases, and all lanes but the busiest hold their memory for
// whole phases, in which requests of one size follow each other in one buffer.
func buffersOf(step []use, handovers int64) (buffers []placement.Buffer, bufferOf []int) {
	n, start, busiest := int64(len(step)), quietest(step), busiestLane(step)
	type holder struct {
		buffer  int
		freedAt int64
	}
	holders := map[demand][]holder{}
	bufferOf = make([]int, n)
	for born := range n {
		i := (start + born) % n
		u := step[i]
		died := born + int64(u.life)
		b := placement.Buffer{Lower: born, Upper: died, Size: u.size}
		switch phase := n/max(1, handovers) + 1; {
		case handovers == 0:
			b.Group = int32(u.lane)
		case u.lane == busiest:
		case died > n:
			b.Lower, b.Upper = born/phase*phase, n+units.RoundUp(died-n, phase)
		default:
			b.Lower, b.Upper = born/phase*phase, min(n, units.RoundUp(died, phase))
			isVacant := func(h holder) bool { return h.freedAt <= born && buffers[h.buffer].Upper >= born }
			if k := slices.IndexFunc(holders[u.demand], isVacant); k >= 0 {
				h := &holders[u.demand][k]
				bufferOf[i], h.freedAt, buffers[h.buffer].Upper = h.buffer, died, b.Upper
				continue
			}
			holders[u.demand] = append(holders[u.demand], holder{len(buffers), died})
		}
		bufferOf[i], buffers = len(buffers), append(buffers, wrapped(b, n))
	}
	return buffers, bufferOf
}

// wrapped turns a buffer that lives on into the next step into one that lives throughout, but for a gap.
func wrapped(b placement.Buffer, end int64) placement.Buffer {
	if b.Upper <= end {
		return b
	}
	if b.Upper-end < b.Lower {
		b.Gaps = []placement.Gap{{Lower: b.Upper - end, Upper: b.Lower}}
	}
	b.Lower, b.Upper = 0, end
	return b
}

// quietest returns the request before which the fewest bytes are live. Few blocks wrap around if the step starts there.
func quietest(step []use) (at int64) {
	freed := make([]int64, len(step))
	for i, u := range step {
		freed[(i+int(u.life))%len(step)] += u.size
	}
	var live, least int64
	for i, u := range step {
		if live -= freed[i]; i == 0 || live < least {
			at, least = int64(i), live
		}
		live += u.size
	}
	return at
}

func busiestLane(step []use) (busiest heap.SetID) {
	requests := map[heap.SetID]int{}
	for _, u := range step {
		if requests[u.lane]++; requests[u.lane] > requests[busiest] {
			busiest = u.lane
		}
	}
	return busiest
}
