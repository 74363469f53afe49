// Package shell writes command lines for a user to paste.
package shell

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/internal/table"
)

// Home stands for the home folder at the end of a recorded argument. A bare ~ there is one that the program really got.
const Home = "~/."

// zsh expands a word that starts with =.
var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Word quotes a word so that bash and zsh read it back. The result is one line of printable text.
func Word(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if table.Printable(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(word) {
		switch {
		case b == '\n':
			escaped.WriteString(`\n`)
		case b == '\'' || b == '\\':
			escaped.WriteString(`\` + string(rune(b)))
		case b < ' ' || b > '~' || b == '!': // bash can take ! for its history here
			fmt.Fprintf(&escaped, `\%03o`, b)
		default:
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}

// Path is [Word] for a file's name, which must not read as a flag.
func Path(name string) string {
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	return Word(name)
}

// Stdin is the name of a trace that was read from standard input.
const Stdin = "standard input"

var descriptor = regexp.MustCompile(`^/(dev/stdin$|dev/fd/|proc/self/fd/)`)

// Input is [Path] for a file that was read. It gives the placeholder for one that the next command could not open again.
func Input(name, placeholder string) string {
	if name == Stdin || descriptor.MatchString(name) {
		return placeholder
	}
	return Path(name)
}

// Line quotes each word and joins them. For [Home] it puts the home folder of whoever pastes the line.
func Line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch before, home := strings.CutSuffix(word, Home); {
		case !home:
			quoted[i] = Word(word)
		case before == "":
			quoted[i] = `"$HOME"`
		default:
			quoted[i] = Word(before) + `"$HOME"`
		}
	}
	return strings.Join(quoted, " ")
}
