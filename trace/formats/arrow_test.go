package formats

import (
	"bytes"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/feather"
)

func arrowSamples(tb testing.TB) []string {
	tb.Helper()
	paths, err := filepath.Glob("testdata/p*.arrow")
	if err != nil || len(paths) != 6 {
		tb.Fatalf("samples %v, error %v", paths, err)
	}
	return paths
}

func TestArrowFromOtherLibraries(t *testing.T) {
	for _, path := range arrowSamples(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			tr := open(t, contentOf(t, path))
			wantStory(t, tr, "alloc 100, alloc 3073, free 100, empty_cache, alloc 5000, free 3073")
			e := eventsOf(t, tr)[1]
			if e.Stream != 7 || e.ID != 2 && e.Label != "a name too long to fit inside a view" {
				t.Errorf("second event: %+v", e)
			}
			if copied := strings.Contains(path, "copy"); copied != (tr.Meta.Allocator == "bfc") {
				t.Errorf("meta: %+v", tr.Meta)
			}
		})
	}
}

func TestArrowRefusals(t *testing.T) {
	wantRefusal(t, contentOf(t, "testdata/lost-digits.feather"), "row 0", "addr", "lost digits")
	stream := contentOf(t, "testdata/polars-stream.arrow")
	wantRefusal(t, stream[:len(stream)-8], "cut short")
}

// Without checksums a changed value cannot be told, but nothing may crash or take much memory.
func TestDamagedArrowFromOtherLibraries(t *testing.T) {
	read := func(data []byte) error {
		b := trace.NewBuilder()
		defer b.Discard()
		return feather.Read(t.Context(), bytes.NewReader(data), int64(len(data)), b)
	}
	for _, path := range []string{"testdata/polars-categorical.arrow", "testdata/polars-views.arrow", "testdata/pyarrow-copy.arrow", "testdata/polars-stream.arrow"} {
		data := []byte(contentOf(t, path))
		for i := range data {
			if read(data[:i]) == nil {
				t.Errorf("%s reads without error when cut to %d bytes", path, i)
			}
			changed := slices.Clone(data)
			changed[i] ^= 0x7f
			_ = read(changed)
		}
	}
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.HeapSys > 256<<20 {
		t.Errorf("the heap grew to %d bytes", memory.HeapSys)
	}
}

func TestOwnArrowOutlivesItsInput(t *testing.T) {
	var file strings.Builder
	if err := trace.Write(t.Context(), &file, open(t, cleanCSV)); err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{file.String(), compressed(t, "gzip", file.String())} {
		tr := open(t, content)
		if wantStory(t, tr, "alloc 1024, alloc 4194304, free 1024, empty_cache"); tr.Hash != hashOf(content) || tr.Meta.Source != "csv" {
			t.Errorf("hash %s, source %s", tr.Hash, tr.Meta.Source)
		}
	}
}
