package table

import (
	"encoding/csv"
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
	for _, row := range t.rows {
		text.WriteString("\n| " + joinEscaped(row, MarkdownText, " | ") + " |")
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

// LaTeX lays the table out as a tabular that needs no package.
func (t *Table) LaTeX() string {
	var text strings.Builder
	text.WriteString(`\begin{tabular}{`)
	for _, right := range t.right {
		if right {
			text.WriteByte('r')
		} else {
			text.WriteByte('l')
		}
	}
	text.WriteString("}\n\\hline\n" + joinEscaped(t.header, latexText, " & ") + " \\\\\n\\hline\n")
	for _, row := range t.rows {
		text.WriteString(joinEscaped(row, latexText, " & ") + " \\\\\n")
	}
	return text.String() + "\\hline\n\\end{tabular}\n"
}

// A row that begins with [ or * would be read as an argument of the line break before it.
var latexEscapes = strings.NewReplacer(
	`\`, `\textbackslash{}`, `{`, `\{`, `}`, `\}`, `$`, `\$`, `&`, `\&`, `#`, `\#`, `%`, `\%`, `_`, `\_`,
	`^`, `\textasciicircum{}`, `~`, `\textasciitilde{}`, `<`, `\textless{}`, `>`, `\textgreater{}`, `|`, `\textbar{}`,
	`"`, `\texttt{"}`, "`", `\textasciigrave{}`, `[`, `{[}`, `*`, `{*}`, `--`, `-{}-{}`, `±`, `$\pm$`,
)

func latexText(text string) string { return latexEscapes.Replace(Printable(text)) }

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
