package formats

import (
	"io"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

// BenchmarkImport reads a pickle of 140,000 events with stacks and writes them as Arrow.
func BenchmarkImport(b *testing.B) {
	stored, err := Open(b.Context(), testfiles.Path(b, "traces/llm-generation.arrow"), Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = stored.Close() }()
	var snapshot strings.Builder
	if _, err := WriteSnapshot(b.Context(), &snapshot, stored, stored.Tracks()); err != nil {
		b.Fatal(err)
	}
	path := testfiles.Write(b, "snapshot.pickle", snapshot.String())
	b.SetBytes(int64(snapshot.Len()))
	for b.Loop() {
		t, err := Open(b.Context(), path, Options{})
		if err != nil {
			b.Fatal(err)
		}
		if err := trace.Write(b.Context(), io.Discard, t); err != nil {
			b.Fatal(err)
		}
		_ = t.Close()
	}
}
