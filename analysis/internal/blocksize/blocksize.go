// Package blocksize says why a request got a larger block than it asked for.
package blocksize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace/formats/reports"
)

// Range is the blocks that a policy can give a request of one size.
type Range struct {
	Policy    string `json:"policy"`
	Requested int64  `json:"requested_bytes"`
	// Rounded is also the smallest block.
	Rounded int64  `json:"rounded_bytes"`
	Largest int64  `json:"largest_block_bytes"`
	Rule    string `json:"rule"`
}

// RangeOf asks a policy for its rule.
func RangeOf(policy policies.Spec, size int64) (Range, error) {
	if policy.Rule == nil {
		return Range{}, fmt.Errorf("policy %s does not state its rule for sizes; 'allocsim explain TRACE --by size' shows what it does", policy.Name)
	}
	if size == 0 {
		return Range{Policy: policy.String(), Rule: "A request for no bytes gets no block."}, nil
	}
	rule := policy.Rule(policy, size)
	return Range{policy.String(), size, rule.Rounded, rule.Largest, rule.Text}, nil
}

// Section gives the range and the rule.
func (r Range) Section() section.Section {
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

// Split accounts for the block of some described allocations: Requested, Rounding and UnsplitTail add up to Allocated.
type Split struct {
	Allocator   string `json:"allocator"`
	Count       int    `json:"allocations"`
	Requested   int64  `json:"requested_bytes"`
	Rounding    int64  `json:"rounding_bytes"`
	UnsplitTail int64  `json:"unsplit_tail_bytes"`
	Allocated   int64  `json:"allocated_bytes"`
	// Policy is the one whose rule explains the block. Without one, all the excess counts as rounding.
	Policy string `json:"policy,omitempty"`

	rule string
}

func (s Split) excess() int64 { return s.Allocated - s.Requested }

// Splits come by falling excess.
type Splits []Split

// SplitAll applies the rule of the given policy or, if that is the zero Spec, of each allocator's own.
func SplitAll(descriptions []reports.Description, policy policies.Spec) Splits {
	var splits Splits
	for _, d := range descriptions {
		split := Split{Allocator: d.Allocator, Count: d.Count, Requested: d.Requested, Rounding: d.Allocated - d.Requested, Allocated: d.Allocated}
		spec := policy
		if spec.Definition == nil && d.Policy != "" {
			spec, _ = policies.Parse(d.Policy) // a build without that policy has no rule to apply
		}
		if spec.Definition != nil {
			if r, err := RangeOf(spec, d.Requested); err == nil && r.Rounded <= d.Allocated {
				split.Rounding, split.UnsplitTail, split.Policy, split.rule = r.Rounded-d.Requested, d.Allocated-r.Rounded, r.Policy, r.Rule
			}
		}
		splits = append(splits, split)
	}
	slices.SortStableFunc(splits, func(a, b Split) int { return cmp.Compare(b.excess(), a.excess()) })
	return splits
}

// Section explains the split with the largest excess, and lists up to top.
func (splits Splits) Section(top int) section.Section {
	s := section.Section{Title: "Why blocks are larger than their requests", Columns: []string{">Requested", ">Rounding", ">Unsplit tail", ">Allocated", ">Times", "Allocator"}}
	switch first := splits[0]; {
	case first.excess() == 0:
		s.Say("Every block was exactly as large as its request.")
	case first.UnsplitTail > 0:
		s.Say("A request for %d bytes got %d: rounding added %d, and the other %d are an unsplit tail, the rest of a free chunk that was too small to split. %s",
			first.Requested, first.Allocated, first.Rounding, first.UnsplitTail, first.rule)
	default:
		s.Say("A request for %d bytes got %d: rounding added %d. %s", first.Requested, first.Allocated, first.Rounding, first.rule)
	}
	if slices.ContainsFunc(splits, func(split Split) bool { return split.Policy == "" && split.excess() > 0 }) {
		s.Say("Where an allocator has no model here, or its block is smaller than the model's, all the excess counts as rounding.")
	}
	for _, split := range splits[:min(top, len(splits))] {
		s.Row(fmt.Sprint(split.Requested), fmt.Sprint(split.Rounding), fmt.Sprint(split.UnsplitTail), fmt.Sprint(split.Allocated), units.Count(split.Count), split.Allocator)
	}
	if top < len(splits) {
		s.Say("The table has the %s with the largest excess, of %s pairs of sizes; --top shows more.", units.Count(top), units.Count(len(splits)))
	}
	return s
}
