package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFailureKeepsTheOldFileAndLeavesNoOther(t *testing.T) {
	dir := t.TempDir()
	path, failure := filepath.Join(dir, "out"), errors.New("half way")
	write := func(text string, result func() error) error {
		return Write(path, func(w io.Writer) error {
			_, _ = io.WriteString(w, text)
			return result()
		})
	}
	if err := write("old", func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	if err := write("new", func() error { return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v, want the failure", err)
	}
	if err := write("new", func() error { Abandon(); return nil }); err == nil {
		t.Error("an abandoned file was renamed into place")
	}
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); string(content) != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %d", content, len(entries))
	}
}

func TestErrorsNameTheUsersPath(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "missing", "out"), t.TempDir()}
	if _, err := os.Stat("/dev/full"); err == nil {
		paths = append(paths, "/dev/full")
	}
	for _, path := range paths {
		err := Write(path, func(w io.Writer) error { _, err := w.Write(make([]byte, 1<<20)); return err })
		if err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") || strings.Contains(err.Error(), ".tmp") {
			t.Errorf("got %v for %s", err, path)
		}
	}
}
