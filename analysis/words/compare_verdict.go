package words

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

func (w comparing) verdict() string {
	if w.SkipSearch {
		w.Measure = cmp.Or(w.Measure, w.mainMeasure())
		return section.Join(w.ranking(), "The least memory that each policy needs was not searched for.")
	}
	return w.ranking()
}

// winner returns the first policy that the verdict calls the best, or "".
func (w comparing) winner() string {
	m := w.Matrix(cmp.Or(w.Measure, w.mainMeasure()))
	if lines := slices.Concat(m.MeansByStreams, m.Means, m.Lines); len(lines) > 0 && slices.ContainsFunc(w.Groups, compare.Group.HasRequests) {
		if p := slices.IndexFunc(lines[0].Cells, func(cell compare.Cell) bool { return cell.Best }); p >= 0 {
			return w.Groups[0].Rows[p].Policy.String()
		}
	}
	return ""
}

func (w comparing) ranking() string {
	if w.Measure != "" {
		if m := w.Matrix(w.Measure); len(m.Means) > 0 {
			return w.bestMean(m)
		} else if w.Measure != compare.FastLimit && len(m.Lines) > 0 {
			return w.bestOf(m.Lines[0], w.theBest())
		}
	}
	g := w.Groups[max(0, slices.IndexFunc(w.Groups, func(g compare.Group) bool { return g.Requested > 0 }))]
	if g.Requested == 0 {
		return "There are no requests to compare the policies on."
	}
	if !g.HasRequests() {
		return "The trace has a heap but no requests, so the figures below say little about the policies. Record the allocator's history as well as its heap."
	}
	return section.Join(w.failure(g), w.fastest(g), w.recorded(g), w.leanest(g))
}

func (w comparing) theBest() string {
	if w.Measure == compare.Efficiency {
		return "the highest efficiency"
	}
	return "the lowest " + MeasureName(w.Measure)
}

// bestMean gives the traces of one stream and those of many a verdict each, since one mean would hide where a lead comes from.
func (w comparing) bestMean(m compare.Matrix) string {
	lines := m.Means[:1]
	if len(m.MeansByStreams) > 0 {
		lines = m.MeansByStreams[:2]
	}
	var sentences []string
	for _, line := range lines {
		what := w.theBest() + " over the " + units.Plural(line.Traces, "trace") +
			map[compare.Streams]string{compare.OneStream: " with one stream", compare.ManyStreams: " with many streams"}[line.Streams]
		if m.Measure.DependsOnLimit() && line.Limit != 0 {
			what += " " + underLimit(line.Limit)
		}
		sentences = append(sentences, w.bestOf(line, what))
	}
	return section.Join(append(sentences, w.bestWithoutAMean(m))...)
}

// bestWithoutAMean keeps the verdict from passing over a policy that is the best on most traces, but lacks a figure on some.
func (w comparing) bestWithoutAMean(m compare.Matrix) string {
	for p, mean := range m.Means[0].Cells {
		var wins int
		var gaps []string
		for _, line := range m.Lines {
			if line.Limit == m.Means[0].Limit && line.Cells[p].Best {
				wins++
			} else if line.Limit == m.Means[0].Limit && line.Cells[p].Value == 0 {
				gaps = append(gaps, w.labels.Traces[line.Group.Input])
			}
		}
		if mean.Value == 0 && 2*wins > len(m.Lines)/len(m.Means) {
			return fmt.Sprintf("%s is the best on %d of the traces, but has no mean, since it has no figure on %s.", w.fullName(w.Groups[0].Rows[p]), wins, section.List(gaps))
		}
	}
	return ""
}

func (w comparing) bestOf(line compare.Line, what string) string {
	var best []string
	var value float64
	var warning string
	for p, cell := range line.Cells {
		if cell.Best {
			name := w.fullName(w.Groups[0].Rows[p])
			best, value, warning = append(best, name), cell.Value, cmp.Or(warning, unlikeRivals(name, cell.Flags))
		}
	}
	if len(best) == 0 {
		return fmt.Sprintf("No policy has %s, since each lacks a figure somewhere.", what)
	}
	figure := figureText(w.Measure, value)
	if w.Measure != compare.Efficiency {
		figure += " times " + measureWords[w.Measure].base
	}
	return section.Join(fmt.Sprintf("%s %s %s: %s.", section.List(best), agreeing(best, "has", "have"), what, figure), warning)
}

// failure says which policies would have saved a recording that ran out of memory.
func (w comparing) failure(g compare.Group) string {
	if g.FailedIn == 0 {
		return ""
	}
	var fitting []string
	for _, row := range g.Rows {
		if !row.Has(compare.OutOfMemory) {
			fitting = append(fitting, w.fullName(row))
		}
	}
	outcome := "none of these policies fits"
	if len(fitting) > 0 {
		outcome = section.List(fitting) + " " + agreeing(fitting, "fits", "fit")
	}
	return fmt.Sprintf("The recorded run ran out of memory in %s, where %s. The ranking lifts that bound:", units.Bytes(g.FailedIn), outcome)
}

func (w comparing) fastest(g compare.Group) string {
	var best []string
	var winner compare.Row
	var warning string
	for _, row := range g.Rows {
		if row.FastRank == 1 {
			best, winner, warning = append(best, w.fullName(row)), row, cmp.Or(warning, unlikeRivals(w.fullName(row), row.Flags))
		}
	}
	goal, missed := "at full speed", "with a slowdown of at most "+budgetText(w.Budget)
	if g.Pace.ByFlushes {
		goal = "with no flush after the first step"
		missed = goal
	}
	if len(best) == 0 {
		return fmt.Sprintf("No policy is ranked: none that could serve a real program runs this trace %s.", missed)
	}
	return section.Join(fmt.Sprintf("%s %s the least memory to run %s: %s, which is %s times the lower bound.",
		section.List(best), agreeing(best, "needs", "need"), goal, units.Bytes(winner.Fast.Limit), ratioText(winner.FastRatio)), warning)
}

// unlikeRivals warns that a winner has an advantage that the others lack.
func unlikeRivals(name string, flags compare.Flags) string {
	switch {
	case slices.Contains(flags, compare.IgnoresPools):
		return name + " ignores the private pools of CUDA graphs, which a real allocator must not do."
	case slices.Contains(flags, compare.CrossStream):
		return name + " reuses freed blocks across streams, which gives it an edge over the policies that do not."
	}
	return ""
}

// recorded sets the allocator that the trace was recorded under beside the winner, and its best setting, which is the winner's real rival.
func (w comparing) recorded(g compare.Group) string {
	own, known := g.Input.RecordedPolicy()
	at := slices.IndexFunc(g.Rows, func(row compare.Row) bool { return known && row.Policy.String() == own.String() })
	if at < 0 || g.Rows[at].FastRank <= 1 {
		return ""
	}
	recorded, best := g.Rows[at], g.Rows[at]
	for _, row := range g.Rows {
		if row.Policy.Name == own.Name && row.FastRank > 0 && row.FastRank < best.FastRank {
			best = row
		}
	}
	text := fmt.Sprintf("The recorded allocator, %s, needs %s", w.fullName(recorded), units.Bytes(recorded.Fast.Limit))
	if best.FastRank > 1 && best.FastRank < recorded.FastRank {
		text += fmt.Sprintf(", or %s as %s", units.Bytes(best.Fast.Limit), w.fullName(best))
	}
	return text + "."
}

// leanest names a policy that fits in clearly less than the winner needs, and its price.
func (w comparing) leanest(g compare.Group) string {
	if g.Leanest < 0 {
		return ""
	}
	row := g.Rows[g.Leanest]
	if g.Pace.ByFlushes {
		return fmt.Sprintf("The smallest limit of all is %s, where %s keeps flushing.", units.Bytes(row.Smallest.Limit), w.fullName(row))
	}
	return fmt.Sprintf("The smallest limit of all is %s, where %s is an estimated %s slower.", units.Bytes(row.Smallest.Limit), w.fullName(row), section.Slowdown(row.Smallest.Slowdown))
}

func agreeing(subjects []string, singular, plural string) string {
	if len(subjects) == 1 {
		return singular
	}
	return plural
}

func budgetText(budget float64) string { return strconv.FormatFloat(100*budget, 'g', 6, 64) + "%" }

func underLimit(limit int64) string {
	if limit <= 0 {
		return "with no limit"
	}
	return "under a limit of " + units.Bytes(limit)
}
