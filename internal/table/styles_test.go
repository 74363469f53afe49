package table

import "testing"

func awkward() *Table {
	t := New("name", ">change")
	t.Row("=cmd|'x'", "-3")
	t.Row(`[a]_ <module> "b_c" 5% {\}`, "1 ± 2%")
	t.Row("two\nlines, --*", "")
	return t
}

func TestEveryStyleKeepsNamesAsText(t *testing.T) {
	for style, c := range map[string]struct{ got, want string }{
		"Markdown": {awkward().Markdown(), `| name | change |
|---|--:|
| =cmd\|'x' | -3 |
| \[a\]\_ \<module\> "b_c" 5% {\\} | 1 ± 2% |
| two\\nlines, --\* |  |
`},
		"CSV": {awkward().CSV(), `name,change
'=cmd|'x',-3
"[a]_ <module> ""b_c"" 5% {\}",1 ± 2%
"two\nlines, --*",
`},
		"LaTeX": {awkward().LaTeX(), `{\footnotesize\setlength{\tabcolsep}{3pt}%
\begin{tabular}{@{}lr@{}}
\hline\noalign{\vskip2pt}
name & change \\
\hline\noalign{\vskip1pt}
=cmd\textbar{}'x' & -3 \\
{[}a]\_ \textless{}module\textgreater{} \texttt{"}b\_c\texttt{"} 5\% \{\textbackslash{}\} & 1 $\pm$ 2\% \\
two\textbackslash{}nlines, -{}-{}{*} &  \\
\hline
\end{tabular}}
`},
	} {
		if c.got != c.want {
			t.Errorf("%s:\n%s\nwant:\n%s", style, c.got, c.want)
		}
	}
}

func TestMarksKeepDigitsInLine(t *testing.T) {
	marked := New(">n")
	marked.Row("10")
	marked.Mark(0, "*†")
	marked.Row("2")
	marked.Bold(0)
	if got := marked.String(); got != " n\n10*†\n 2\n" {
		t.Errorf("%q", got)
	}
	if got := marked.Markdown(); got != "| n |\n|--:|\n| 10\\*† |\n| **2** |\n" {
		t.Errorf("%q", got)
	}
}

func TestUnguardUndoesGuard(t *testing.T) {
	for _, text := range []string{"", "plain", "=1+1", "'", "'quoted'", "''=", "-", "@x"} {
		if got := Unguard(Guard(text)); got != text {
			t.Errorf("%q came back as %q", text, got)
		}
	}
}
