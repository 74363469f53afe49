package table

import "strings"

// Fold breaks a paragraph into lines of a page's width, and indents all but the first.
func Fold(text, indent string) string {
	const pageWidth = 100
	var folded strings.Builder
	column := len(indent)
	for i, word := range strings.Fields(Printable(text)) {
		if i > 0 && column+1+len(word) > pageWidth {
			folded.WriteString("\n" + indent)
			column = len(indent)
		} else if i > 0 {
			folded.WriteByte(' ')
			column++
		}
		folded.WriteString(word)
		column += len(word)
	}
	return folded.String()
}
