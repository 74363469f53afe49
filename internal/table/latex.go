package table

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A title longer than this is broken at its spaces, so that it does not widen its column.
const longTitle = 7

// LaTeX lays the table out as a tabular that needs no package. It is set small and tight, as in a paper.
func (t *Table) LaTeX() string {
	var columns string
	titles := make([]string, len(t.header))
	for i, title := range t.header {
		align := "l"
		if t.right[i] {
			align = "r"
		}
		columns, titles[i] = columns+align, latexTitle(title, align)
		if width := t.markWidth(i); width > 0 {
			columns += fmt.Sprintf(`@{\hspace{%dpt}}`, 4+4*width)
		}
	}
	if !strings.HasSuffix(columns, "}") {
		columns += "@{}"
	}
	var text strings.Builder
	text.WriteString("{\\footnotesize\\setlength{\\tabcolsep}{3pt}%\n\\begin{tabular}{@{}" + columns + "}\n")
	text.WriteString("\\hline\\noalign{\\vskip2pt}\n" + strings.Join(titles, " & ") + " \\\\\n" + latexRule)
	for i := range t.rows {
		if slices.Contains(t.rules, i) {
			text.WriteString(latexRule)
		}
		text.WriteString(strings.Join(t.styled(i, latexText, `\textbf{%s}`, latexMarks), " & ") + " \\\\\n")
	}
	return text.String() + "\\hline\n\\end{tabular}}\n"
}

const latexRule = "\\hline\\noalign{\\vskip1pt}\n"

func latexTitle(title, align string) string {
	words := strings.Fields(title)
	if len(words) < 2 || utf8.RuneCountInString(title) <= longTitle {
		return latexText(title)
	}
	half := (len(words) + 1) / 2
	return fmt.Sprintf(`\shortstack[%s]{%s\\%s}`, align, latexText(strings.Join(words[:half], " "))+`\vphantom{g}`, `\smash{`+latexText(strings.Join(words[half:], " "))+`}\vphantom{l}`)
}

var latexSymbols = strings.NewReplacer("†", `\dagger `, "‡", `\ddagger `, "§", `\S `)

func latexMarks(marks string) string { return `\rlap{$^{` + latexSymbols.Replace(marks) + `}$}` }

// A row that begins with [ or * would be read as an argument of the line break before it.
var latexEscapes = strings.NewReplacer(
	`\`, `\textbackslash{}`, `{`, `\{`, `}`, `\}`, `$`, `\$`, `&`, `\&`, `#`, `\#`, `%`, `\%`, `_`, `\_`,
	`^`, `\textasciicircum{}`, `~`, `\textasciitilde{}`, `<`, `\textless{}`, `>`, `\textgreater{}`, `|`, `\textbar{}`,
	`"`, `\texttt{"}`, "`", `\textasciigrave{}`, `[`, `{[}`, `*`, `{*}`, `--`, `-{}-{}`, `±`, `$\pm$`,
)

func latexText(text string) string { return latexEscapes.Replace(Printable(text)) }
