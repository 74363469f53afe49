// Package slab registers the policy "slab": size classes cut from slabs, after
// Bonwick and jemalloc, with all bookkeeping on the host. docs/policies.md has its rules.
package slab

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

const (
	optQuantum   = "quantum"
	optClasses   = "classes_per_doubling"
	optSlabSize  = "slab_size"
	optThreshold = "large_threshold"
	optMaxEmpty  = "max_empty"
	optRelease   = "release"

	onDemand = "on_demand"
	// looseReuse is how many times too large an empty slab may be and still serve, once memory has run out under
	// on_demand. Slabs cannot be split, so without it a program with varying sizes would trade them at every step.
	looseReuse = 4
)

func init() {
	policies.Register(policies.Definition{
		Name:    "slab",
		Summary: "size classes in slabs for each stream, whole pages for large requests, and a bounded cache of empty slabs",
		Options: []policies.Option{
			{Name: optQuantum, Type: policies.Size, Default: "512", Max: units.MiB, Usage: "the smallest class and the smallest step between classes; a power of two"},
			{Name: optClasses, Type: policies.Int, Default: "4", Max: 1024, Usage: "classes from one power of two to the next; a power of two"},
			{Name: optSlabSize, Type: policies.Size, Default: "2MiB", Max: 64 * units.GiB, Usage: "a slab is the fewest of these that leave at most an eighth unused; a multiple of 2MiB"},
			{Name: optThreshold, Type: policies.Size, Default: "8MiB", Max: units.TiB, Usage: "a larger request gets a slab to itself, in whole 2 MiB pages"},
			{Name: optMaxEmpty, Type: policies.Size, Default: "2GiB", Usage: "bytes of empty slabs to keep; the longest unused go first"},
			{
				Name: optRelease, Type: policies.Text, Default: "bounded", Choices: []string{"bounded", onDemand},
				Usage: "on_demand ignores max_empty: empty slabs are kept until memory runs out, and then only enough go",
			},
			policies.Alignment(256),
		},
		New:              newAllocator,
		Color:            0x009e73,
		LimitOnlyRefuses: func(policies.Spec) bool { return true },
		Unchecked:        true,
		Standard:         policies.Standard{Options: []string{optRelease + "=" + onDemand}},
		Check:            check,
		Rule:             sizeRule,
		Tuning: []policies.Knob{
			{Option: optClasses, Values: []string{"4", "2", "8", "16"}},
			{Option: optThreshold, Values: []string{"8MiB", "1MiB", "32MiB"}},
			{Option: optMaxEmpty, Values: []string{"2GiB", "256MiB", "16GiB"}},
		},
	})
}

func check(options policies.Spec) error {
	for _, key := range []string{optQuantum, optClasses} {
		if bits.OnesCount64(uint64(options.Int(key))) != 1 {
			return fmt.Errorf("%s must be a power of two", key)
		}
	}
	if size := options.Int(optSlabSize); size == 0 || size%device.PageSize != 0 {
		return errors.New(optSlabSize + " must be a multiple of 2MiB, the driver's page")
	}
	return nil
}

// classes is the arithmetic of size classes.
type classes struct {
	quantumShift, perDoublingShift int
	slabUnit, threshold            int64
}

func readClasses(options policies.Spec) classes {
	return classes{
		quantumShift:     bits.TrailingZeros64(uint64(max(options.Int(optQuantum), options.Alignment()))),
		perDoublingShift: bits.TrailingZeros64(uint64(options.Int(optClasses))),
		slabUnit:         options.Int(optSlabSize), threshold: options.Int(optThreshold),
	}
}

// classOf returns the number and the slot size of the smallest class that holds size.
func (c *classes) classOf(size int64) (index int, slot int64) {
	stepShift := max(c.quantumShift, bits.Len64(uint64(size-1))-1-c.perDoublingShift)
	steps := (size - 1) >> stepShift
	return (stepShift-c.quantumShift)<<c.perDoublingShift + int(steps), (steps + 1) << stepShift
}

func (c *classes) slabSize(slot int64) int64 {
	size := units.RoundUp(slot, c.slabUnit)
	for size%slot > size/8 {
		size += c.slabUnit
	}
	return size
}

// largestReuse is the largest empty slab that may serve a large request: one class step more.
func (c *classes) largestReuse(pages int64) int64 {
	return (pages + pages>>c.perDoublingShift) / device.PageSize * device.PageSize
}

func sizeRule(options policies.Spec, size int64) policies.SizeRule {
	c := readClasses(options)
	if size > c.threshold {
		rule := policies.SizeRule{
			Rounded: units.RoundUp(size, device.PageSize), Largest: c.largestReuse(units.RoundUp(size, device.PageSize)),
			Text: fmt.Sprintf("A request above %s gets a slab to itself, in whole 2 MiB pages. An empty slab is reused if it is at most 1/%d larger.",
				units.Bytes(c.threshold), 1<<c.perDoublingShift),
		}
		if options.Text(optRelease) == onDemand {
			rule.Largest = looseReuse * rule.Rounded
			rule.Text += fmt.Sprintf(" Once memory has run out, it may be up to %d times as large.", looseReuse)
		}
		return rule
	}
	_, slot := c.classOf(size)
	slab := c.slabSize(slot)
	return policies.SizeRule{Rounded: slot, Largest: slot, Text: fmt.Sprintf(
		"Requests are rounded up to one of %d classes in each doubling, at least %d bytes apart. This class has slabs of %s with %s each.",
		1<<c.perDoublingShift, 1<<c.quantumShift, units.Bytes(slab), units.Plural(slab/slot, "slot"))}
}
