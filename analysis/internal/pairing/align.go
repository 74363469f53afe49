package pairing

import (
	"math/bits"
	"slices"

	"github.com/allocsim/allocsim/internal/idmap"
)

const (
	// maxEdits bounds one round of Myers's algorithm, which makes the whole linear.
	maxEdits = 48
	// keptEdits are those that stand of a round without a long match. The rest only looked ahead.
	keptEdits = 32
	// anchorLength is the number of equal keys that show two runs to be in step again.
	anchorLength = 12
	// maxIndexed bounds the stretch of one run whose anchors are looked for in the other.
	maxIndexed = 1 << 16
)

// aligner finds a long common subsequence of two sequences of keys in linear
// time. It is the longest if they differ in few places.
type aligner struct {
	// reach[d][k] is how far into a one gets with d edits, k of them in a; -1 is nowhere.
	reach [maxEdits + 1][maxEdits + 1]int32
	a, b  []uint32
	match func(i, j int)
	// The rest is kept for its memory.
	inA, inB         keySet
	placesA, placesB []int32
}

// align calls match for each pair, by rising position. It overwrites a and b.
func (al *aligner) align(a, b []uint32, match func(i, j int)) {
	al.a, al.b, al.match = a, b, match
	if len(a)+len(b) > maxEdits {
		// A key that the other sequence lacks costs no edit.
		al.inA.reset(a)
		al.inB.reset(b)
		al.a, al.placesA = al.inB.keep(a, al.placesA)
		al.b, al.placesB = al.inA.keep(b, al.placesB)
		al.match = func(i, j int) { match(int(al.placesA[i]), int(al.placesB[j])) }
	}
	n, m := len(al.a), len(al.b)
	start := al.follow(0, 0, n, m)
	tail := 0
	for tail < min(n, m)-start && al.a[n-1-tail] == al.b[m-1-tail] {
		tail++
	}
	al.between(start, start, n-tail, m-tail, true)
	al.follow(n-tail, m-tail, n, m)
}

// follow matches keys for as long as they are equal, and returns their number.
func (al *aligner) follow(i, j, n, m int) int {
	count := commonPrefix(al.a[i:n], al.b[j:m])
	for step := range count {
		al.match(i+step, j+step)
	}
	return count
}

func commonPrefix(a, b []uint32) int {
	count := 0
	for count < len(a) && count < len(b) && a[count] == b[count] {
		count++
	}
	return count
}

// between aligns a[i:n] with b[j:m]. Where a round finds little in common, as at
// a long insertion, it may jump to the nearest anchor.
func (al *aligner) between(i, j, n, m int, mayJump bool) {
	nextSearch := 0
	for i < n && j < m {
		edits, k := al.round(al.a[i:n], al.b[j:m])
		if matched := int(al.reach[edits][k]) - k; mayJump && edits == maxEdits && matched < maxEdits && i+j >= nextSearch {
			if skipA, skipB, found := nearestAnchor(al.a[i:n], al.b[j:m]); found {
				al.between(i, j, i+skipA, j+skipB, false)
				count := al.follow(i+skipA, j+skipB, n, m)
				i, j = i+skipA+count, j+skipB+count
				continue
			}
			// A search that fails has read all the rest, so the next must wait its turn.
			nextSearch = i + j + (n-i+m-j)/4
		}
		i, j = al.commit(i, j, n, m, edits, k)
	}
}

// round returns the path that gets furthest: its edits, and how many of them skip a key of a.
func (al *aligner) round(a, b []uint32) (edits, best int) {
	al.reach[0][0] = int32(commonPrefix(a, b))
	for done := int(al.reach[0][0]) == len(a) && len(a) == len(b); !done && edits < maxEdits; {
		edits++
		furthest := -1
		for k := 0; k <= edits; k++ {
			x, _ := al.step(edits, k, len(a), len(b))
			if x >= 0 {
				x += commonPrefix(a[x:], b[x+edits-2*k:])
				if progress := 2*x + edits - 2*k; progress > furthest {
					furthest, best = progress, k
				}
			}
			al.reach[edits][k] = int32(x)
		}
		done = furthest == len(a)+len(b)
	}
	return edits, best
}

// step returns the position in a just after a path's last edit, and the k that it came from.
func (al *aligner) step(edits, k, n, m int) (x, from int) {
	x = -1
	if k < edits {
		if before := int(al.reach[edits-1][k]); before >= 0 && before+edits-2*k <= m {
			x, from = before, k
		}
	}
	if k > 0 {
		if before := int(al.reach[edits-1][k-1]); before >= 0 && before < n && before >= x {
			x, from = before+1, k-1
		}
	}
	return x, from
}

// commit matches the keys along the last round's path, and returns where that ends.
func (al *aligner) commit(i, j, n, m, edits, k int) (nextI, nextJ int) {
	var ks, starts [maxEdits + 1]int
	for d := edits; d > 0; d-- {
		ks[d] = k
		starts[d], k = al.step(d, k, n-i, m-j)
	}
	if edits == maxEdits {
		// What follows the last long match may be chance matches inside an insertion.
		for edits >= 0 && int(al.reach[edits][ks[edits]])-starts[edits] < anchorLength {
			edits--
		}
		if edits < 0 {
			edits = keptEdits
		}
	}
	for d := 0; d <= edits; d++ {
		end, shift := int(al.reach[d][ks[d]]), d-2*ks[d]
		for x := starts[d]; x < end; x++ {
			al.match(i+x, j+x+shift)
		}
		nextI, nextJ = i+end, j+end+shift
	}
	return nextI, nextJ
}

// nearestAnchor looks ever further, so that its cost follows the distance it finds.
func nearestAnchor(a, b []uint32) (skipA, skipB int, found bool) {
	for window := 4 * maxEdits; ; window *= 4 {
		nearA, nearB := a[:min(window, len(a))], b[:min(window, len(b))]
		skipA, skipB, found = firstAnchor(nearA, nearB)
		if window > maxIndexed {
			if j, i, ok := firstAnchor(nearB, nearA); ok && (!found || i+j < skipA+skipB) {
				return i, j, true
			}
		}
		if found || window >= max(len(a), len(b)) {
			return skipA, skipB, found
		}
	}
}

func firstAnchor(indexed, searched []uint32) (i, j int, found bool) {
	var first idmap.Map[int32]
	eachAnchor(indexed[:min(maxIndexed, len(indexed))], func(at int, hash int64) { first.Put(hash, int32(at)) })
	eachAnchor(searched, func(at int, hash int64) {
		if found && at >= i+j {
			return
		}
		if other := first.Get(hash); other != nil && (!found || int(*other)+at < i+j) &&
			commonPrefix(indexed[*other:][:anchorLength], searched[at:]) == anchorLength {
			i, j, found = int(*other), at, true
		}
	})
	return i, j, found
}

// eachAnchor visits the hash of every anchorLength keys in a row.
func eachAnchor(keys []uint32, visit func(at int, hash int64)) {
	var hash uint64
	for i, key := range keys {
		if hash = bits.RotateLeft64(hash, 5) ^ uint64(key); i >= anchorLength {
			hash ^= bits.RotateLeft64(uint64(keys[i-anchorLength]), 5*anchorLength)
		}
		if i >= anchorLength-1 {
			visit(i-anchorLength+1, int64(hash))
		}
	}
}

// keySet has a bit for each key, and may hold a few keys that it was not given.
type keySet []uint64

func (set *keySet) reset(keys []uint32) {
	const mostWords = 1 << 16 // to stay in the processor's cache
	words := min(mostWords, 1<<bits.Len(uint(len(keys)/4)))
	*set = slices.Grow((*set)[:0], words)[:words]
	clear(*set)
	for _, key := range keys {
		(*set)[int(key>>6)&(words-1)] |= 1 << (key & 63)
	}
}

// keep moves the keys that are in the set to the front, and returns them with their old places.
func (set *keySet) keep(keys []uint32, room []int32) (kept []uint32, places []int32) {
	kept, places = keys[:0], slices.Grow(room[:0], len(keys))
	for i, key := range keys {
		if (*set)[int(key>>6)&(len(*set)-1)]&(1<<(key&63)) != 0 {
			kept, places = append(kept, key), append(places, int32(i))
		}
	}
	return kept, places
}
