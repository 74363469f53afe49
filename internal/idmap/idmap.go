// Package idmap is the table of live allocations. Every event inserts or deletes
// one key, which costs Go's own map several times as much (see BenchmarkChurn).
package idmap

import (
	"iter"
	"math/bits"
)

const firstSize = 256

// Map is a hash table with open addressing. Its zero value is empty.
type Map[V any] struct {
	slots []slot[V]
	count int
	shift uint
}

type slot[V any] struct {
	key   int64
	used  bool
	value V
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.count }

func (m *Map[V]) home(key int64) int {
	const goldenRatio = 0x9E3779B97F4A7C15
	return int(uint64(key) * goldenRatio >> (m.shift & 63))
}

// find returns the slot that holds the key, or the one where it would go.
func (m *Map[V]) find(key int64) int {
	i := m.home(key)
	for m.slots[i].used && m.slots[i].key != key {
		i = (i + 1) & (len(m.slots) - 1)
	}
	return i
}

// Get returns the key's value, which is valid until the map changes, or nil.
func (m *Map[V]) Get(key int64) *V {
	if m.count == 0 {
		return nil
	}
	if s := &m.slots[m.find(key)]; s.used {
		return &s.value
	}
	return nil
}

// Put adds a key. It reports false, and changes nothing, if the key is there.
func (m *Map[V]) Put(key int64, value V) bool {
	if 3*m.count >= len(m.slots) {
		m.grow()
	}
	s := &m.slots[m.find(key)]
	if s.used {
		return false
	}
	s.key, s.used, s.value = key, true, value
	m.count++
	return true
}

// Take removes a key and returns its value.
func (m *Map[V]) Take(key int64) (value V, found bool) {
	if m.count == 0 {
		return value, false
	}
	hole := m.find(key)
	if !m.slots[hole].used {
		return value, false
	}
	value = m.slots[hole].value
	m.count--
	// Close the hole with any later key that had to probe past it.
	mask := len(m.slots) - 1
	for i := (hole + 1) & mask; m.slots[i].used; i = (i + 1) & mask {
		if (i-m.home(m.slots[i].key))&mask >= (i-hole)&mask {
			m.slots[hole] = m.slots[i]
			hole = i
		}
	}
	m.slots[hole].used = false
	return value, true
}

// All visits the keys in an order that depends only on the calls made so far.
func (m *Map[V]) All() iter.Seq2[int64, *V] {
	return func(yield func(int64, *V) bool) {
		for i := range m.slots {
			if s := &m.slots[i]; s.used && !yield(s.key, &s.value) {
				return
			}
		}
	}
}

func (m *Map[V]) grow() {
	old := m.slots
	m.slots = make([]slot[V], max(firstSize, 2*len(old)))
	m.shift = uint(64 - bits.TrailingZeros(uint(len(m.slots))))
	for _, s := range old {
		if s.used {
			m.slots[m.find(s.key)] = s
		}
	}
}
