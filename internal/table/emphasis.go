package table

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// place is a cell's row and column.
type place struct{ row, column int }

// Bold sets a cell of the last row in bold, in the styles that have bold.
func (t *Table) Bold(column int) {
	if t.bold == nil {
		t.bold = map[place]bool{}
	}
	t.bold[place{len(t.rows) - 1, column}] = true
}

// Mark puts footnote marks after a cell of the last row. They do not move its digits out of line.
func (t *Table) Mark(column int, marks string) {
	if t.marks == nil {
		t.marks = map[place]string{}
	}
	t.marks[place{len(t.rows) - 1, column}] = marks
}

// Rule draws a line above the next row, in the styles that have lines.
func (t *Table) Rule() { t.rules = append(t.rules, len(t.rows)) }

// markWidth returns the room that the marks of a column take.
func (t *Table) markWidth(column int) (width int) {
	for at, marks := range t.marks {
		if at.column == column {
			width = max(width, utf8.RuneCountInString(marks))
		}
	}
	return width
}

// withMarks returns the header and the rows, with each column's marks padded to one width.
func (t *Table) withMarks() (header []string, rows [][]string) {
	if len(t.marks) == 0 {
		return t.header, t.rows
	}
	for _, row := range slices.Concat([][]string{t.header}, t.rows) {
		rows = append(rows, slices.Clone(row))
	}
	for column := range t.header {
		width := t.markWidth(column)
		for i, row := range rows {
			marks := t.marks[place{i - 1, column}]
			row[column] += marks + strings.Repeat(" ", width-utf8.RuneCountInString(marks))
		}
	}
	return rows[0], rows[1:]
}
