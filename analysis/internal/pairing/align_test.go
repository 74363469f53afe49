package pairing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
)

// aligned returns the number of matches, having checked that they are equal keys in order.
func aligned(t programtest.T, a, b []uint32) (count int) {
	lastI, lastJ := -1, -1
	new(aligner).align(slices.Clone(a), slices.Clone(b), func(i, j int) {
		if i <= lastI || j <= lastJ || a[i] != b[j] {
			t.Fatal("after", lastI, lastJ, "comes the bad match", i, j)
		}
		lastI, lastJ, count = i, j, count+1
	})
	return count
}

func longestCommon(a, b []uint32) int {
	row := make([]int, len(b)+1)
	for _, key := range a {
		above := slices.Clone(row)
		for j := range b {
			if row[j+1] = max(row[j], above[j+1]); key == b[j] {
				row[j+1] = above[j] + 1
			}
		}
	}
	return row[len(b)]
}

func TestFewEditsGiveTheLongestAlignment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfN(rapid.Uint32Range(0, 3), 0, maxEdits/2-1)
		a, b := keys.Draw(t, "a"), keys.Draw(t, "b")
		if got, want := aligned(t, a, b), longestCommon(a, b); got != want {
			t.Fatalf("%d matches, want %d", got, want)
		}
	})
}

func TestAlignmentSurvivesLongInsertionsOfFamiliarKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(n int) []uint32 {
		keys := make([]uint32, n)
		for i := range keys {
			keys[i] = uint32(Mix(0, random.Uint64N(30)))
		}
		return keys
	}
	for _, length := range []int{1, 100, 5000, 3 * maxIndexed} {
		first, second, third := noise(3000), noise(300_000), noise(3000)
		a := slices.Concat(noise(1), first, noise(length), second, third, noise(1))
		b := slices.Concat(noise(2), first, second, noise(length), third, noise(2))
		if got := aligned(t, a, b); got < 306_000 {
			t.Errorf("with insertions of %d: %d matches of 306,000", length, got)
		}
	}
	aligned(t, noise(50_000), noise(70_000))
}
