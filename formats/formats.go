// Package formats opens a trace of any supported kind, told by its content
// (docs/formats.md), and writes traces for other tools.
//
// A reader stores what its file says and infers nothing. What the file lacks,
// or where it contradicts itself, goes into the trace's Meta.Notes.
package formats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/arrowipc"
	"github.com/allocsim/allocsim/trace"
)

// Options adjusts how a file is read.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Allocator picks one pool of a log by name, in place of the device's.
	Allocator string
}

// Format is one kind of file that holds a trace.
type Format struct {
	// Name becomes the trace's Meta.Source unless Read sets one.
	Name string
	// Title is what the list of supported kinds calls it, such as "a PyTorch snapshot".
	// A format without one is not listed.
	Title string
	// Detect reports whether the first 64 KiB or more, decompressed and in UTF-8, are of this kind.
	Detect func(head []byte) bool
	// Read adds the file's events to b. Its error names the place; Open adds the file's name.
	Read func(r io.Reader, b *trace.Builder, options Options) error

	// isLog lets Detect see every part of the file, since a program's other output may come first.
	isLog bool
}

var registered []Format

// Register adds a format, to be tried after those registered before. Call it from init.
func Register(format Format) { registered = append(registered, format) }

// ErrNotTrace is wrapped by the error for a file that is of no known kind, or is
// a report of memory use that holds no events.
var ErrNotTrace = errors.New("not a trace")

// Open reads the file at path, or standard input for "-". The caller must close the trace.
func Open(ctx context.Context, path string, options Options) (*trace.Trace, error) {
	in, err := OpenInput(ctx, path, options)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	t, err := in.Trace(ctx)
	if errors.Is(err, ErrNotTrace) {
		return in.reportAsTrace(ctx, err)
	}
	return t, err
}

// Trace reads the input as a trace, which the caller must close and which
// outlives the input. Unlike [Open], it leaves an OOM dump to the caller, as [ErrNotTrace].
func (in *Input) Trace(ctx context.Context) (*trace.Trace, error) {
	traces, err := in.Traces(ctx)
	if err != nil {
		return nil, err
	}
	if len(traces) > 1 {
		closeAll(traces)
		return nil, in.named(fmt.Errorf("the tar holds %d traces, which only 'allocsim explain' takes together: unpack it, and name one", len(traces)))
	}
	return traces[0], nil
}

func (in *Input) single(ctx context.Context, head []byte) (*trace.Trace, error) {
	if arrowipc.Detect(head) {
		return in.arrowTrace(ctx, head)
	}
	format, err := in.detect(ctx, head)
	if err != nil {
		return nil, in.named(err)
	}
	in.format = format
	return in.build(ctx, format.Name, func(b *trace.Builder) error {
		if in.options.Allocator != "" && !format.isLog {
			b.Meta.Note("The choice of an allocator by name was ignored: only logs have several.")
		}
		return in.Read(ctx, func(r io.Reader) error { return format.Read(r, b, in.options) })
	})
}

// build makes a trace of what read adds, and meanwhile takes the file's hash.
func (in *Input) build(ctx context.Context, source string, read func(*trace.Builder) error) (*trace.Trace, error) {
	b := trace.NewBuilder()
	defer b.Discard()
	b.Meta.Source = source
	hash, err := in.hashWhile(ctx, func() error { return read(b) })
	if err != nil {
		return nil, in.named(err)
	}
	t, err := b.Finish()
	if err != nil {
		return nil, in.named(err)
	}
	t.Name, t.Hash = in.name, hash
	return t, nil
}

func (in *Input) named(err error) error { return fmt.Errorf("%s: %w", in.name, err) }

func (in *Input) detect(ctx context.Context, head []byte) (*Format, error) {
	if len(head) == 0 {
		return nil, fmt.Errorf("%w: the file is empty", ErrNotTrace)
	}
	for i := range registered {
		if format := &registered[i]; !format.isLog && format.Detect(head) {
			return format, nil
		}
	}
	if hint := hintFor(head); hint != "" {
		return nil, fmt.Errorf("%w: %s", ErrNotTrace, hint)
	}
	format, err := in.detectLog(ctx)
	if format != nil || err != nil {
		return format, err
	}
	if 3*bytes.Count(head, []byte{0}) > len(head) {
		return nil, fmt.Errorf("%w. If this is text in UTF-32, or in UTF-16 without a byte order mark, save it as UTF-8", unknownKind())
	}
	return nil, unknownKind()
}

// detectLog returns the first registered kind of log of which there is a sign anywhere in the file.
func (in *Input) detectLog(ctx context.Context) (found *Format, err error) {
	const overlap = 1 << 10
	logs := slices.DeleteFunc(slices.Clone(registered), func(f Format) bool { return !f.isLog })
	err = in.Read(ctx, func(r io.Reader) error {
		part := make([]byte, overlap+headSize)
		for len(logs) > 0 {
			n, err := readUpTo(r, part[overlap:])
			if i := slices.IndexFunc(logs, func(f Format) bool { return f.Detect(part[:overlap+n]) }); i >= 0 {
				found, logs = &logs[i], logs[:i]
			}
			if err != nil || n < headSize {
				return err
			}
			copy(part, part[headSize:])
		}
		return nil
	})
	return found, err
}

func unknownKind() error {
	titles := []string{"an Arrow or Feather trace"}
	for _, format := range registered {
		if format.Title != "" {
			titles = append(titles, format.Title)
		}
	}
	return fmt.Errorf("%w of a known kind; allocsim reads %s, and with 'explain' an out-of-memory message or dump, nvidia-smi's table or a TensorRT log",
		ErrNotTrace, strings.Join(titles, ", "))
}

// hintFor says what to do with a file that is often mistaken for a trace.
func hintFor(head []byte) string {
	for _, known := range []struct{ magic, hint string }{
		{"PK\x03\x04", "this is a zip archive, a workbook or a torch.save checkpoint; unpack it, or save the sheet as CSV"},
		{"\xd0\xcf\x11\xe0", "this is an Excel workbook; save the sheet as CSV"},
		{"PAR1", "this is a Parquet file; write it as Feather, with to_feather or write_ipc"},
		{"FEA1", "this is a Feather file of version 1; write it again as version 2"},
		{"version https://git-lfs", "this is a Git LFS pointer; fetch the file with 'git lfs pull'"},
		{"(dp", "this is a pickle of protocol 0; write it again with protocol 2 or later"},
		{"}q", "this is a pickle of protocol 1; write it again with protocol 2 or later"},
	} {
		if strings.HasPrefix(string(head[:min(len(head), len(known.magic))]), known.magic) {
			return known.hint
		}
	}
	return ""
}
