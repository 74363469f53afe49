package idmap

import "math/bits"

// table is a hash table with open addressing.
type table[V any] struct {
	slots []slot[V]
	count int
	shift uint
}

func (t *table[V]) home(key int64) int {
	const goldenRatio = 0x9E3779B97F4A7C15
	return int(uint64(key) * goldenRatio >> (t.shift & 63))
}

// find returns the slot that holds the key, or the one where it would go.
func (t *table[V]) find(key int64) int {
	i := t.home(key)
	for t.slots[i].used && t.slots[i].key != key {
		i = (i + 1) & (len(t.slots) - 1)
	}
	return i
}

func (t *table[V]) get(key int64) *V {
	if t.count == 0 {
		return nil
	}
	if s := &t.slots[t.find(key)]; s.used {
		return &s.value
	}
	return nil
}

// put adds a key that is not there.
func (t *table[V]) put(s slot[V]) {
	if 3*t.count >= len(t.slots) {
		t.grow()
	}
	t.slots[t.find(s.key)] = s
	t.count++
}

func (t *table[V]) take(key int64) (value V, found bool) {
	if t.count == 0 {
		return value, false
	}
	hole := t.find(key)
	if !t.slots[hole].used {
		return value, false
	}
	value = t.slots[hole].value
	t.count--
	// Close the hole with any later key that had to probe past it.
	mask := len(t.slots) - 1
	for i := (hole + 1) & mask; t.slots[i].used; i = (i + 1) & mask {
		if (i-t.home(t.slots[i].key))&mask >= (i-hole)&mask {
			t.slots[hole] = t.slots[i]
			hole = i
		}
	}
	t.slots[hole].used = false
	return value, true
}

func (t *table[V]) grow() {
	const firstSize = 1024
	old := t.slots
	t.slots = make([]slot[V], max(firstSize, 2*len(old)))
	t.shift = uint(64 - bits.TrailingZeros(uint(len(t.slots))))
	for _, s := range old {
		if s.used {
			t.slots[t.find(s.key)] = s
		}
	}
}
