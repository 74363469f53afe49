// Package idmap is the table of live allocations. Every event inserts or deletes
// one key, which costs Go's own map several times as much (see BenchmarkChurn).
package idmap

import "iter"

// recentSize is how many of the newest ids stay out of the hash table.
const recentSize = 1024

// Map is fastest for keys that rise and mostly die young, as ids do: those never
// reach the hash table, however large that is. Its zero value is empty.
type Map[V any] struct {
	// recent is indexed by the key's low bits. A key moves on when another needs its slot.
	recent []slot[V]
	old    table[V]
	count  int
	// highest is at least every key in old.
	highest int64
}

type slot[V any] struct {
	key   int64
	used  bool
	value V
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.count }

// Get returns the key's value, which is valid until the map changes, or nil.
func (m *Map[V]) Get(key int64) *V {
	if m.count == 0 {
		return nil
	}
	if s := &m.recent[key&(recentSize-1)]; s.used && s.key == key {
		return &s.value
	}
	return m.old.get(key)
}

// Put adds a key. It reports false, and changes nothing, if the key is there.
func (m *Map[V]) Put(key int64, value V) bool { return m.put(key, value, key <= m.highest) }

// PutNew is a faster Put for a key that cannot be there.
func (m *Map[V]) PutNew(key int64, value V) { m.put(key, value, false) }

func (m *Map[V]) put(key int64, value V, mayBeOld bool) bool {
	if m.recent == nil {
		m.recent = make([]slot[V], recentSize)
	}
	s := &m.recent[key&(recentSize-1)]
	if mayBeOld && m.old.get(key) != nil {
		return false
	}
	if s.used {
		if s.key == key {
			return false
		}
		m.old.put(*s)
		m.highest = max(m.highest, s.key)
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
	if s := &m.recent[key&(recentSize-1)]; s.used && s.key == key {
		value, found, s.used = s.value, true, false
	} else {
		value, found = m.old.take(key)
	}
	if found {
		m.count--
	}
	return value, found
}

// Clear removes all keys and keeps the memory.
func (m *Map[V]) Clear() {
	if m.count > 0 {
		clear(m.recent)
		clear(m.old.slots)
	}
	m.count, m.old.count, m.highest = 0, 0, 0
}

// All visits the keys in an order that depends only on the calls made so far.
func (m *Map[V]) All() iter.Seq2[int64, *V] {
	return func(yield func(int64, *V) bool) {
		for _, slots := range [][]slot[V]{m.recent, m.old.slots} {
			for i := range slots {
				if s := &slots[i]; s.used && !yield(s.key, &s.value) {
					return
				}
			}
		}
	}
}
