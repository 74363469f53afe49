package usagetext

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// AlignmentSections give the alignment overhead by size class and, if the trace has stacks, by call site.
func (u Text) AlignmentSections(top int) []section.Section {
	s := section.Section{Title: "Alignment overhead", Topic: section.Alignment}
	live, all := u.Total.Live, u.Total.All
	if all.Waste()+live.Waste() == 0 {
		s.Say("Every block was exactly as large as its request.")
		return []section.Section{s}
	}
	s.Say("At %s, rounding added %s (%s) to the %s requested, and unsplit tails %s.",
		When(u.At), units.Bytes(live.Rounding), Overhead(live), units.Bytes(live.Requested), units.Bytes(live.UnsplitTails))
	s.Say("Over all %s, rounding added %s (%s).", units.Plural(all.Count, "allocation"), units.Bytes(all.Rounding), Overhead(all))
	if live.Waste() == 0 {
		return []section.Section{s}
	}
	sections := []section.Section{u.withOverhead(s, "Size class", u.Sizes, top)}
	if u.HasSites() {
		sections = append(sections, u.withOverhead(section.Section{}, "Call site", u.Sites, top))
	}
	return sections
}

// Overhead gives the rounding of some blocks as a share of their requests.
func Overhead(b usage.Blocks) string {
	if b.Rounding > 0 && b.Rounding < b.Requested/1000 {
		return "<0.1%"
	}
	return units.Percent(b.Rounding, b.Requested)
}

func (u Text) withOverhead(s section.Section, title string, groups []usage.Group, top int) section.Section {
	groups = slices.DeleteFunc(slices.Clone(groups), func(g usage.Group) bool { return g.Live.Count == 0 })
	slices.SortStableFunc(groups, func(a, b usage.Group) int {
		return cmp.Or(cmp.Compare(b.Live.Rounding, a.Live.Rounding), cmp.Compare(b.Live.UnsplitTails, a.Live.UnsplitTails))
	})
	if exact := slices.IndexFunc(groups, func(g usage.Group) bool { return g.Live.Waste() == 0 }); exact >= 0 {
		top = min(top, exact)
	}
	s.HasTotal = true
	s.Columns = []string{">Rounding", ">Overhead", ">Tails", ">Requested", ">Blocks", title}
	for _, g := range u.withRest(groups, top) {
		s.Row(units.Bytes(g.Live.Rounding), Overhead(g.Live), units.Bytes(g.Live.UnsplitTails), units.Bytes(g.Live.Requested), units.Count(g.Live.Count), g.Name)
	}
	return s
}
