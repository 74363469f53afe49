package usage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// String says when the moment was, to follow "at".
func (m Moment) String() string {
	if m.Point == Event {
		return fmt.Sprintf("event %d", m.Row)
	}
	return fmt.Sprintf("the peak of %s bytes (event %d)", m.Point[len("peak-"):], m.Row)
}

// Part is one line of a ledger.
type Part struct {
	Name  string
	Bytes int64
	// what ends a sentence that begins "The bytes are".
	what string
}

// Parts returns the lines of a ledger, from the bytes in use to the wholly free segments.
func Parts(l replay.Ledger) []Part {
	return []Part{
		{"in use", l.InUse, "in use"},
		{"awaiting free", l.AwaitingFree, "awaiting free: let go of by the program, but not yet given back to the pool"},
		{"rounding", l.Rounding, "added by rounding requests up"},
		{"unsplit tails", l.UnsplitTails, "in unsplit tails: remainders that the policy left attached to their blocks"},
		{"free in partly used segments", l.FreeInSegments, "free, but inside segments that live blocks keep from being released"},
		{"wholly free segments", l.FreeSegments, "in wholly free segments, which the pool keeps for later requests"},
	}
}

// LedgerSection gives the ledger. The result is that of the same replay.
func (u *Usage) LedgerSection(result *replay.Result) section.Section {
	s := section.Section{Title: "Where the bytes were", Topic: section.Ledger, HasTotal: true}
	reserved, parts := u.At.Reserved, Parts(u.Ledger)
	if reserved == 0 {
		s.Say("At %s the pool held nothing.", u.At)
		return s
	}
	s.Say("At %s the pool held %s, of which %s (%s) was in use.", u.At, units.Bytes(reserved), units.Bytes(u.Ledger.InUse), units.Percent(u.Ledger.InUse, reserved))
	if largest := slices.MaxFunc(parts[1:], func(a, b Part) int { return cmp.Compare(a.Bytes, b.Bytes) }); largest.Bytes > 0 {
		s.Say("The largest part of the rest, %s, was %s.", units.Bytes(largest.Bytes), largest.what)
	}
	if u.At.Point == PeakReserved && result.OOMs == 0 {
		s.Say("No policy could hold less than %s.", lowerBound(result))
	}
	s.Columns = []string{"", ">Size", ">Bytes", ">Share"}
	for _, part := range append(parts, Part{Name: "reserved", Bytes: reserved}) {
		s.Row(part.Name, units.Bytes(part.Bytes), units.Count(part.Bytes), units.Percent(part.Bytes, reserved))
	}
	return s
}

// lowerBound allows for a policy that waits, as PyTorch does when memory is short, and so holds less than was requested.
func lowerBound(result *replay.Result) string {
	inUse, requested := result.PeakInUse, result.PeakRequested
	bound := fmt.Sprintf("%s, the peak of requested bytes (event %d)", units.Bytes(requested.Requested), requested.Row)
	if inUse.InUse == requested.Requested {
		return bound
	}
	return fmt.Sprintf("%s, the peak in use (event %d), nor, unless it waits for frees to complete, less than %s", units.Bytes(inUse.InUse), inUse.Row, bound)
}

// HasSites reports whether any allocation has a call site.
func (u *Usage) HasSites() bool {
	return slices.ContainsFunc(u.Sites, func(g Group) bool { return g.Site.Known() })
}

// SiteSection ranks the call sites by their live bytes, in at most top rows and one for the rest.
func (u *Usage) SiteSection(top int) section.Section {
	s := u.groupSection("call site", u.Sites, top)
	if !u.HasSites() {
		s.Sentences = nil
		s.Say("The trace has no stacks, so its call sites are unknown. 'allocsim capture' records them, and so does a PyTorch snapshot; --by size needs none.")
	}
	return s
}

// SizeSection lists the size classes.
func (u *Usage) SizeSection() section.Section {
	return u.groupSection("size class", u.Sizes, len(u.Sizes))
}

// StreamSection ranks the streams by their live bytes.
func (u *Usage) StreamSection(top int) section.Section {
	return u.groupSection("stream", u.Streams, top)
}

func (u *Usage) groupSection(noun string, groups []Group, top int) section.Section {
	s := section.Section{Title: "Live bytes by " + noun, HasTotal: true}
	if live := u.Total.Live; live.Requested == 0 {
		s.Say("At %s nothing was live.", u.At)
	} else {
		first := slices.MinFunc(groups, byLiveBytes)
		s.Say("At %s, %s was live in %s.", u.At, units.Bytes(live.Requested), units.Plural(live.Count, "block"))
		s.Say("The largest share, %s, belongs to %s.", units.Percent(first.Live.Requested, live.Requested), first.subject())
	}
	s.Say("Own peak is the most that a %s held at any time.", noun)
	s.Columns = []string{">Live", ">Share", ">Blocks", ">Rounding", ">Tails", ">Own peak", ">Allocations", capital(noun)}
	for _, g := range u.withRest(groups, top) {
		ownPeak := units.Bytes(g.OwnPeak)
		if g.OwnPeak == unknownPeak {
			ownPeak = ""
		}
		s.Row(units.Bytes(g.Live.Requested), units.Percent(g.Live.Requested, u.Total.Live.Requested), units.Count(g.Live.Count),
			units.Bytes(g.Live.Rounding), units.Bytes(g.Live.UnsplitTails), ownPeak, units.Count(g.All.Count), g.Name)
	}
	return s
}

func (g Group) subject() string {
	switch {
	case g.UpTo > 0:
		return "requests of " + g.Name
	case g.Name == (Group{}).Site.String():
		return "requests without a stack"
	}
	return g.Name
}

func capital(noun string) string { return string(noun[0]-'a'+'A') + noun[1:] }

// unknownPeak is that of several groups together, whose own peaks fell at different times.
const unknownPeak = -1

// withRest returns the first groups, one for all others, and the total.
func (u *Usage) withRest(groups []Group, top int) []Group {
	if len(groups) > top+1 {
		rest := Group{Name: units.Plural(len(groups)-top, "other"), Figures: Figures{OwnPeak: unknownPeak}}
		for _, g := range groups[top:] {
			rest.Live.add(g.Live, 1)
			rest.All.add(g.All, 1)
		}
		groups = append(groups[:top:top], rest)
	}
	return append(slices.Clip(groups), Group{Name: "total", Figures: u.Total})
}

// AlignmentSections give the alignment overhead by size class and, if the trace has stacks, by call site.
func (u *Usage) AlignmentSections(top int) []section.Section {
	s := section.Section{Title: "Alignment overhead", Topic: section.Alignment}
	live, all := u.Total.Live, u.Total.All
	if all.Waste()+live.Waste() == 0 {
		s.Say("Every block was exactly as large as its request.")
		return []section.Section{s}
	}
	s.Say("At the same moment, rounding added %s (%s) to the %s requested, and unsplit tails %s.",
		units.Bytes(live.Rounding), overhead(live), units.Bytes(live.Requested), units.Bytes(live.UnsplitTails))
	s.Say("Over all %s, rounding added %s (%s).", units.Plural(all.Count, "allocation"), units.Bytes(all.Rounding), overhead(all))
	if live.Waste() == 0 {
		return []section.Section{s}
	}
	sections := []section.Section{u.withOverhead(s, "Size class", u.Sizes, top)}
	if u.HasSites() {
		sections = append(sections, u.withOverhead(section.Section{}, "Call site", u.Sites, top))
	}
	return sections
}

func overhead(b Blocks) string {
	if b.Rounding > 0 && b.Rounding < b.Requested/1000 {
		return "<0.1%"
	}
	return units.Percent(b.Rounding, b.Requested)
}

func (u *Usage) withOverhead(s section.Section, title string, groups []Group, top int) section.Section {
	groups = slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return g.Live.Count == 0 })
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Live.Rounding, a.Live.Rounding), cmp.Compare(b.Live.UnsplitTails, a.Live.UnsplitTails))
	})
	if exact := slices.IndexFunc(groups, func(g Group) bool { return g.Live.Waste() == 0 }); exact >= 0 {
		top = min(top, exact)
	}
	s.HasTotal = true
	s.Columns = []string{">Rounding", ">Overhead", ">Tails", ">Requested", ">Blocks", title}
	for _, g := range u.withRest(groups, top) {
		s.Row(units.Bytes(g.Live.Rounding), overhead(g.Live), units.Bytes(g.Live.UnsplitTails), units.Bytes(g.Live.Requested), units.Count(g.Live.Count), g.Name)
	}
	return s
}
