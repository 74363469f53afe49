package words

import (
	"cmp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/fit"
	"github.com/allocsim/allocsim/analysis/words/internal/accounttext"
	"github.com/allocsim/allocsim/analysis/words/internal/changetext"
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
	// pageLines is the length from which an overview takes no more sections. One that prices changes may have changeLines more.
	pageLines, changeLines = 56, 18
)

// Explain words the account of a replay, or of the worst of several ranks.
func Explain(a *explain.Account, detail Detail) Answer {
	answer := Answer{Notes: a.Notes}
	answer.Verdict, answer.Paste, answer.After = accounttext.Verdict(a)
	if a.Job != nil && len(a.Ranks) > 0 {
		worst := Finding{Text: worstRankText(a.Job), Topic: section.Sites, Event: &a.Peak.At.Row}
		if a.First != nil {
			worst.Topic, worst.Event = section.Failure, a.First.Event
		}
		answer.Verdict = slices.Insert(answer.Verdict, 0, worst)
		answer.Sections = rankSections(a.Job, cmp.Or(detail.Rows, overviewRows))
	}
	if a.Breakdown != nil && !detail.Overview {
		return Answer{Sections: append(answer.Sections, breakdown(a, cmp.Or(detail.Rows, soleRows))), Notes: a.Notes}
	}
	page, lines := pageLines, changetext.First(&a.Prices, answer.Paste != "" || a.Cure != nil && len(a.Cure.Steps) > 0)
	if detail.All {
		lines = changetext.Sections(&a.Prices)
	}
	onChanges := slices.DeleteFunc(slices.Concat(answer.Verdict, answer.After), func(f Finding) bool { return f.Topic != section.Changes && f.Topic != section.Prices })
	page += min(changeLines, Answer{Verdict: onChanges, Sections: lines}.length()) - Answer{Sections: lines}.length()
	var leftOut int
	var full, hasAlignment bool
	for _, e := range accounttext.Sections(a, cmp.Or(detail.Rows, overviewRows)) {
		longer := answer
		longer.Sections = append(slices.Clip(answer.Sections), e.Section)
		// A section without a title goes with the one before it.
		if e.Title != "" || !full {
			full = detail.Rows == 0 && longer.length() > page
		}
		if detail.All || e.Bears && !full {
			answer, hasAlignment = longer, hasAlignment || e.Topic == section.Alignment
		} else if e.Title != "" {
			leftOut++
		}
	}
	if a.PeakRequested > 0 && !hasAlignment {
		line, all := accounttext.AlignmentLine(a), "--all"
		if detail.Overview {
			all = "'allocsim explain --all'" // a report has no such flag
		}
		if leftOut > 0 && changetext.Others(&a.Prices) > len(lines) {
			line.Say("%s prints %s, and the lines to paste for every change.", all, units.Plural(leftOut, "more section"))
		} else if leftOut > 0 {
			line.Say("%s prints %s.", all, units.Plural(leftOut, "more section"))
		}
		answer.Sections = append(answer.Sections, line)
	}
	answer.Sections = append(answer.Sections, lines...)
	return answer
}

func (a Answer) length() int { return strings.Count(a.String(), "\n") }

func breakdown(a *explain.Account, rows int) Section {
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
	return s
}

// Borderline says what a run may need if the driver's addresses decide whether it fits.
func Borderline(r *fit.Range) string { return oomtext.Borderline(r) }

// Size words the blocks that a request of one size can get.
func Size(r explain.SizeRange) Answer { return Answer{Sections: []Section{usagetext.RangeSection(r)}} }

// Layers draws the tree of layers of an account that has a breakdown, with its heaviest nodes spelled out in up to that many rows.
func Layers(a *explain.Account, rows int) Section {
	if a.Breakdown == nil {
		return Section{}
	}
	return usagetext.Of(a.Breakdown).LayerSection(rows)
}

// LedgerPart is one line of a ledger.
type LedgerPart = usagetext.Part

// LedgerParts names the lines of a ledger, from the bytes in use to the wholly free segments.
func LedgerParts(l replay.Ledger) []LedgerPart { return usagetext.Parts(l) }
