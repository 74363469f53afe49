package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

const (
	meanName = "geometric mean"
	missing  = "-"
)

// Legend explains the columns of [Comparison.Table].
const Legend = "Policies are ranked by min limit, the smallest limit found to run without an OOM. Each ratio is to the lower bound, " +
	"the peak requested. The next six columns are the ledger, in percent of peak reserved: in use, awaiting free, rounding, " +
	"unsplit tails, holes in partly used segments, and wholly free segments. Calls are those to the device."

// cells is a line of a table, by the titles of its columns.
type cells map[string]string

var (
	ledgerTitles = []string{">use", ">await", ">round", ">tails", ">holes", ">free"}
	tableTitles  = slices.Concat(
		[]string{"trace", ">limit", ">rank", "policy", ">min limit", ">ratio", ">peak reserved", ">ratio "}, ledgerTitles,
		[]string{">calls", ">OOMs", ">skipped", ">NVML peak", ">GPU OOMs", ">driver time", ">policy time", "check", "flags"})
)

// Table lays the comparison out for reading. Rows come by rank if byRank is set,
// and else in the plan's order. Columns with nothing to say are left out.
func (c *Comparison) Table(byRank bool) *table.Table {
	names, showLimit := c.traceNames(), slices.ContainsFunc(c.Groups, func(g Group) bool { return g.Limit != 0 || g.Rows[0].Result.Settings.Limit != 0 })
	var lines []cells
	for _, group := range c.Groups {
		place := cells{"trace": names[group.Input]}
		if showLimit {
			place[">limit"] = limitText(group.Rows[0].Result.Settings.Limit)
		}
		lines = append(lines, place.with(cells{"policy": "(lower bound)", ">min limit": units.Bytes(group.RunBound), ">peak reserved": units.Bytes(group.Bound)}))
		for _, row := range ordered(group.Rows, byRank, func(r Row) int { return r.Rank }) {
			lines = append(lines, place.with(row.cells()))
		}
	}
	for _, means := range c.Means {
		for _, mean := range ordered(means, byRank, func(m Mean) int { return m.Rank }) {
			lines = append(lines, mean.cells())
		}
	}
	return tableOf(slices.DeleteFunc(slices.Clone(tableTitles), func(title string) bool {
		return !slices.ContainsFunc(lines, func(line cells) bool { return line[title] != "" })
	}), lines)
}

// traceNames shortens paths to their last part if those differ, and has no name for a lone trace.
func (c *Comparison) traceNames() map[*replay.Input]string {
	names, short := map[*replay.Input]string{}, map[string]bool{}
	for _, group := range c.Groups {
		names[group.Input] = group.Input.Trace.Name
		short[filepath.Base(group.Input.Trace.Name)] = true
	}
	if len(names) == 1 {
		return nil
	}
	for input, name := range names {
		if len(short) == len(names) {
			names[input] = filepath.Base(name)
		}
	}
	return names
}

func (c cells) with(more cells) cells {
	maps.Copy(more, c)
	return more
}

// tableOf trims the titles, so a space can tell two columns of one name apart.
func tableOf(titles []string, lines []cells) *table.Table {
	header := make([]string, len(titles))
	for i, title := range titles {
		header[i] = strings.TrimSpace(title)
	}
	t := table.New(header...)
	for _, line := range lines {
		row := make([]string, len(titles))
		for i, title := range titles {
			row[i] = line[title]
		}
		t.Row(row...)
	}
	return t
}

func ordered[T any](items []T, byRank bool, rank func(T) int) []T {
	if !byRank {
		return items
	}
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int {
		return cmp.Compare(cmp.Or(rank(a), math.MaxInt), cmp.Or(rank(b), math.MaxInt))
	})
}

func (r *Row) cells() cells {
	reserved := r.Result.PeakReserved.Reserved
	line := cells{
		">rank": rankText(r.Rank), "policy": r.Policy.String(), ">min limit": missing, ">ratio": ratioText(r.LimitRatio),
		">peak reserved": units.Bytes(reserved), ">ratio ": ratioText(r.ReservedRatio),
		">calls": units.Count(r.Result.DeviceCalls.Total()), ">OOMs": units.Count(r.Result.OOMs), "flags": flagsText(r.Flags),
	}
	if r.Smallest.Found() {
		line[">min limit"] = units.Bytes(r.Smallest.Limit)
	}
	if r.Result.OOMs > 0 {
		line[">skipped"] = units.Bytes(r.Result.SkippedBytes)
	}
	for i, part := range ledgerParts(r.Ledger) {
		line[ledgerTitles[i]] = strings.TrimSuffix(units.Percent(part, r.Ledger.Total()), "%")
	}
	if r.Measured != nil {
		return line.with(r.Measured.cells(r.Has(NoModel)))
	}
	return line
}

func ledgerParts(l replay.Ledger) []int64 {
	return []int64{l.InUse, l.AwaitingFree, l.Rounding, l.UnsplitTails, l.FreeInSegments, l.FreeSegments}
}

func (m *Measured) cells(allDriver bool) cells {
	milliseconds := func(nanos int64) string { return fmt.Sprintf("%.2f ms", float64(nanos)/1e6) }
	line := cells{">NVML peak": m.PeakBytes.text(units.Bytes), ">driver time": m.DriverNanos.text(milliseconds), ">policy time": missing}
	if !allDriver {
		line[">policy time"] = m.PolicyNanos.text(milliseconds)
	}
	if m.OOMs.Max > 0 {
		line[">GPU OOMs"] = m.OOMs.text(units.Count)
	}
	if m.Failed() {
		line["check"] = "FAILED"
	} else if m.Runs[0].Check != nil {
		line["check"] = "clean"
	}
	return line
}

// text gives the median and, if the repeats differ, how far the furthest lies from it.
func (s Spread) text(format func(int64) string) string {
	furthest := max(s.Max-s.Median, s.Median-s.Min)
	switch {
	case furthest == 0:
		return format(s.Median)
	case s.Median == 0:
		return format(s.Median) + " to " + format(s.Max)
	}
	return fmt.Sprintf("%s ± %.0f%%", format(s.Median), math.Ceil(100*float64(furthest)/float64(s.Median)))
}

func (m *Mean) cells() cells {
	line := cells{
		"trace": meanName, ">rank": rankText(m.Rank), "policy": m.Policy.String(),
		">ratio": ratioText(m.LimitRatio), ">ratio ": ratioText(m.ReservedRatio), "flags": flagsText(m.Flags),
	}
	if m.Limit != 0 {
		line[">limit"] = limitText(m.Limit)
	}
	return line
}

func limitText(limit int64) string {
	if limit <= 0 {
		return "none"
	}
	return units.Bytes(limit)
}

func rankText(rank int) string {
	if rank == 0 {
		return missing
	}
	return strconv.Itoa(rank)
}

func ratioText(ratio float64) string {
	if ratio == 0 {
		return missing
	}
	return fmt.Sprintf("%.3f", ratio)
}

func flagsText(flags []Flag) string {
	names := make([]string, len(flags))
	for i, flag := range flags {
		names[i] = string(flag)
	}
	return strings.Join(names, " ")
}
