package usagetext

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// RangeSection gives the range and the rule.
func RangeSection(r explain.SizeRange) section.Section {
	s := section.Section{Columns: []string{"", ">Block", ">Requested", ">Rounding", ">Unsplit tail"}}
	row := func(name string, block int64) {
		s.Row(name, units.Count(block), units.Count(r.Requested), units.Count(r.Rounded-r.Requested), units.Count(block-r.Rounded))
	}
	if r.Largest > r.Rounded {
		s.Say("Under %s, a request for %d bytes counts as %d, and gets a block of %d to %d bytes, depending on what is free.", r.Policy, r.Requested, r.Rounded, r.Rounded, r.Largest)
		row("smallest", r.Rounded)
		row("largest", r.Largest)
	} else {
		s.Say("Under %s, a request for %d bytes always gets a block of %d bytes.", r.Policy, r.Requested, r.Rounded)
		row("always", r.Rounded)
	}
	s.Say("%s", r.Rule)
	return s
}

// SplitSection explains the split with the largest excess, and lists up to top.
func SplitSection(splits blocksize.Splits, top int) section.Section {
	s := section.Section{Title: "Why blocks are larger than their requests", Columns: []string{">Requested", ">Rounding", ">Unsplit tail", ">Allocated", ">Times", "Allocator"}}
	switch first := splits[0]; {
	case first.Excess() == 0:
		s.Say("Every block was exactly as large as its request.")
	case first.UnsplitTail > 0:
		s.Say("A request for %d bytes got %d: rounding added %d, and the other %d are an unsplit tail, the rest of a free chunk that was too small to split. %s",
			first.Requested, first.Allocated, first.Rounding, first.UnsplitTail, first.Rule)
	default:
		s.Say("A request for %d bytes got %d: rounding added %d. %s", first.Requested, first.Allocated, first.Rounding, first.Rule)
	}
	if slices.ContainsFunc(splits, func(split blocksize.Split) bool { return split.Policy == "" && split.Excess() > 0 }) {
		s.Say("Where an allocator has no model here, or its block is smaller than the model's, all the excess counts as rounding.")
	}
	for _, split := range splits[:min(top, len(splits))] {
		s.Row(fmt.Sprint(split.Requested), fmt.Sprint(split.Rounding), fmt.Sprint(split.UnsplitTail), fmt.Sprint(split.Allocated), units.Count(split.Count), split.Allocator)
	}
	if top < len(splits) {
		s.Say("The table has the %s with the largest excess, of %s pairs of sizes; 'allocsim explain --top' shows more.", units.Count(top), units.Count(len(splits)))
	}
	return s
}
