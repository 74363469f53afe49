package report

import (
	"fmt"
	"testing"

	"github.com/allocsim/allocsim/internal/section"
)

func TestRowsThatMustNotMoveWhenSorted(t *testing.T) {
	g := gridOf(section.Section{
		Columns:  []string{">Size", "Pinned by"},
		Rows:     [][]string{{"1", "a"}, {"", "b"}, {"2"}, {"3", "total"}},
		HasTotal: true,
	})
	const want = "[[{[1] true} {[a b] false}] [{[2] true} {[] false}]] [{[3] true} {[total] false}]"
	if got := fmt.Sprint(g.Body, g.Foot); got != want {
		t.Errorf("body and foot are %s", got)
	}
}
