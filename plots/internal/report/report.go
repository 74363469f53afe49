// Package report writes findings, tables and figures as one HTML page that needs
// no network and no other file.
package report

import (
	"crypto/sha256"
	_ "embed" // the page's template, style and script
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/plots/internal/chart"
	"github.com/allocsim/allocsim/plots/internal/figures"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	style string
	//go:embed sort.js
	script string
)

// Report is a page. All its text is plain, and may hold whatever a trace contains.
type Report struct {
	Title    string
	Chapters []Chapter
	// Provenance closes the page, as JSON.
	Provenance any
}

// Chapter is what there is to say about one trace, or about several together.
type Chapter struct {
	Title, Subtitle string
	// Findings open the page, with those of the other chapters.
	Findings []string
	Parts    []Part
	// Notes are what a reader should know about the figures.
	Notes []string
}

// Part is a section, with a figure between its sentences and its table if it has one.
type Part struct {
	section.Section
	Figure *chart.Figure
	// Paste is a line to copy, above the sentences.
	Paste string
}

// Add appends sections.
func (c *Chapter) Add(sections ...section.Section) {
	for _, s := range sections {
		c.Parts = append(c.Parts, Part{Section: s})
	}
}

// AddFigure appends a section that takes a plot's title.
func (c *Chapter) AddFigure(plot *figures.Plot, sentences ...string) {
	c.Add(section.Section{Title: plot.Title, Sentences: sentences})
	c.Illustrate(plot.Title, plot)
}

// Illustrate puts a plot in the section of a title, which then heads it.
func (c *Chapter) Illustrate(title string, plot *figures.Plot) {
	if i := slices.IndexFunc(c.Parts, func(p Part) bool { return p.Title == title }); i >= 0 {
		c.Parts[i].Figure = &plot.Figure
		plot.Untitled = true
	}
}

// Write writes the page. The same report gives the same bytes.
func (r *Report) Write(w io.Writer) error {
	provenance, err := json.MarshalIndent(r.Provenance, "", "  ")
	if err != nil {
		return err
	}
	page, err := template.New("page").Funcs(template.FuncMap{"text": table.Printable, "svg": inlineSVG, "grid": gridOf}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{
		"Title": r.Title, "Chapters": r.Chapters, "Provenance": strings.Split(string(provenance), "\n"),
		"Style": template.CSS(style), "Script": template.JS(script),
		// Should a name ever get through as markup, it could neither run nor fetch anything.
		"Policy": fmt.Sprintf("default-src 'none'; img-src data:; style-src %s; script-src %s", hashSource(style), hashSource(script)),
	})
}

func hashSource(text string) string {
	// A browser hashes the text with its line ends made plain.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func inlineSVG(figure *chart.Figure) (template.HTML, error) {
	var svg strings.Builder
	err := figure.Write(&svg, chart.Page{Format: chart.SVG, Width: 8 * 72})
	return template.HTML(svg.String()), err // chart escapes all text
}

// grid is a table as the template takes it.
type grid struct {
	Head []cell
	Body [][]cell
	// Foot is the row that sums up the others, and stays in place when they are sorted.
	Foot []cell
}

type cell struct {
	Lines  []string
	Number bool
}

func gridOf(s section.Section) grid {
	var g grid
	for _, title := range s.Columns {
		text, number := strings.CutPrefix(title, ">")
		g.Head = append(g.Head, cell{[]string{text}, number})
	}
	for i, texts := range s.Rows {
		row := slices.Clone(g.Head)
		for column := range row {
			if row[column].Lines = nil; column < len(texts) {
				row[column].Lines = []string{texts[column]}
			}
		}
		switch last := len(row) - 1; {
		case i > 0 && i == len(s.Rows)-1 && s.HasTotal:
			g.Foot = row
		case i > 0 && last > 0 && slices.IndexFunc(texts, func(text string) bool { return text != "" }) == last:
			// It goes on with the last cell of the row above, and must stay with it when they are sorted.
			above := &g.Body[len(g.Body)-1][last]
			above.Lines = append(above.Lines, texts[last])
		default:
			g.Body = append(g.Body, row)
		}
	}
	return g
}
