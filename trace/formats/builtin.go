package formats

import (
	"io"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/plain"
	"github.com/allocsim/allocsim/trace/formats/internal/snapshot"
	"github.com/allocsim/allocsim/trace/internal/xlalog"
)

func init() {
	Register(Format{Name: "pytorch-snapshot", Title: "a PyTorch snapshot", Detect: snapshot.Detect, Read: withoutOptions(snapshot.Read)})
	Register(Format{Name: "csv", Title: "a CSV with columns op, id and size", Detect: plain.Detect, Read: withoutOptions(plain.Read)})
	Register(Format{Name: "xla-log", Title: "an XLA allocator log", Detect: xlalog.Detect, Read: readXLALog, isLog: true})
}

func withoutOptions(read func(io.Reader, *trace.Builder) error) func(io.Reader, *trace.Builder, Options) error {
	return func(r io.Reader, b *trace.Builder, _ Options) error { return read(r, b) }
}

func readXLALog(r io.Reader, b *trace.Builder, options Options) error {
	return xlalog.Read(r, xlalog.Options{Allocator: options.Allocator}, &b.Meta, b.Add)
}
