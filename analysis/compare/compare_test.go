package compare

import (
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/policies"
)

func TestSpreadKeepsTheMedianAndBothEnds(t *testing.T) {
	var s Spread
	for i, want := range [][3]int64{{100, 100, 100}, {100, 110, 120}, {90, 100, 120}, {90, 102, 120}} {
		if s.add([]int64{100, 120, 90, 104}[i]); [3]int64{s.Min, s.Median, s.Max} != want {
			t.Errorf("%+v, want %v", s, want)
		}
	}
}

func TestEqualValuesShareARank(t *testing.T) {
	if got := ranks([]float64{30, 0, 10, 10}, func(value float64) float64 { return value }); !slices.Equal(got, []int{3, 0, 1, 1}) {
		t.Error(got)
	}
}

func TestSweepVariesThePoliciesThatHaveTheOption(t *testing.T) {
	sweep := Sweep{"roundup_power2_divisions", []string{"0", "4", "[256:1,>:4]", "04x"}}
	caching, _ := policies.Parse("caching:expandable_segments=true")
	bfc, _ := policies.Parse("bfc")
	if _, err := sweep.expand([]policies.Spec{caching}); err == nil || !strings.Contains(err.Error(), `"04x"`) {
		t.Errorf("a bad value gave %v", err)
	}
	sweep.Values[3] = "4"
	specs, err := sweep.expand([]policies.Spec{bfc, caching})
	var got []string
	for _, spec := range specs {
		got = append(got, strings.TrimPrefix(spec.String(), caching.String()))
	}
	if want := []string{"bfc", "", ",roundup_power2_divisions=4", ",roundup_power2_divisions=[256:1,>:4]"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("%q, %v", got, err)
	}
}
