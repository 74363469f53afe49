package words

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// Ranks says which rank is worst and what it holds that the others do not, and then explains that rank.
func Ranks(compared *explain.Ranks, detail Detail) Answer {
	r := whole.Of(compared)
	worst := r.Ranks[r.Worst]
	answer := explainWhole(worst.Account, detail)
	answer.Verdict = slices.Insert(answer.Verdict, 0, Finding{Text: worstRankText(r), Topic: section.Sites, Event: &worst.Account.Peak.At.Row})
	worst.Account.Answer = answer.opening()

	ranks := Section{Title: "Ranks", Columns: []string{"Rank", ">Peak requested", ">Peak reserved", ">OOMs", "Trace"}}
	for _, rank := range r.Ranks {
		number := "-"
		if rank.Number != nil {
			number = strconv.Itoa(*rank.Number)
		}
		ranks.Row(number, units.Bytes(rank.PeakRequested), units.Bytes(rank.PeakReserved), units.Count(rank.Failures), rank.Trace)
	}
	sections := []Section{ranks}
	if len(r.Surplus) > 0 {
		surplus := Section{Title: "What the worst rank holds beyond the others", Columns: []string{">More", ">It holds", ">Others' median", "Line"}}
		for _, s := range r.Surplus[:min(len(r.Surplus), cmp.Or(detail.Rows, overviewRows))] {
			surplus.Row(units.Bytes(s.Bytes-s.Others), units.Bytes(s.Bytes), units.Bytes(s.Others), s.Name)
		}
		sections = append(sections, surplus)
	}
	answer.Sections = append(sections, answer.Sections...)
	return answer
}

func worstRankText(r *explanation.Ranks) string {
	worst, next := r.Ranks[r.Worst], int64(0)
	for i, rank := range r.Ranks {
		if i != r.Worst {
			next = max(next, rank.PeakRequested)
		}
	}
	name := worst.Trace
	if worst.Number != nil {
		name = fmt.Sprintf("rank %d", *worst.Number)
	}
	var s Section
	switch {
	case worst.Failures > 0:
		s.Say("The worst of the %d ranks is %s, which ran out of memory.", len(r.Ranks), name)
	case len(r.Surplus) == 0:
		s.Say("The %d ranks are alike, and %s stands for them below.", len(r.Ranks), name)
	default:
		s.Say("The worst of the %d ranks is %s, with a peak of %s against at most %s in the others.", len(r.Ranks), name, units.Bytes(worst.PeakRequested), units.Bytes(next))
	}
	if len(r.Surplus) > 0 && r.Surplus[0].Site.Known() {
		first := r.Surplus[0]
		s.Say("It holds %s more than they do at %s.", units.Bytes(first.Bytes-first.Others), first.Name)
	}
	return s.Paragraph()
}
