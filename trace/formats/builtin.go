package formats

import (
	"io"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/plain"
	"github.com/allocsim/allocsim/trace/formats/internal/snapshot"
)

func init() {
	Register(Format{Name: "pytorch-snapshot", Title: "a PyTorch snapshot", Detect: snapshot.Detect, Read: withoutOptions(snapshot.Read)})
	Register(Format{Name: "csv", Title: "a CSV with columns op, id and size", Detect: plain.Detect, Read: withoutOptions(plain.Read)})
}

func withoutOptions(read func(io.Reader, *trace.Builder) error) func(io.Reader, *trace.Builder, Options) error {
	return func(r io.Reader, b *trace.Builder, _ Options) error { return read(r, b) }
}
