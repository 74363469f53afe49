package table

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
)

// Markdown lays the table out as GitHub's Markdown.
func (t *Table) Markdown() string {
	var text strings.Builder
	text.WriteString("| " + joinEscaped(t.header, MarkdownText, " | ") + " |\n|")
	for _, right := range t.right {
		if right {
			text.WriteString("--:|")
		} else {
			text.WriteString("---|")
		}
	}
	for i := range t.rows {
		text.WriteString("\n| " + strings.Join(t.styled(i, MarkdownText, "**%s**", MarkdownText), " | ") + " |")
	}
	return text.String() + "\n"
}

// An underscore inside a word is no markup, and option names are full of them.
var markdownMarkup = regexp.MustCompile("[\\\\`*\\[\\]<>|~&$#]|\\b_+|_+\\b")

// MarkdownText escapes what Markdown would take for markup.
func MarkdownText(text string) string {
	return markdownMarkup.ReplaceAllStringFunc(Printable(text), func(markup string) string {
		return `\` + strings.Join(strings.Split(markup, ""), `\`)
	})
}

// styled escapes the cells of a row, and applies bold, which is a format, and the marks.
func (t *Table) styled(row int, escape func(string) string, bold string, mark func(string) string) []string {
	cells := make([]string, len(t.header))
	for i, cell := range t.rows[row] {
		if cells[i] = escape(cell); t.bold[place{row, i}] {
			cells[i] = fmt.Sprintf(bold, cells[i])
		}
		if marks := t.marks[place{row, i}]; marks != "" {
			cells[i] += mark(marks)
		}
	}
	return cells
}

// CSV writes the table for programs and spreadsheets. Cells of text columns are guarded.
func (t *Table) CSV() string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	_ = w.Write(t.header) // a strings.Builder does not fail
	for _, row := range t.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = Printable(cell); !t.right[i] {
				cells[i] = Guard(cells[i])
			}
		}
		_ = w.Write(cells)
	}
	w.Flush()
	return text.String()
}

// guarded are the first characters that make a spreadsheet run a cell, and the guard itself.
const guarded = "=+-@\t\r'"

// Guard puts an apostrophe before text that a spreadsheet would take for a formula.
func Guard(text string) string {
	if needsGuard(text) {
		return "'" + text
	}
	return text
}

// Unguard undoes [Guard].
func Unguard(cell string) string {
	if text, found := strings.CutPrefix(cell, "'"); found && needsGuard(text) {
		return text
	}
	return cell
}

func needsGuard(text string) bool { return text != "" && strings.IndexByte(guarded, text[0]) >= 0 }

func joinEscaped(cells []string, escape func(string) string, separator string) string {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	return strings.Join(escaped, separator)
}
