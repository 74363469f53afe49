package usagetext

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace/sites"
)

// SiteSection ranks the call sites by their live bytes, in at most top rows and one for the rest.
func (u Text) SiteSection(top int) section.Section {
	s := u.groupSection("call site", u.Sites, top)
	s.Topic = section.Sites
	if !u.HasSites() {
		s.Sentences = nil
		s.Say("The trace has no stacks, so its call sites are unknown. 'allocsim capture' records them, and so does a PyTorch snapshot; 'allocsim explain --by size' needs none.")
	}
	return s
}

// SizeSection lists the size classes.
func (u Text) SizeSection() section.Section {
	return u.groupSection("size class", u.Sizes, len(u.Sizes))
}

// StreamSection ranks the streams by their live bytes.
func (u Text) StreamSection(top int) section.Section {
	return u.groupSection("stream", u.Streams, top)
}

func (u Text) groupSection(noun string, groups []usage.Group, top int) section.Section {
	s := section.Section{Title: "Live bytes by " + noun, HasTotal: true}
	if live := u.Total.Live; live.Requested == 0 {
		s.Say("At %s nothing was live.", When(u.At))
	} else {
		first := slices.MaxFunc(groups, func(a, b usage.Group) int {
			return cmp.Or(cmp.Compare(a.Live.Requested, b.Live.Requested), cmp.Compare(a.OwnPeak, b.OwnPeak))
		})
		s.Say("At %s, %s was live in %s.", When(u.At), units.Bytes(live.Requested), units.Plural(live.Count, "block"))
		s.Say("The largest share, %s, belongs to %s.", units.Percent(first.Live.Requested, live.Requested), subject(first))
		if len(first.Inner) > 0 {
			s.Say("The rows indented below it are the lines of its libraries at which those bytes divide.")
		}
	}
	s.Say("Own peak is the most that a %s held at any time.", noun)
	s.Columns = []string{">Live", ">Share", ">Blocks", ">Rounding", ">Tails", ">Own peak", ">Allocations", section.Capital(noun)}
	for _, g := range u.withRest(groups, top) {
		ownPeak := units.Bytes(g.OwnPeak)
		if g.OwnPeak == unknownPeak {
			ownPeak = ""
		}
		s.Row(units.Bytes(g.Live.Requested), units.Percent(g.Live.Requested, u.Total.Live.Requested), units.Count(g.Live.Count),
			units.Bytes(g.Live.Rounding), units.Bytes(g.Live.UnsplitTails), ownPeak, units.Count(g.All.Count), g.Name)
		for _, l := range g.Inner[:min(top, len(g.Inner))] {
			s.Row(units.Bytes(l.Live.Requested), units.Percent(l.Live.Requested, u.Total.Live.Requested), units.Count(l.Live.Count),
				units.Bytes(l.Live.Rounding), units.Bytes(l.Live.UnsplitTails), "", "", "  "+l.Site.String())
		}
	}
	return s
}

func subject(g usage.Group) string {
	switch {
	case g.UpTo > 0:
		return "requests of " + g.Name
	case g.Old:
		return "blocks from before the recording"
	case g.Name == (sites.Site{}).String():
		return "requests without a stack"
	}
	return g.Name
}

// unknownPeak is that of several groups together, whose own peaks fell at different times.
const unknownPeak = -1

// withRest returns the first groups, one for all others, and the total.
func (u Text) withRest(groups []usage.Group, top int) []usage.Group {
	if len(groups) > top+1 {
		rest := usage.Group{Name: units.Plural(len(groups)-top, "other"), Figures: usage.Together(groups[top:])}
		rest.OwnPeak = unknownPeak
		groups = append(groups[:top:top], rest)
	}
	return append(slices.Clip(groups), usage.Group{Name: "total", Figures: u.Total})
}
