package words

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/words/internal/enginetext"
	"github.com/allocsim/allocsim/analysis/words/internal/habittext"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/analysis/words/internal/usagetext"
	"github.com/allocsim/allocsim/replay"
)

// Detail says how much of an explanation to give. The zero value gives what bears on the verdict.
type Detail struct {
	// Rows is the most that a table has; 0 leaves that to each table.
	Rows int
	// All also gives the sections that do not bear on the verdict.
	All bool
}

// Explain words the account of a replay, and fills in the sentences of its JSON.
func Explain(a *explain.Account, detail Detail) Answer {
	oomtext.Fill(a.Findings)
	return Answer{Sections: accountSections(a, detail.Rows), Notes: a.Notes}
}

// Reading words the explanation of a text that holds no events, and fills in the sentences of its JSON.
func Reading(r *explain.Reading, detail Detail) Answer {
	return Answer{Sections: readingSections(r, detail.Rows)}
}

// Size words the blocks that a request of one size can get.
func Size(r explain.SizeRange) Answer { return Answer{Sections: []Section{usagetext.RangeSection(r)}} }

// Layers draws the tree of layers, with its heaviest nodes spelled out in up to that many rows.
func Layers(u *explain.Usage, rows int) Section { return usagetext.Of(u).LayerSection(rows) }

// LedgerPart is one line of a ledger.
type LedgerPart = usagetext.Part

// LedgerParts names the lines of a ledger, from the bytes in use to the wholly free segments.
func LedgerParts(l replay.Ledger) []LedgerPart { return usagetext.Parts(l) }

// The rows of a table unless the caller says otherwise: few in an overview, and more where it stands alone.
const (
	overviewRows = 5
	soleRows     = 25
)

// accountSections tell the account, failures first. A top of 0 leaves the number of rows to each table.
func accountSections(a *explain.Account, top int) []Section {
	if a.Breakdown != nil {
		return []Section{breakdownSection(a, cmp.Or(top, soleRows))}
	}
	top = cmp.Or(top, overviewRows)
	sections := append(oomtext.Sections(a.Findings, top), usagetext.Of(a.Usage).LedgerSection(a.Result))
	if a.Total.Live.Count > 0 && a.HasSites() {
		sections = append(sections, usagetext.Of(a.Usage).SiteSection(top))
	}
	if a.Total.All.Count+a.Total.Live.Count == 0 {
		return sections
	}
	sections = append(sections, usagetext.Of(a.Usage).AlignmentSections(top)...)
	if len(a.Descriptions) > 0 {
		sections = append(sections, usagetext.SplitSection(a.Descriptions, top))
	}
	if a.Outside != nil {
		sections = append(sections, oomtext.OutsideSection(a.Outside))
	}
	return slices.Concat(sections, habittext.Sections(a.Habits, top))
}

func breakdownSection(a *explain.Account, top int) Section {
	var s Section
	switch a.By {
	case explain.ByLayer:
		s = usagetext.Of(a.Breakdown).LayerSection(top)
	case explain.BySite:
		s = usagetext.Of(a.Breakdown).SiteSection(top)
	case explain.BySize:
		s = usagetext.Of(a.Breakdown).SizeSection()
	default:
		s = usagetext.Of(a.Breakdown).StreamSection(top)
	}
	if a.Count > 0 {
		s.Say("Requests that failed hold nothing here; without --by they are explained.")
	}
	return s
}

// readingSections tell the reading. A top of 0 leaves the number of rows to each table.
func readingSections(r *explain.Reading, top int) []Section {
	top = cmp.Or(top, soleRows)
	sections := oomtext.Sections(r.Findings, top)
	if len(r.Descriptions) > 0 {
		sections = append(sections, usagetext.SplitSection(r.Descriptions, top))
	}
	if r.Ranking != nil {
		sections = append(sections, enginetext.Sections(r.Ranking, top)...)
	}
	return sections
}
