package formats

import (
	"io"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

// BenchmarkImport reads 925,000 events with stacks from a pickle and writes them as Arrow.
func BenchmarkImport(b *testing.B) {
	packed, err := OpenInput(b.Context(), testfiles.Shared(b, "recordings/pytorch/llama-large-stacks.pickle.xz"), Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer packed.Close()
	var snapshot strings.Builder
	if err := packed.Read(b.Context(), func(r io.Reader) error { _, err := io.Copy(&snapshot, r); return err }); err != nil {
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
