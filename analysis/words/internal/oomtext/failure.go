// Package oomtext words whether a run fits, why requests ran out of memory, and what to do.
package oomtext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/formats/reports"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// failure words one failure.
type failure struct{ *oom.Failure }

// Sections give the evidence on the failures. If the verdict has told of them, they list up to top and give the first of each cause in full.
// Otherwise the replay is a what-if, whose later failures follow from skipping the first, and they give only that one.
func Sections(all *oom.Verdicts, top int, inVerdict bool) (sections []section.Section) {
	if len(all.Failures) > 1 && inVerdict {
		sections = append(sections, overview(all, top))
	}
	var explained []oom.Cause
	for i := range all.Failures {
		if f := (failure{&all.Failures[i]}); !slices.Contains(explained, f.Cause) && (inVerdict || i == 0) {
			explained, sections = append(explained, f.Cause), append(sections, f.sections(inVerdict && f.Failure == all.First)...)
		}
	}
	return sections
}

func overview(all *oom.Verdicts, top int) section.Section {
	s := section.Section{Title: "Out of memory", Columns: []string{"At", ">Request", ">Free", ">Largest hole", "Cause", ""}}
	var counts []string
	for _, cause := range []oom.Cause{oom.Limit, oom.Fragmentation, oom.Capacity, oom.Unknown} {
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
	for i := range shown {
		f := failure{&shown[i]}
		s.Row(f.place(), section.Size(f.Request), section.Size(f.Free), section.Size(f.LargestHole), string(f.Cause), f.origin())
	}
	if int64(len(shown)) < all.Count {
		s.Say("The table has the first %s; 'allocsim explain --top' shows more, and its --json up to %s.", units.Count(len(shown)), units.Count(oom.MostListed))
	}
	return s
}

func (f failure) place() string {
	if f.Event != nil {
		return fmt.Sprintf("event %d", *f.Event)
	}
	return fmt.Sprintf("line %d", f.Line)
}

// origin says who made the request, as far as is known.
func (f failure) origin() string {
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

// sections leaves out the headline of the failure that the verdict has told of.
func (f failure) sections(inVerdict bool) []section.Section {
	s := section.Section{Title: fmt.Sprintf("Out of memory at %s: %s", f.place(), f.Cause), Topic: section.Failure}
	if !inVerdict {
		s.Say("%s", f.headline())
	}
	if f.LargestHole != nil && *f.LargestHole > 0 {
		s.Say("The largest hole was %s.", units.Bytes(*f.LargestHole))
	}
	f.sayStranded(&s)
	for _, r := range f.Remarks {
		s.Say("%s", f.remark(r))
	}
	if f.Cause == oom.Unknown && f.Event != nil && !inVerdict {
		s.Say("To tell the cause, allocsim needs %s.", Missing(f.Failure))
	}
	f.addBalance(&s)
	if len(s.Sentences)+len(s.Rows) == 0 {
		return nil
	}
	if f.Cause != oom.Capacity && len(f.Pins) > 0 {
		return []section.Section{s, f.pinSection()}
	}
	return []section.Section{s}
}

func (f failure) sayStranded(s *section.Section) {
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
func (f failure) addBalance(s *section.Section) {
	e := &f.Evidence
	if !e.InUse.Known || !e.Cached.Known && !e.Limit.Known || e.Source == reports.VLLM || e.Source == reports.PyTorchMPS {
		return
	}
	var total int64
	s.Columns = []string{"", ">Size"}
	row := func(name string, bytes oom.Figure, always bool) {
		if bytes.Known && (always || bytes.Bytes > bytes.Margin) {
			s.Row(name, size(bytes))
			total += bytes.Bytes
		}
	}
	row("handed out by the pool", e.InUse, true)
	row("free in the pool", e.Cached, true)
	whole := "the pool"
	switch outside := e.OutsidePool(); {
	case e.ExceedsDevice():
	case e.OwnOutsidePool().Known:
		own := e.OwnOutsidePool()
		row("the context and other libraries", own, own.Bytes > 0)
		row("other processes and the driver", outside.Minus(own), outside.Bytes > own.Bytes)
		row("free on the device", e.DeviceFree, true)
		whole = "the device"
	case outside.Known:
		row("the context, other libraries and processes", outside, outside.Bytes > 0)
		row("free on the device", e.DeviceFree, true)
		whole = "the device"
	case e.DeviceFree.Known && !e.Limit.Known && f.Cause != oom.Limit:
		row("free on the device", e.DeviceFree, true)
		whole = "all that the pool could have"
	case e.Limit.Known && !e.Cached.Known:
		row("free under the limit", e.Limit.Minus(e.InUse), true)
		whole = "the limit"
	case e.Limit.Known:
		row("not yet reserved", e.UnderLimit(), false)
		whole = "the limit"
	}
	s.Row(whole, units.Bytes(total))
	s.HasTotal = true
}

func (f failure) pinSection() section.Section {
	s := section.Section{Columns: []string{"Segment", ">Size", ">Free", ">Largest hole", "Pinned by"}}
	if o := f.Opening; o != nil {
		s.Say("The request would have fitted at %#x but for %s.", o.Addr, section.List(holderTexts(o.Holders, 2)))
	}
	s.Say("A segment can be released, and its holes joined, only when the blocks that pin it are gone.")
	if len(f.Pins) == oom.MostPins {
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

func holderTexts(holders []oom.Holder, most int) []string {
	var texts []string
	var rest oom.Holder
	for i, h := range holders {
		if i < most || len(holders) == most+1 {
			texts = append(texts, holderText(h))
		} else {
			rest.Blocks, rest.Bytes = rest.Blocks+h.Blocks, rest.Bytes+h.Bytes
		}
	}
	if rest.Blocks > 0 {
		texts = append(texts, fmt.Sprintf("%s from %s", holderText(rest), units.Plural(len(holders)-most, "other site")))
	}
	return texts
}

// holderText returns, for example, "16.00 MiB in 2 blocks from train.py:12 (step)".
func holderText(h oom.Holder) string {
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
