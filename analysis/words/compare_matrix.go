package words

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
)

var measureWords = map[compare.Measure]struct{ name, base string }{
	compare.FastLimit:    {"fast limit", "the lower bound"},
	compare.MinLimit:     {"min limit", "the lower bound"},
	compare.PeakReserved: {"peak reserved", "the peak requested"},
	compare.Efficiency:   {"efficiency", "the peak requested"},
	compare.Time:         {"estimated time", "the steady time"},
}

// MeasureName names a measure, as in "fast limit".
func MeasureName(m compare.Measure) string { return cmp.Or(measureWords[m].name, "figure") }

// MeasureTitle says what a measure is, as in "Fast limit over the lower bound".
func MeasureTitle(m compare.Measure) string {
	if m == compare.Efficiency {
		return "Efficiency: peak requested over peak reserved"
	}
	return section.Capital(MeasureName(m)) + " over " + measureWords[m].base
}

// MeanName names a line of means.
func MeanName(streams compare.Streams) string {
	return meanName + map[compare.Streams]string{compare.OneStream: ", one stream", compare.ManyStreams: ", many streams"}[streams]
}

// emulatedMark follows the name of a trace that is ranked by flushes.
const emulatedMark = "°"

func figureText(m compare.Measure, value float64) string {
	if m == compare.Efficiency && value != 0 {
		return fmt.Sprintf("%.1f%%", 100*value)
	}
	return ratioText(value)
}

// footnotes are the flags that make one cell unlike the others of its line.
var footnotes = []struct {
	flag          compare.Flag
	mark, meaning string
}{
	{compare.CrossStream, "*", "reuses blocks across streams"},
	{compare.IgnoresPools, "†", "ignores the private pools of CUDA graphs"},
	{compare.RecordedHeap, "‡", "starts from the recorded heap"},
	{compare.SeesAhead, "§", "sees the whole trace ahead, and is not ranked"},
}

// Footnotes returns the marks for a cell's flags, and a phrase that explains each.
func Footnotes(flags compare.Flags) (marks string, meanings []string) {
	for _, f := range footnotes {
		if slices.Contains(flags, f.flag) {
			marks, meanings = marks+f.mark, append(meanings, f.mark+" "+f.meaning)
		}
	}
	return marks, meanings
}

func (w comparing) matrixTable() captioned {
	m := w.Matrix(w.Measure)
	titles := []string{"trace"}
	showsLimit := m.Measure.DependsOnLimit() && w.hasLimits()
	if showsLimit {
		titles = append(titles, ">limit")
	}
	// In a paper, the width of a column is better spent on one more policy.
	if m.Measure != compare.Time && w.Markup != LaTeX {
		titles = append(titles, ">"+strings.TrimPrefix(measureWords[m.Measure].base, "the "))
	}
	first := len(titles)
	for _, label := range w.labels.Policies {
		titles = append(titles, ">"+label)
	}
	t := table.New(titles...)
	for i, line := range m.AllLines() {
		if i == len(m.Lines) {
			t.Rule()
		}
		w.addMatrixLine(t, w.lineHead(line, showsLimit)[:first], line)
	}
	return captioned{MeasureTitle(m.Measure), w.matrixCaption(m), t}
}

// lineHead returns a line's trace, perhaps its limit, and the bytes that its ratios are to.
func (w comparing) lineHead(line compare.Line, showsLimit bool) []string {
	name, limit, base := MeanName(line.Streams), "", ""
	if line.Limit != 0 {
		limit = limitText(line.Limit)
	}
	if g := line.Group; g != nil {
		name, limit, base = w.labels.Traces[g.Input], limitText(limitOf(*g)), units.Bytes(g.Floor)
		if w.Measure.DependsOnLimit() {
			base = units.Bytes(g.Requested)
		}
		if w.Measure == compare.FastLimit && g.Pace.ByFlushes {
			name += emulatedMark
		}
	}
	if showsLimit {
		return []string{name, limit, base}
	}
	return []string{name, base}
}

func (w comparing) addMatrixLine(t *table.Table, head []string, line compare.Line) {
	cells := slices.Clone(head)
	for _, cell := range line.Cells {
		cells = append(cells, figureText(w.Measure, cell.Value))
	}
	t.Row(cells...)
	best := slices.IndexFunc(line.Cells, func(cell compare.Cell) bool { return cell.Best })
	for p, cell := range line.Cells {
		// A figure that reads the same as the best is no worse to a reader.
		if best >= 0 && cells[len(head)+p] == cells[len(head)+best] && !slices.Contains(cell.Flags, compare.SeesAhead) {
			t.Bold(len(head) + p)
		}
		if marks, _ := Footnotes(cell.Flags); marks != "" && cell.Value != 0 {
			t.Mark(len(head)+p, marks)
		}
	}
}

const gpuCounts = "For expandable segments, it is the room on a GPU with no limit set, where that is less."

func (w comparing) matrixCaption(m compare.Matrix) string {
	var flags compare.Flags
	hasGap := false
	for _, line := range m.Lines {
		for _, cell := range line.Cells {
			if hasGap = hasGap || cell.Value == 0; cell.Value != 0 {
				flags = append(flags, cell.Flags...)
			}
		}
	}
	definition, better, gap := "", "Lower is better.", "A dash means that requests failed."
	switch m.Measure {
	case compare.FastLimit:
		definition, gap = w.fastLimitMeaning(), "A dash means that no limit is fast."
		if slices.Contains(flags, compare.NoCap) {
			definition += " " + gpuCounts
		}
	case compare.MinLimit:
		definition, gap = "The min limit is the smallest limit with no OOM, however slow the run is there.", "A dash means that no limit fits."
	case compare.PeakReserved:
		definition = "Peak reserved is the most that a policy held from the device."
	case compare.Efficiency:
		definition, better = "Peak reserved is the most that a policy held from the device.", "Higher is better."
	case compare.Time:
		gap = "A dash means that requests failed, or that the trace was emulated and has no step time."
		definition = "The estimate adds the time spent giving memory back, taking it again and waiting for the GPU."
	}
	sentences := []string{definition, better}
	if hasGap {
		sentences = append(sentences, gap)
	}
	if _, meanings := Footnotes(flags); len(meanings) > 0 {
		sentences = append(sentences, "Marks: "+strings.Join(meanings, "; ")+".")
	}
	return section.Join(append(sentences, w.spelledOut())...)
}

func (w comparing) fastLimitMeaning() string {
	const byFlushes = "the smallest limit that needs no flush after the first step."
	meaning := fmt.Sprintf("The fast limit is the smallest limit with no OOM and an estimated slowdown of at most %s.", budgetText(w.Budget))
	switch {
	case !slices.ContainsFunc(w.Groups, func(g compare.Group) bool { return g.Pace.ByFlushes }):
		return meaning
	case w.traceCount() == 1:
		return "An emulated trace has no times, so its fast limit is " + byFlushes + " 'allocsim compare --step-time' ranks it by time."
	case w.Measure != compare.FastLimit:
		return meaning + " An emulated trace has no times, so there it is " + byFlushes
	}
	return meaning + " An emulated trace (" + emulatedMark + ") has no times, so there it is " + byFlushes
}
