package table

import (
	"maps"
	"slices"
	"strings"
)

// Line is one row, with its cells under the titles of their columns.
type Line map[string]string

// With returns a line that has the cells of both.
func (l Line) With(more Line) Line {
	both := maps.Clone(l)
	maps.Copy(both, more)
	return both
}

// Of makes a table of lines. It trims the titles, so that a space can tell two columns of one name apart.
func Of(titles []string, lines []Line) *Table {
	header := make([]string, len(titles))
	for i, title := range titles {
		header[i] = strings.TrimSpace(title)
	}
	t := New(header...)
	for _, line := range lines {
		row := make([]string, len(titles))
		for i, title := range titles {
			row[i] = line[title]
		}
		t.Row(row...)
	}
	return t
}

// Filled returns the titles under which some line has a cell.
func Filled(titles []string, lines []Line) []string {
	return slices.DeleteFunc(slices.Clone(titles), func(title string) bool {
		return !slices.ContainsFunc(lines, func(line Line) bool { return line[title] != "" })
	})
}
