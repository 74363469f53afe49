package explain

import (
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/whole"
)

// Ranks sets the accounts of several processes of one job side by side.
// Its JSON has the keys that 'allocsim explain --json' adds for several traces.
type Ranks struct {
	// Worst is the index of the account that failed, else of the fullest.
	Worst int

	wholeRanks
}

type wholeRanks = whole.Holder[explanation.Ranks]

// CompareRanks takes at least two accounts.
func CompareRanks(accounts []*Account) *Ranks {
	wholes := make([]*explanation.Account, len(accounts))
	for i, a := range accounts {
		wholes[i] = whole.Of(a)
	}
	all := explanation.CompareRanks(wholes)
	return whole.Behind(&Ranks{Worst: all.Worst}, all)
}
