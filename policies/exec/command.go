package exec

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	osexec "os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

var word = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)

// splitCommand reads a file's name, or else a program and its arguments, which may be
// quoted. No shell takes part.
func splitCommand(text string) []string {
	if isFile(text) {
		return []string{text}
	}
	words := word.FindAllString(text, -1)
	for i, w := range words {
		if len(w) > 1 && w[0] == w[len(w)-1] && strings.ContainsAny(w[:1], `"'`) {
			words[i] = w[1 : len(w)-1]
		}
	}
	return words
}

// commandLine returns the words that start the program, with an interpreter if it needs one.
func commandLine(text string) ([]string, error) {
	words := splitCommand(text)
	if len(words) == 0 {
		return nil, errors.New("no program is named")
	}
	isPython := strings.EqualFold(filepath.Ext(words[0]), ".py")
	if !isFile(words[0]) {
		if _, err := osexec.LookPath(words[0]); err != nil {
			return nil, fmt.Errorf("there is no program or file %q", words[0])
		}
		return words, nil
	}
	path, err := filepath.Abs(words[0])
	if words[0] = path; err != nil || !isPython || runsByItself(path) {
		return words, err
	}
	for _, name := range []string{"python3", "python"} {
		if python, err := osexec.LookPath(name); err == nil {
			return append([]string{python}, words...), nil
		}
	}
	return nil, errors.New("it needs Python, and neither python3 nor python is on the PATH")
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// runsByItself reports whether a script is executable and has a #! line that the system can follow.
func runsByItself(path string) bool {
	if _, err := osexec.LookPath(path); err != nil || runtime.GOOS == "windows" {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	first, _ := bufio.NewReader(file).ReadString('\n')
	return strings.HasPrefix(first, "#!") && !strings.HasSuffix(first, "\r\n")
}
