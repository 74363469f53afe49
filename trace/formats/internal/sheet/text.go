package sheet

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// guarded are the first characters that make a spreadsheet run a cell, and the guard itself.
const guarded = "=+-@\t\r'"

// Guard puts an apostrophe before text that a spreadsheet would take for a formula.
func Guard(text string) string {
	if text != "" && strings.IndexByte(guarded, text[0]) >= 0 {
		return "'" + text
	}
	return text
}

// Text undoes [Guard], and reads a cell that is not UTF-8 as Excel saves it on Windows.
func Text(cell string) string {
	if len(cell) > 1 && cell[0] == '\'' && strings.IndexByte(guarded, cell[1]) >= 0 {
		cell = cell[1:]
	}
	if !utf8.ValidString(cell) {
		cell, _ = charmap.Windows1252.NewDecoder().String(cell) // every byte has a meaning
	}
	return cell
}
