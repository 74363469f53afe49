package words

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
)

// Compare words a comparison of policies, with all its tables. Rows come by rank if byRank is set,
// and else in the plan's order.
func Compare(c *compare.Comparison, byRank bool) Answer {
	return CompareLayout{All: true, PlanOrder: !byRank}.Answer(c)
}

// Answer words a comparison with the tables that the layout asks for.
func (layout CompareLayout) Answer(c *compare.Comparison) Answer {
	if len(c.Groups) == 0 {
		return Answer{}
	}
	layout.Markup = ""
	return newComparing(c, layout).answer()
}

// Markup is a language to write tables in.
type Markup string

// The markups. Any other value is plain text, for a terminal.
const (
	Markdown Markup = "markdown"
	LaTeX    Markup = "latex"
)

// CompareLayout says how to write a comparison.
type CompareLayout struct {
	Markup Markup
	// Measure asks for a paper's main table: that measure, with traces down and policies across.
	// A comparison of several traces gets that table of the fast limit unless Measure names another.
	Measure compare.Measure
	// All adds the tables that have a row for each trace and policy.
	All bool
	// PlanOrder keeps those rows in the order of the plan, as a sweep needs, rather than by rank.
	PlanOrder bool
}

// CompareAs writes a comparison out. In LaTeX, all but the tables is comments.
func CompareAs(ctx context.Context, c *compare.Comparison, layout CompareLayout) string {
	if len(c.Groups) == 0 {
		return ""
	}
	w := newComparing(c, layout)
	switch layout.Markup {
	case Markdown:
		return w.document((*table.Table).Markdown, func(text string) string { return "- " + table.MarkdownText(text) + "\n" })
	case LaTeX:
		return w.document((*table.Table).LaTeX, func(text string) string { return "% " + table.Fold(text, "% ") + "\n" })
	default:
		return w.answer().String()
	}
}

// comparing has the methods that word a Comparison.
type comparing struct {
	*compare.Comparison
	CompareLayout
	labels Labels
	// hasRows says that the tables with a row for each trace and policy are shown.
	hasRows bool
}

func newComparing(c *compare.Comparison, layout CompareLayout) comparing {
	w := comparing{Comparison: c, CompareLayout: layout, labels: CompareLabels(c)}
	w.hasRows = layout.All || layout.Measure == "" && (w.traceCount() == 1 || w.asksForRuns())
	if w.traceCount() > 1 {
		w.Measure = cmp.Or(w.Measure, w.mainMeasure())
	}
	return w
}

// mainMeasure is what the policies are ranked by unless the layout names a measure.
func (w comparing) mainMeasure() compare.Measure {
	if w.SkipSearch {
		return compare.PeakReserved
	}
	return compare.FastLimit
}

// asksForRuns reports whether the plan names limits or a GPU, whose results only the rows show.
func (w comparing) asksForRuns() bool {
	return w.Groups[0].Limit != 0 || w.Groups[0].Rows[0].Measured != nil
}

// firstGroups returns one group for each trace.
func (w comparing) firstGroups() []compare.Group {
	return slices.DeleteFunc(slices.Clone(w.Groups), func(g compare.Group) bool { return g.Limit != w.Groups[0].Limit })
}

func (w comparing) traceCount() int { return len(w.firstGroups()) }

// captioned is a table and what is said above it.
type captioned struct {
	title, caption string
	*table.Table
}

func (w comparing) tables() (tables []captioned) {
	if w.Measure != "" {
		tables = append(tables, w.matrixTable())
	}
	if !w.hasRows {
		return tables
	}
	if !w.SkipSearch {
		tables = append(tables, w.rankingTable())
	}
	if w.SkipSearch || w.Markup != LaTeX || w.All || w.asksForRuns() {
		tables = append(tables, w.runsTable(), w.ledgerTable())
	}
	if w.Groups[0].Rows[0].Measured != nil {
		tables = append(tables, w.gpuTable())
	}
	return tables
}

func (w comparing) answer() Answer {
	verdict := Finding{Text: w.verdict(), Policy: w.winner()}
	if verdict.Policy != "" {
		verdict.Topic = section.Ledger
	}
	answer := Answer{Verdict: []Finding{verdict}, Notes: w.notes()}
	for _, t := range w.tables() {
		s := Section{Title: t.title, Sentences: []string{t.caption}}
		s.Columns, s.Rows = t.Cells()
		answer.Sections = append(answer.Sections, s)
	}
	return answer
}

// document puts each table above its caption, and then the verdict and the notes.
func (w comparing) document(tabulate func(*table.Table) string, remark func(string) string) string {
	var blocks []string
	for _, t := range w.tables() {
		blocks = append(blocks, tabulate(t.Table), remark(t.title+". "+t.caption))
	}
	text := strings.Join(blocks, "\n") + remark(w.verdict())
	for _, note := range w.notes() {
		text += remark(note)
	}
	return text
}

// conditions gives the settings that all rows share.
func (w comparing) conditions() string {
	first := w.Groups[0]
	o, track := first.Options, first.Input.Track
	parts := []string{fmt.Sprintf("Compared on %s, %s requests of device %d", first.Input.Trace.Name, track.Level, track.Device)}
	if w.traceCount() > 1 {
		parts = []string{"Compared on " + units.Plural(w.traceCount(), "trace")}
	}
	if o.DeviceMemory > 0 && w.traceCount() == 1 {
		parts = append(parts, fmt.Sprintf("a GPU of %s less %s for the context and libraries", units.Bytes(o.DeviceMemory), units.Bytes(o.Outside)))
	} else if o.DeviceMemory > 0 {
		parts = append(parts, fmt.Sprintf("a GPU of %s less each trace's context and libraries", units.Bytes(o.DeviceMemory)))
	}
	if o.MergeStreams {
		parts = append(parts, "streams merged")
	}
	parts = append(parts, "frees "+o.Frees.Rule())
	if o.From != 0 || o.To != 0 {
		parts = append(parts, "counting only the chosen events")
	}
	return strings.Join(parts, ", ") + "."
}
