package words

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

const (
	meanName = "geometric mean"
	noFigure = "-"
)

const rankingLegend = "Policies are ranked by min limit, the smallest limit found to run without an OOM. Each ratio is to the lower bound, " +
	"the peak requested. The next six columns are the ledger, in percent of peak reserved: in use, awaiting free, rounding, " +
	"unsplit tails, holes in partly used segments, and wholly free segments. Calls are those to the device."

var (
	ledgerTitles  = []string{">use", ">await", ">round", ">tails", ">holes", ">free"}
	rankingTitles = slices.Concat(
		[]string{"trace", ">limit", ">rank", "policy", ">min limit", ">ratio", ">peak reserved", ">ratio "}, ledgerTitles,
		[]string{">calls", ">OOMs", ">skipped", ">NVML peak", ">GPU OOMs", ">driver time", ">policy time", "check", "flags"})
)

// rankingTable lays the comparison out for reading. Rows come by rank if byRank is set,
// and else in the plan's order. Columns with nothing to say are left out.
func rankingTable(c *compare.Comparison, byRank bool) *table.Table {
	names, showLimit := traceNames(c), slices.ContainsFunc(c.Groups, func(g compare.Group) bool { return g.Limit != 0 || g.Rows[0].Result.Settings.Limit != 0 })
	var lines []table.Line
	for _, group := range c.Groups {
		place := table.Line{"trace": names[group.Input]}
		if showLimit {
			place[">limit"] = limitText(group.Rows[0].Result.Settings.Limit)
		}
		lines = append(lines, place.With(table.Line{"policy": "(lower bound)", ">min limit": units.Bytes(group.RunBound), ">peak reserved": units.Bytes(group.Bound)}))
		for _, row := range inRankOrder(group.Rows, byRank, func(r compare.Row) int { return r.Rank }) {
			lines = append(lines, place.With(rankingLine(row)))
		}
	}
	for _, means := range c.Means {
		for _, mean := range inRankOrder(means, byRank, func(m compare.Mean) int { return m.Rank }) {
			lines = append(lines, meanLine(mean))
		}
	}
	return table.Of(table.Filled(rankingTitles, lines), lines)
}

// traceNames shortens paths to their last part if those differ, and has no name for a lone trace.
func traceNames(c *compare.Comparison) map[*replay.Input]string {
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

func inRankOrder[T any](items []T, byRank bool, rank func(T) int) []T {
	if !byRank {
		return items
	}
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int {
		return cmp.Compare(cmp.Or(rank(a), math.MaxInt), cmp.Or(rank(b), math.MaxInt))
	})
}

func rankingLine(r compare.Row) table.Line {
	reserved := r.Result.PeakReserved.Reserved
	line := table.Line{
		">rank": rankText(r.Rank), "policy": r.Policy.String(), ">min limit": noFigure, ">ratio": ratioText(r.LimitRatio),
		">peak reserved": units.Bytes(reserved), ">ratio ": ratioText(r.ReservedRatio),
		">calls": units.Count(r.Result.DeviceCalls.Total()), ">OOMs": units.Count(r.Result.OOMs), "flags": r.Flags.String(),
	}
	if r.Smallest.Found() {
		line[">min limit"] = units.Bytes(r.Smallest.Limit)
	}
	if r.Result.OOMs > 0 {
		line[">skipped"] = units.Bytes(r.Result.SkippedBytes)
	}
	for i, part := range LedgerParts(r.Ledger) {
		line[ledgerTitles[i]] = strings.TrimSuffix(units.Percent(part.Bytes, r.Ledger.Total()), "%")
	}
	if r.Measured != nil {
		return line.With(measuredLine(r.Measured, r.Has(compare.NoModel)))
	}
	return line
}

func measuredLine(m *compare.Measured, allDriver bool) table.Line {
	milliseconds := func(nanos int64) string { return fmt.Sprintf("%.2f ms", float64(nanos)/1e6) }
	line := table.Line{">NVML peak": spreadText(m.PeakBytes, units.Bytes), ">driver time": spreadText(m.DriverNanos, milliseconds), ">policy time": noFigure}
	if !allDriver {
		line[">policy time"] = spreadText(m.PolicyNanos, milliseconds)
	}
	if m.OOMs.Max > 0 {
		line[">GPU OOMs"] = spreadText(m.OOMs, units.Count)
	}
	if m.Failed() {
		line["check"] = "FAILED"
	} else if m.Runs[0].Check != nil {
		line["check"] = "clean"
	}
	return line
}

// spreadText gives the median and, if the repeats differ, how far the furthest lies from it.
func spreadText(s compare.Spread, format func(int64) string) string {
	furthest := max(s.Max-s.Median, s.Median-s.Min)
	switch {
	case furthest == 0:
		return format(s.Median)
	case s.Median == 0:
		return format(s.Median) + " to " + format(s.Max)
	}
	return fmt.Sprintf("%s ± %.0f%%", format(s.Median), math.Ceil(100*float64(furthest)/float64(s.Median)))
}

func meanLine(m compare.Mean) table.Line {
	line := table.Line{
		"trace": meanName, ">rank": rankText(m.Rank), "policy": m.Policy.String(),
		">ratio": ratioText(m.LimitRatio), ">ratio ": ratioText(m.ReservedRatio), "flags": m.Flags.String(),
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
		return noFigure
	}
	return strconv.Itoa(rank)
}

func ratioText(ratio float64) string {
	if ratio == 0 {
		return noFigure
	}
	return fmt.Sprintf("%.3f", ratio)
}
