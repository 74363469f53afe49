// Package habittext words why memory climbs although a program lets go of its buffers.
package habittext

import (
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/collector"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// Sections have one section for each habit found, with up to top rows, and one that names those not found.
func Sections(h *habits.Habits, top int, mayBeOnePass bool) []section.Section {
	var sections []section.Section
	absent := section.Section{Title: "Not found"}
	if h.Awaiting.Bytes > 0 {
		sections = append(sections, awaitingSection(&h.Awaiting, top))
	} else {
		absent.Say("No request was served while bytes were awaiting free.")
	}
	if len(h.Collector.Sites) > 0 {
		sections = append(sections, collectorSection(h.Collector, top))
	} else if h.Collector.Recorded {
		absent.Say("The garbage collector freed no buffer.")
	}
	if len(h.Growth.Sites) > 0 {
		sections = append(sections, growthSection(&h.Growth, top, mayBeOnePass))
	} else if h.Growth.Periods > 0 && h.Growth.BySteps {
		absent.Say("No call site grows from step to step.")
	} else if h.Growth.Periods > 0 {
		absent.Say("No call site grows throughout the run.")
	}
	if len(h.Repeats) > 0 {
		sections = append(sections, repeatSection(h.Repeats, top))
	} else {
		absent.Say("No size is allocated again and again where one buffer would do.")
	}
	if len(absent.Sentences) > 0 {
		sections = append(sections, absent)
	}
	return sections
}

// subject names a site at the start of a sentence.
func subject(site sites.Site) string {
	if site.Known() {
		return site.String()
	}
	return "The program"
}

func awaitingSection(a *habits.Awaiting, top int) section.Section {
	s := section.Section{Title: "Awaiting free", Topic: section.LateFrees}
	s.Say("Up to %s was awaiting free (event %d): the program had let go of it, but a stream, a queue or a collector still held it.", units.Bytes(a.Bytes), a.Event)
	if a.PeakInUse < a.PeakRequested {
		s.Say("If each free completed at once, the peak of requested bytes would be %s and not %s; --frees immediate replays that.",
			units.Bytes(a.PeakInUse), units.Bytes(a.PeakRequested))
	} else {
		s.Say("That does not raise the peak of requested bytes.")
	}
	if !slices.ContainsFunc(a.Sites, func(site habits.SiteBytes) bool { return site.Site.Known() }) {
		return s
	}
	s.Columns = []string{">Awaiting", ">Share", "Allocated at"}
	rest := a.Bytes
	for _, site := range a.Sites[:min(top, len(a.Sites))] {
		s.Row(units.Bytes(site.Bytes), units.Percent(site.Bytes, a.Bytes), site.Site.String())
		rest -= site.Bytes
	}
	if rest > 0 {
		s.Row(units.Bytes(rest), units.Percent(rest, a.Bytes), units.Plural(len(a.Sites)-top, "other"))
	}
	return s
}

func collectorSection(f *collector.Findings, top int) section.Section {
	s := section.Section{Title: "Freed by the garbage collector", Topic: section.Garbage, Columns: []string{">Bytes", ">Buffers", ">Most in one run", ">Freed otherwise", "Allocated at"}}
	var buffers, bytes int64
	for i, site := range f.Sites {
		if buffers, bytes = buffers+site.Buffers, bytes+site.Bytes; i < top {
			s.Row(units.Bytes(site.Bytes), units.Count(site.Buffers), units.Bytes(site.MostAtOnce), units.Count(site.OtherFrees), site.Site.String())
		}
	}
	s.Say("Over the whole trace, it took the garbage collector to free %s, %s in all. It ran %s.", units.Plural(buffers, "buffer"), units.Bytes(bytes), units.Plural(f.Runs, "time"))
	if !f.Recorded {
		s.Say("That is inferred from how they were freed, since the trace does not mark the collector's runs, and counts only the runs that freed some.")
	}
	if slices.ContainsFunc(f.Sites, func(site collector.Site) bool { return site.RunsMidRun > 0 }) {
		s.Say("Such buffers sit in a reference cycle, and stay until the collector happens to run: break the cycle and they go at once.")
	} else {
		s.Say("All of that came after the last request, as the program ended, so it did not raise the peak.")
	}
	sayLeftOut(&s, len(f.Sites), "call site")
	return s
}

func sayLeftOut(s *section.Section, all int, noun string) {
	if len(s.Rows) < all {
		s.Say("The table leaves out %s.", units.Plural(all-len(s.Rows), "smaller "+noun))
	}
}

func growthSection(g *habits.Growth, top int, mayBeOnePass bool) section.Section {
	first := g.Sites[0]
	s := section.Section{Title: "Growth", Topic: section.Growth}
	if g.BySteps {
		s.Say("%s holds %s more after each step on average: %s after the first of %s, and %s after the last.",
			subject(first.Site), units.Bytes(first.PerPeriod), units.Bytes(first.First), units.Plural(g.Periods, "step"), units.Bytes(first.Last))
		s.Columns = []string{">Per step", ">First step", ">Last step", "Call site"}
	} else {
		s.Say("The trace marks too few steps, so %d equal parts of it stand in for them. %s holds ever more: at least %s throughout the first, and %s throughout the last.",
			g.Periods, subject(first.Site), units.Bytes(first.First), units.Bytes(first.Last))
		s.Columns = []string{">Per part", ">First part", ">Last part", "Call site"}
	}
	if !mayBeOnePass {
		s.Say("Unless that is a cache meant to grow, something keeps a reference to these buffers.")
	} else {
		s.Say("That may be the activations that one forward pass saves, a cache meant to grow, or buffers that something keeps a reference to.")
	}
	for _, site := range g.Sites[:min(top, len(g.Sites))] {
		s.Row(units.Bytes(site.PerPeriod), units.Bytes(site.First), units.Bytes(site.Last), site.Site.String())
	}
	sayLeftOut(&s, len(g.Sites), "call site")
	return s
}

func repeatSection(repeats []habits.Repeat, top int) section.Section {
	first := repeats[0]
	s := section.Section{Title: "Repeated sizes", Topic: section.Repeats, Columns: []string{">Size", ">Times", "Call site"}}
	s.Say("%s allocates %s %s and never uses two at once, so one reused buffer would do.", subject(first.Site), units.Bytes(first.Size), units.Plural(first.Times, "time"))
	s.Say("That saves memory where frees complete late; where they are prompt, a pool already reuses the block.")
	for _, r := range repeats[:min(top, len(repeats))] {
		s.Row(units.Bytes(r.Size), units.Count(r.Times), r.Site.String())
	}
	return s
}
