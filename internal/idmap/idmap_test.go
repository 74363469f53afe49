package idmap

import (
	"math/rand/v2"
	"testing"
)

func TestAgreesWithGoMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[int]
	want := map[int64]int{}
	for i := range 200_000 {
		if i%70_000 == 0 {
			m.Clear()
			clear(want)
		}
		key := random.Int64N(3000) - 1500
		old, present := want[key]
		if got := m.Get(key); (got != nil) != present || present && *got != old {
			t.Fatalf("Get(%d) disagrees at step %d", key, i)
		}
		if random.IntN(2) == 0 {
			if m.Put(key, i) == present {
				t.Fatalf("Put(%d) disagrees at step %d", key, i)
			}
			if !present {
				want[key] = i
			}
		} else if got, found := m.Take(key); found != present || got != old {
			t.Fatalf("Take(%d) disagrees at step %d", key, i)
		} else {
			delete(want, key)
		}
	}
	seen := 0
	for key, value := range m.All() {
		if seen++; want[key] != *value {
			t.Errorf("All has %d for %d, want %d", *value, key, want[key])
		}
	}
	if seen != len(want) || m.Len() != len(want) {
		t.Errorf("All has %d keys and Len is %d, want %d", seen, m.Len(), len(want))
	}
}

func BenchmarkChurn(b *testing.B) {
	const live = 1000
	b.Run("idmap", func(b *testing.B) {
		var m Map[int32]
		for id := int64(0); b.Loop(); id++ {
			m.Put(id, 1)
			m.Take(id - live)
		}
	})
	b.Run("builtin", func(b *testing.B) {
		m := map[int64]int32{}
		for id := int64(0); b.Loop(); id++ {
			m[id] = m[id-live] // a free reads its entry too
			delete(m, id-live)
		}
	})
}
