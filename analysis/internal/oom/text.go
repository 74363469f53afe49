package oom

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// Sections give the first failure of each cause in full, list up to top of all, and say what avoids them.
func (all *Findings) Sections(top int) []section.Section {
	var sections []section.Section
	if all.NowFit > 0 {
		s := section.Section{Title: "Out of memory in the recording"}
		s.Say("This replay serves %s that failed in the recording.", units.Plural(all.NowFit, "request"))
		sections = append(sections, s)
	}
	if all.Count > 1 {
		sections = append(sections, all.overview(top))
	}
	var explained []Cause
	for i := range all.Failures {
		if f := &all.Failures[i]; !slices.Contains(explained, f.Cause) {
			explained, sections = append(explained, f.Cause), append(sections, f.sections()...)
		}
	}
	if all.Remedies != nil {
		sections = append(sections, all.Remedies.section(all.Count))
	}
	return sections
}

func (all *Findings) overview(top int) section.Section {
	s := section.Section{Title: "Out of memory", Columns: []string{"At", ">Request", ">Free", ">Largest hole", "Cause", ""}}
	var counts []string
	for _, cause := range []Cause{Limit, Fragmentation, Capacity, Unknown} {
		if n := all.Causes[cause]; n > 0 {
			counts = append(counts, fmt.Sprintf("%s with the cause %s", units.Count(n), cause))
		}
	}
	if len(counts) == 1 {
		s.Say("%s requests failed, all with the same cause: %s. The first is explained below.", units.Count(all.Count), all.Failures[0].Cause)
	} else {
		s.Say("%s requests failed: %s. The first of each cause is explained below.", units.Count(all.Count), section.List(counts))
	}
	shown := all.Failures[:min(top, len(all.Failures))]
	for _, f := range shown {
		s.Row(f.place(), section.Size(f.Request), section.Size(f.Free), section.Size(f.LargestHole), string(f.Cause), f.origin())
	}
	if int64(len(shown)) < all.Count {
		s.Say("The table has the first %s; --top shows more, and --json up to %s.", units.Count(len(shown)), units.Count(mostListed))
	}
	return s
}

func (f *Failure) place() string {
	if f.Event != nil {
		return fmt.Sprintf("event %d", *f.Event)
	}
	return fmt.Sprintf("line %d", f.Line)
}

// origin says who made the request, as far as is known.
func (f *Failure) origin() string {
	var parts []string
	if f.Site.Known() {
		parts = append(parts, "from "+f.Site.String())
	}
	if f.Op != "" {
		parts = append(parts, "from op "+f.Op)
	}
	if f.Allocator != "" {
		parts = append(parts, "on "+f.Allocator)
	}
	return strings.Join(parts, " ")
}

func (f *Failure) sections() []section.Section {
	s := section.Section{Title: fmt.Sprintf("Out of memory at %s: %s", f.place(), f.Cause)}
	request := "A request"
	if f.Request != nil && *f.Request >= units.PiB {
		request += " for 1 PiB or more"
	} else if f.Request != nil {
		request += " for " + units.Bytes(*f.Request)
	}
	s.Say("%s failed. %s", strings.TrimSpace(request+" "+f.origin()), f.Reason)
	if f.LargestHole != nil && *f.LargestHole > 0 {
		s.Say("The largest hole was %s.", units.Bytes(*f.LargestHole))
	}
	f.sayStranded(&s)
	s.Sentences = append(s.Sentences, f.remarks...)
	if f.Missing != "" {
		s.Say("What is missing is %s.", f.Missing)
	}
	f.addBalance(&s)
	sections := []section.Section{s}
	switch {
	case f.Cause == Capacity && len(f.Holders) > 0:
		sections = append(sections, f.holderSection())
	case f.Cause != Capacity && len(f.Pins) > 0:
		sections = append(sections, f.pinSection())
	}
	return sections
}

func (f *Failure) holderSection() section.Section {
	const mostHolders = 3
	var s section.Section
	s.Say("The pool had handed out %s.", section.List(holderTexts(f.Holders, mostHolders)))
	return s
}

func (f *Failure) sayStranded(s *section.Section) {
	var places []string
	if f.OtherStreams != nil && *f.OtherStreams > 0 {
		places = append(places, units.Bytes(*f.OtherStreams)+" on other streams")
	}
	if f.OtherPools != nil && *f.OtherPools > 0 {
		places = append(places, units.Bytes(*f.OtherPools)+" in other pools")
	}
	if len(places) > 0 {
		s.Say("Part of the pool's free memory was stranded where this request may not go: %s.", section.List(places))
	}
}

// addBalance splits the device, or else the limit, without remainder.
func (f *Failure) addBalance(s *section.Section) {
	e := &f.evidence
	if !e.InUse.Known || !e.Cached.Known && !e.Limit.Known {
		return
	}
	var total int64
	s.Columns = []string{"", ">Size"}
	row := func(name string, bytes figure, always bool) {
		if bytes.Known && (always || bytes.Bytes > bytes.Margin) {
			s.Row(name, size(bytes))
			total += bytes.Bytes
		}
	}
	row("handed out by the pool", e.InUse, true)
	row("free in the pool", e.Cached, true)
	whole := "the pool"
	switch outside := e.DeviceTotal.Minus(e.DeviceFree).Minus(e.Reserved); {
	case e.exceedsDevice():
	case outside.Known && e.Process.Known && !below(outside, e.Process.Minus(e.Reserved)):
		own := smaller(outside, e.Process.Minus(e.Reserved))
		row("the context and other libraries", own, own.Bytes > 0)
		row("other processes and the driver", outside.Minus(own), outside.Bytes > own.Bytes)
		row("free on the device", e.DeviceFree, true)
		whole = "the device"
	case outside.Known:
		row("the context, other libraries and processes", outside, outside.Bytes > 0)
		row("free on the device", e.DeviceFree, true)
		whole = "the device"
	case e.DeviceFree.Known && !e.Limit.Known && f.Cause != Limit:
		row("free on the device", e.DeviceFree, true)
		whole = "all that the pool could have"
	case e.Limit.Known && !e.Cached.Known:
		row("free under the limit", e.Limit.Minus(e.InUse), true)
		whole = "the limit"
	case e.Limit.Known:
		row("not yet reserved", e.underLimit(), false)
		whole = "the limit"
	}
	s.Row(whole, units.Bytes(total))
}

func (f *Failure) pinSection() section.Section {
	s := section.Section{Columns: []string{"Segment", ">Size", ">Free", ">Largest hole", "Pinned by"}}
	if o := f.Opening; o != nil {
		s.Say("The request would have fitted at %#x but for %s.", o.Addr, section.List(holderTexts(o.Holders, 2)))
	}
	s.Say("A segment can be released, and its holes joined, only when the blocks that pin it are gone.")
	if len(f.Pins) == mostPins {
		s.Say("These have the most free bytes.")
	}
	for _, pin := range f.Pins {
		name := fmt.Sprintf("%#x", pin.Addr)
		if pin.Elsewhere != "" {
			name += " of " + pin.Elsewhere
		}
		const mostHolders = 3
		cells := []string{name, units.Bytes(pin.Size), units.Bytes(pin.Free), units.Bytes(pin.LargestHole)}
		for _, holder := range holderTexts(pin.Holders, mostHolders) {
			s.Row(append(cells, holder)...)
			cells = make([]string, len(cells))
		}
	}
	return s
}

func holderTexts(holders []Holder, most int) []string {
	var texts []string
	var rest Holder
	for i, h := range holders {
		if i < most || len(holders) == most+1 {
			texts = append(texts, h.String())
		} else {
			rest.Blocks, rest.Bytes = rest.Blocks+h.Blocks, rest.Bytes+h.Bytes
		}
	}
	if rest.Blocks > 0 {
		texts = append(texts, fmt.Sprintf("%s from %s", rest, units.Plural(len(holders)-most, "other site")))
	}
	return texts
}

// String returns, for example, "16.00 MiB in 2 blocks from train.py:12 (step)".
func (h Holder) String() string {
	text := fmt.Sprintf("%s in %s", units.Bytes(h.Bytes), units.Plural(h.Blocks, "block"))
	switch {
	case h.Site.Known():
		return text + " from " + h.Site.String()
	case h.FirstEvent != nil && h.Blocks == 1:
		return fmt.Sprintf("%s from event %d", text, *h.FirstEvent)
	case h.FirstEvent != nil:
		return fmt.Sprintf("%s, the oldest from event %d", text, *h.FirstEvent)
	}
	return text
}

func (r *Remedies) section(failures int64) section.Section {
	s := section.Section{Title: "What avoids it"}
	switch {
	case r.Reproduced == 0:
		s.Say("The failure does not recur on the model of the driver with %s, so no replay can show what avoids it.", units.Bytes(r.Memory))
	case len(r.Changes) == 0 && r.Tried == 0:
		s.Say("The policy names no settings to try.")
	case len(r.Changes) == 0:
		s.Say("None of the %s tried avoids it in a replay with the same %s.", units.Plural(r.Tried, "change"), units.Bytes(r.Memory))
	default:
		best := r.Changes[0]
		memory := " with the same " + units.Bytes(r.Memory)
		if best.Change == liftingTheCap {
			memory = ""
		}
		s.Say("In a replay%s, %s avoids %s%s.", memory, best.Change, share(best.Avoided, r.Reproduced), best.ending())
		s.Columns = []string{"Change", ">Avoids", ">Peak reserved", "Then"}
	}
	if r.Reproduced > 0 && int64(r.Reproduced) < failures {
		s.Say("That counts only the %s of the %s failures that recur on the model of the driver with nothing changed.", units.Count(r.Reproduced), units.Count(failures))
	}
	r.sayDemand(&s)
	for _, c := range r.Changes {
		for _, need := range c.Needs {
			if !slices.Contains(s.Sentences, need) {
				s.Say("%s", need)
			}
		}
		then := "no new failure"
		if c.FailsAt != nil {
			then = fmt.Sprintf("fails at event %d", *c.FailsAt)
		}
		s.Row(c.Change, fmt.Sprintf("%s of %s", units.Count(c.Avoided), units.Count(r.Reproduced)), units.Bytes(c.PeakReserved), then)
	}
	return s
}

func (r *Remedies) sayDemand(s *section.Section) {
	switch {
	case r.UnlimitedInUse > r.Memory:
		s.Say("The bytes in use alone peak at %s, so no allocator could serve them all in %s.", units.Bytes(r.UnlimitedInUse), units.Bytes(r.Memory))
	case r.UnlimitedRequested > r.Memory:
		s.Say("With those that await free the requests peak at %s, so an allocator could serve them all in %s only by waiting for frees to complete.",
			units.Bytes(r.UnlimitedRequested), units.Bytes(r.Memory))
	case r.UnlimitedReserved > 0:
		s.Say("With no bound on memory and nothing else changed, the pool would grow to %s.", units.Bytes(r.UnlimitedReserved))
	}
}

func share(avoided, failures int) string {
	switch {
	case failures == 1:
		return "the failure"
	case avoided == failures:
		return "all " + units.Count(failures) + " failures"
	}
	return fmt.Sprintf("%s of the %s failures", units.Count(avoided), units.Count(failures))
}

func (c Change) ending() string {
	if c.FailsAt == nil {
		return ""
	}
	return fmt.Sprintf(", but then fails at event %d", *c.FailsAt)
}
