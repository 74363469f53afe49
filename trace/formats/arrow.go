package formats

import (
	"bytes"
	"context"
	"io"

	"github.com/allocsim/allocsim/trace"
)

func isArrow(head []byte) bool { return bytes.HasPrefix(head, []byte("ARROW1")) }

// arrowTrace is no registered format because our own files are read in place, not built anew.
func (in *Input) arrowTrace(ctx context.Context, head []byte) (*trace.Trace, error) {
	file, err := in.unpacked(ctx, head)
	if err != nil {
		return nil, in.named(err)
	}
	t, err := trace.Open(in.name, file, file.size)
	if err == nil {
		if file != in.file {
			t.Hash, _ = in.Hash(ctx) // it was read a moment ago
		}
		return t, nil
	}
	defer func() { _ = file.Close() }() // only read from
	return nil, err
}

// unpacked returns the content as a file, which the caller must close.
func (in *Input) unpacked(ctx context.Context, head []byte) (file *sharedFile, err error) {
	start := make([]byte, min(len(head), 8))
	if _, err := in.file.ReadAt(start, 0); err == nil && bytes.HasPrefix(head, start) {
		in.file.sharers.Add(1)
		return in.file, nil
	}
	err = in.Read(ctx, func(r io.Reader) (err error) {
		file, err = spool(ctx, r)
		return err
	})
	return file, err
}
