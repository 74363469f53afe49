package words

import (
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/replay"
)

// Detail says how much of an explanation to give. The zero value gives what bears on the verdict.
type Detail struct {
	// Rows is the most that a table has; 0 leaves that to each table.
	Rows int
	// All also gives the sections that do not bear on the verdict.
	All bool
}

// Explain words the account of a replay.
func Explain(a *explain.Account, detail Detail) Answer {
	return Answer{Sections: a.Sections(detail.Rows), Notes: a.Notes}
}

// Layers draws the tree of layers, with its heaviest nodes spelled out in up to that many rows.
func Layers(u *explain.Usage, rows int) Section { return u.LayerSection(rows) }

// LedgerPart is one line of a ledger.
type LedgerPart = usage.Part

// LedgerParts names the lines of a ledger, from the bytes in use to the wholly free segments.
func LedgerParts(l replay.Ledger) []LedgerPart { return usage.Parts(l) }
