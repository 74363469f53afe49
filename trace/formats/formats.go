// Package formats opens a trace of any supported kind, told by its content.
package formats

import (
	"context"
	"io"
	"os"

	"github.com/allocsim/allocsim/trace"
)

// Options adjusts how a file is read.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Allocator picks one pool of a log by name, in place of the device's.
	Allocator string
}

// Open reads the file at path. The caller must close the trace.
func Open(_ context.Context, path string, _ Options) (*trace.Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return trace.Open(path, file, info.Size())
}
