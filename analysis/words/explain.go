package words

import (
	"cmp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/analysis/words/internal/accounttext"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/analysis/words/internal/usagetext"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// Detail says how much of an explanation to give. The zero value gives what bears on the verdict, on about one page.
type Detail struct {
	// Rows is the most that a table has; 0 leaves that to each table.
	Rows int
	// All also gives the sections that do not bear on the verdict.
	All bool
	// Overview keeps a breakdown from taking the place of the overview.
	Overview bool
}

const (
	// A table has few rows in an overview, and more where it stands alone.
	overviewRows = 5
	soleRows     = 25
	// pageLines is the length from which an overview takes no more sections.
	pageLines = 56
)

// Explain words the account of a replay, and fills in the sentences of its JSON.
func Explain(a *explain.Account, detail Detail) Answer { return explainWhole(whole.Of(a), detail) }

func explainWhole(a *explanation.Account, detail Detail) Answer {
	oomtext.Fill(a.Findings)
	answer := Answer{Notes: a.Notes}
	paragraphs, command := accounttext.Verdict(a)
	for _, p := range paragraphs {
		answer.Verdict = append(answer.Verdict, Finding(p))
	}
	answer.Paste = command
	a.Answer = answer.opening()
	if a.Breakdown != nil && !detail.Overview {
		return Answer{Sections: breakdown(a, cmp.Or(detail.Rows, soleRows)), Notes: a.Notes}
	}
	var leftOut int
	var full, hasAlignment bool
	for _, e := range accounttext.Sections(a, cmp.Or(detail.Rows, overviewRows)) {
		longer := Answer{answer.Verdict, answer.Paste, append(slices.Clip(answer.Sections), e.Section), answer.Notes}
		// A section without a title goes with the one before it.
		if e.Title != "" || !full {
			full = detail.Rows == 0 && strings.Count(longer.String(), "\n") > pageLines
		}
		if detail.All || e.Bears && !full {
			answer, hasAlignment = longer, hasAlignment || e.Topic == section.Alignment
		} else if e.Title != "" {
			leftOut++
		}
	}
	if a.PeakRequested > 0 && !hasAlignment {
		line := accounttext.AlignmentLine(a)
		if leftOut > 0 {
			line.Say("--all prints %s.", units.Plural(leftOut, "more section"))
		}
		answer.Sections = append(answer.Sections, line)
	}
	return answer
}

// opening returns the verdict and its command, as JSON has them.
func (a Answer) opening() []string {
	if a.Paste != "" {
		return append(a.Sentences(), a.Paste)
	}
	return a.Sentences()
}

func breakdown(a *explanation.Account, rows int) []Section {
	var s Section
	u := usagetext.Of(a.Breakdown)
	switch a.By {
	case explain.ByKind:
		s = accounttext.KindSection(a, a.Breakdown)
	case explain.ByLayer:
		s = u.LayerSection(rows)
	case explain.BySite:
		s = u.SiteSection(rows)
	case explain.BySize:
		s = u.SizeSection()
	default:
		s = u.StreamSection(rows)
	}
	if a.Count > 0 {
		s.Say("Requests that failed hold nothing here; without --by they are explained.")
	}
	return []Section{s}
}

// Size words the blocks that a request of one size can get.
func Size(r explain.SizeRange) Answer { return Answer{Sections: []Section{usagetext.RangeSection(r)}} }

// Layers draws the tree of layers of an account that has a breakdown, with its heaviest nodes spelled out in up to that many rows.
func Layers(a *explain.Account, rows int) Section {
	return usagetext.Of(whole.Of(a).Breakdown).LayerSection(rows)
}

// LedgerPart is one line of a ledger.
type LedgerPart = usagetext.Part

// LedgerParts names the lines of a ledger, from the bytes in use to the wholly free segments.
func LedgerParts(l replay.Ledger) []LedgerPart { return usagetext.Parts(l) }
