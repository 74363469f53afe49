package watch

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/policies"
)

func TestAddressSpaceClosesGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var space Space
		var covered [300]bool
		for range rapid.IntRange(0, 30).Draw(t, "extents") {
			e := policies.Extent{Addr: rapid.Uint64Range(0, 279).Draw(t, "addr"), Size: rapid.Int64Range(1, 20).Draw(t, "size")}
			if space.Add(e); rapid.Bool().Draw(t, "settle") {
				space.Settle()
			}
			for addr := e.Addr; addr < e.End(); addr++ {
				covered[addr] = true
			}
		}
		space.Settle()
		var below int64
		for addr, inside := range covered {
			if got := space.Offset(uint64(addr)); got != below {
				t.Fatalf("address %d is at %d, want %d", addr, got, below)
			}
			if inside {
				below++
			}
		}
	})
}
