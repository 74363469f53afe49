package caching

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

const (
	smallRequest = 1 * units.MiB  // the largest request of the small pool
	smallSegment = 2 * units.MiB  // and its segment and page size
	ownSegment   = 10 * units.MiB // from here a request gets a segment of its own size
	unbounded    = math.MaxInt64
)

// config is the options, in bytes.
type config struct {
	alignment, largeSegment    int64
	maxSplit, nonSplitRounding int64
	divisions                  divisionTable
	// divides says that the table of divisions is not empty.
	divides                   bool
	collectAbove              float64
	expandable, tiesByAge     bool
	flushInPools, failAtLimit bool
}

// divisionTable has a slot for each doubling of size from 1 MiB.
type divisionTable [16]int64

func readConfig(options policies.Spec) (c config, err error) {
	c = config{
		alignment: options.Alignment(), largeSegment: options.Int(optLargeSegment) * units.MiB,
		maxSplit: options.Int(optMaxSplit) * units.MiB, nonSplitRounding: options.Int(optNonSplit) * units.MiB,
		collectAbove: options.Float(optCollect), expandable: options.Bool(optExpandable), tiesByAge: options.Text(optTieBreak) == "age",
		flushInPools: options.Bool(optFlushInPools), failAtLimit: options.Bool(optThrow),
	}
	if c.maxSplit == 0 {
		c.maxSplit = unbounded
	}
	if c.nonSplitRounding == 0 {
		c.nonSplitRounding = c.largeSegment
	}
	switch {
	case c.largeSegment <= ownSegment:
		return c, fmt.Errorf("%s must be above 10", optLargeSegment)
	case c.expandable && c.largeSegment%device.PageSize != 0:
		return c, fmt.Errorf("%s must be even with %s, since the driver maps 2 MiB pages", optLargeSegment, optExpandable)
	case min(c.maxSplit, c.nonSplitRounding) < c.largeSegment:
		return c, fmt.Errorf("%s and %s must be at least the large segment size, %d", optMaxSplit, optNonSplit, c.largeSegment/units.MiB)
	case c.collectAbove >= 1:
		return c, fmt.Errorf("%s must be below 1", optCollect)
	case options.Float(policies.FractionOption) == 0:
		return c, fmt.Errorf("a %s of 0 leaves no memory", policies.FractionOption)
	}
	if c.divisions, err = parseDivisions(options.Text(optDivisions)); err != nil {
		return c, fmt.Errorf("%s: %w", optDivisions, err)
	}
	c.divides = c.divisions != divisionTable{}
	return c, nil
}

// parseDivisions reads one count for all sizes, or a list of MIB:COUNT. The first
// entry also serves smaller sizes, and ">" those above the entry before it.
func parseDivisions(text string) (table divisionTable, err error) {
	list, isList := strings.CutPrefix(text, "[")
	if !isList {
		count, err := powerOfTwoOrZero(text)
		table.fill(0, len(table), count)
		return table, err
	}
	list, closed := strings.CutSuffix(list, "]")
	if !closed {
		return table, fmt.Errorf("%q lacks its closing bracket", text)
	}
	slot := 0
	for i, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		from, countText, _ := strings.Cut(item, ":")
		count, err := powerOfTwoOrZero(countText)
		if err != nil {
			return table, fmt.Errorf("in %q: %w", item, err)
		}
		if from == ">" {
			table.fill(slot+1, len(table), count)
			continue
		}
		megabytes, err := powerOfTwoOrZero(from)
		if err != nil || megabytes == 0 {
			return table, fmt.Errorf("in %q: %q is neither > nor a power of two", item, from)
		}
		slot = min(log2(megabytes), len(table)-1)
		if table[slot] = count; i == 0 {
			table.fill(0, slot, count)
		}
	}
	return table, nil
}

func (t *divisionTable) fill(from, to int, count int64) {
	for i := from; i < to; i++ {
		t[i] = count
	}
}

func powerOfTwoOrZero(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 0 || n&(n-1) != 0 {
		return 0, fmt.Errorf("%q is not a power of two", text)
	}
	return n, nil
}

func log2(n int64) int { return bits.Len64(uint64(n)) - 1 }

func (c *config) roundingStep(size int64) int64 {
	power := log2(size)
	if count := c.divisions[min(max(power-20, 0), len(c.divisions)-1)]; count > 1 && size > c.alignment*count {
		return 1 << power / count
	}
	return c.alignment
}

func (c *config) round(size int64) int64 {
	step := c.alignment
	if c.divides {
		step = c.roundingStep(size)
	}
	return (size + step - 1) &^ (step - 1)
}

func (c *config) segmentSize(rounded int64) int64 {
	switch {
	case rounded <= smallRequest:
		return smallSegment
	case rounded < ownSegment:
		return c.largeSegment
	}
	return units.RoundUp(rounded, device.PageSize)
}
