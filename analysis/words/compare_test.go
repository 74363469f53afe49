package words

import (
	"testing"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/units"
)

func TestASpreadIsTheMedianAndTheFurthestFromIt(t *testing.T) {
	for want, s := range map[string]compare.Spread{
		"100":       {Min: 100, Median: 100, Max: 100},
		"100 ± 20%": {Min: 90, Median: 100, Max: 120},
		"102 ± 18%": {Min: 90, Median: 102, Max: 120},
		"0 to 3":    {Max: 3},
	} {
		if got := spreadText(s, units.Count); got != want {
			t.Errorf("%+v: %s, want %s", s, got, want)
		}
	}
}
