// Package table lays out rows of text, keeping whatever a trace contains as text.
package table

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Table is a header and rows of cells.
type Table struct {
	header []string
	right  []bool
	rows   [][]string

	bold  map[place]bool
	marks map[place]string
	rules []int
}

// New starts a table. A title that begins with ">" makes a column that is
// aligned right, for numbers. If all titles are empty there is no header line.
func New(titles ...string) *Table {
	t := &Table{}
	for _, title := range titles {
		title, right := strings.CutPrefix(title, ">")
		t.header, t.right = append(t.header, title), append(t.right, right)
	}
	return t
}

// Row adds a row; missing cells are empty.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(t.header))
	copy(row, cells)
	t.rows = append(t.rows, row)
}

// Cells returns the titles, as [New] takes them, and the rows.
func (t *Table) Cells() (titles []string, rows [][]string) {
	header, rows := t.withMarks()
	for i, title := range header {
		if t.right[i] {
			title = ">" + title
		}
		titles = append(titles, title)
	}
	return titles, rows
}

// String lays the table out for a terminal.
func (t *Table) String() string {
	header, rows := t.withMarks()
	if strings.Join(t.header, "") != "" {
		rows = append([][]string{header}, rows...)
	}
	widths := make([]int, len(t.header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Printable(cell)))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cell = Printable(cell)
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if t.right[i] {
				cells[i] = padding + cell
			} else {
				cells[i] = cell + padding
			}
		}
		text.WriteString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
	}
	return text.String()
}

// Printable spells out the characters that would steer a terminal, newlines included.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, steers) {
		return text
	}
	var clean strings.Builder
	for _, r := range text {
		if steers(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

func steers(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
