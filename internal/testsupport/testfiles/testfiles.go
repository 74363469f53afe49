// Package testfiles finds the files that tests read.
package testfiles

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the absolute path of a file of the repository, such as "traces/x.arrow".
func Path(tb testing.TB, name string) string {
	tb.Helper()
	if root == "" {
		tb.Fatal("the tests must run inside the repository")
	}
	return filepath.Join(root, filepath.FromSlash(name))
}

// Shared returns the path of a file in the optional folder of recordings and
// public files beside the repository, and skips the test if it is absent.
func Shared(tb testing.TB, name string) string {
	tb.Helper()
	path := Path(tb, "../shared/"+name)
	if _, err := os.Stat(path); err != nil {
		tb.Skipf("../shared/%s is absent", name)
	}
	return path
}

// Write puts content in a temporary file of the given name and returns its path.
func Write(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// root is found before any test can change directory.
var root = findRoot()

func findRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}
