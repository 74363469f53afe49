package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/trace"
)

// poolWatch finds a policy that does not keep private pools apart. A CUDA graph
// uses its addresses again at each launch, also those of blocks that were freed
// during its capture, so they must stay its pool's until the pool is released.
type poolWatch struct {
	// owned is by rising address, without overlaps.
	owned []ownedRange
	users map[uint32]int
	// lending are the pools that the default pool may borrow from.
	lending map[uint32]bool
	mixed   bool
}

type ownedRange struct {
	from, to uint64
	pool     uint32
}

func newPoolWatch() *poolWatch {
	return &poolWatch{users: map[uint32]int{}, lending: map[uint32]bool{}}
}

// claim notes that memory goes to a pool. Pool 0 is the default one, or the device.
func (w *poolWatch) claim(addr uint64, size int64, pool uint32) {
	if w.mixed || size <= 0 {
		return
	}
	claimed := ownedRange{addr, addr + uint64(size), pool}
	first, _ := slices.BinarySearchFunc(w.owned, addr, func(r ownedRange, addr uint64) int { return cmp.Compare(r.to-1, addr) })
	last := first
	for ; last < len(w.owned) && w.owned[last].from < addr+uint64(size); last++ {
		other := w.owned[last]
		w.mixed = w.mixed || other.pool != pool
		claimed.from, claimed.to = min(claimed.from, other.from), max(claimed.to, other.to)
	}
	if pool != 0 && !w.lending[pool] {
		w.owned = slices.Replace(w.owned, first, last, claimed)
	}
}

// follow keeps the use counts of the pools.
func (w *poolWatch) follow(event *trace.Event) {
	pool := uint32(event.Pool)
	switch event.Kind {
	case trace.PoolRetain:
		w.users[pool]++
		if strings.Contains(event.Label, "use_on_oom") {
			w.lending[pool] = true
			w.forget(pool)
		}
	case trace.PoolRelease:
		if w.users[pool] = max(0, w.users[pool]-1); w.users[pool] == 0 {
			w.forget(pool)
		}
	}
}

func (w *poolWatch) forget(pool uint32) {
	w.owned = slices.DeleteFunc(w.owned, func(r ownedRange) bool { return r.pool == pool })
}
