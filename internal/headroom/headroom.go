// Package headroom keeps the process within the memory that it may have. Go cannot recover from running out of it,
// so a reader has to stop in good time.
package headroom

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/allocsim/allocsim/internal/units"
)

// room is how large the heap can get, or 0 if that is not known.
var room = sync.OnceValue(func() int64 {
	if left, known := memoryLeft(); known {
		return max(left+heapBytes(), 1)
	}
	return 0
})

// heapBytes counts garbage too.
func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// LimitGarbage has the collector work harder as the heap nears its room, unless GOMEMLIMIT asks for that sooner. It is for a program's main.
func LimitGarbage() {
	if room() > 0 {
		debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), room()/10*9))
	}
}

// Spares reports whether one buffer of that size would leave most of the memory for other work.
// It does not count on what the heap has free, which may be in pieces.
func Spares(bytes int64) bool {
	left, known := memoryLeft()
	return !known || bytes <= left/3
}

// Allowance is how large a task may make the heap. The zero value allows any size.
type Allowance struct{ most, margin int64 }

// Allow gives a task a share of the memory that is now left.
func Allow(share float64) Allowance {
	if room() == 0 {
		return Allowance{}
	}
	held := min(heapBytes(), room())
	more := int64(share * float64(room()-held))
	// Without the margin, a heap just under its allowance would be collected at every check.
	return Allowance{held + more, more / 10}
}

// Check returns an error once the task holds more. It costs little until that is near.
func (a Allowance) Check() error {
	if a.most == 0 || heapBytes() < a.most+a.margin {
		return nil
	}
	if runtime.GC(); heapBytes() < a.most {
		return nil
	}
	return fmt.Errorf("it is too large for the %s of memory that allocsim can use here: allow more, or record a shorter run", units.Bytes(room()))
}

// Sweeper keeps garbage to a small part of a large heap. Left alone, the collector would let the heap double.
// A collection is cheap while most of the heap holds no pointers.
type Sweeper struct{ kept int64 }

// Sweep collects garbage if enough has gathered since the last time.
func (s *Sweeper) Sweep() {
	const least = 8 << 20
	if heapBytes() > s.kept+max(s.kept/16, least) {
		runtime.GC()
		s.kept = heapBytes()
	}
}
