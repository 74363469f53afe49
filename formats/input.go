package formats

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/allocsim/allocsim/formats/internal/logtext"
	"github.com/allocsim/allocsim/formats/internal/pickle"
	"github.com/allocsim/allocsim/internal/headroom"
	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/internal/shell"
)

const headSize = 256 << 10

// Input is a file that can be read more than once, even if it came through a
// pipe, for a caller that takes reports as well as traces.
type Input struct {
	name    string
	file    *sharedFile
	options Options
	// format is the one that was detected, once a trace has been asked for.
	format *Format
}

// OpenInput opens the file at path, standard input for "-", or a trace that the program carries for "example:NAME".
func OpenInput(ctx context.Context, path string, options Options) (*Input, error) {
	in := &Input{name: path, options: options}
	var err error
	switch {
	case isExample(path):
		in.file, err = openExample(ctx, path)
	case path != "-":
		if in.name, err = withDevice(path); err == nil {
			in.file, err = openFile(ctx, in.name)
		}
	case options.Stdin == nil:
		err = errors.New("there is no standard input to read")
	default:
		in.name = shell.Stdin
		in.file, err = spool(ctx, options.Stdin)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok && inner.Path == path {
		err = inner.Err
	}
	if err != nil {
		return nil, in.named(err)
	}
	return in, nil
}

// withDevice returns the file that RMM writes when it is told to log to a path: for log.csv, log.dev0.csv.
func withDevice(path string) (string, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	extension := filepath.Ext(path)
	logs, _ := filepath.Glob(strings.TrimSuffix(path, extension) + ".dev[0-9]" + extension) // a name that is no pattern has none
	switch len(logs) {
	case 0:
		return path, nil
	case 1:
		return logs[0], nil
	}
	return path, fmt.Errorf("RMM wrote a file for each device in its place: name one of %s", strings.Join(logs, ", "))
}

// Name is what messages call the input.
func (in *Input) Name() string { return in.name }

// MayBeLog is false once the file has shown itself to be of another kind, which need not be read again for a report.
func (in *Input) MayBeLog() bool { return in.format == nil || in.format.isLog }

// Close releases the file.
func (in *Input) Close() { _ = in.file.Close() } // only read from

// Read passes the content to read from its start, decompressed and, if it is text, as UTF-8.
func (in *Input) Read(ctx context.Context, read func(io.Reader) error) error {
	task := progress.Start(ctx, "reading", in.file.size)
	defer task.Finish()
	content, err := decompress(&watchedReader{ctx: ctx, source: in.file.reader(), task: task})
	if err != nil {
		return err
	}
	defer content.close()
	content.lookAhead = func() error { return in.unpackAll(ctx) }
	const readSize = 256 << 10 // Decode alone would ask the file for 4 KiB at a time
	guarded := &guardedReader{source: content}
	if err := read(logtext.Decode(bufio.NewReaderSize(guarded, readSize))); err != nil || guarded.err != nil {
		return cmp.Or(guarded.err, content.blame(err))
	}
	// The collector would wait until the heap is twice the size of what the reader held, all of which is now garbage.
	if guarded.count > largeInput {
		runtime.GC()
	}
	return content.finish()
}

const largeInput = 16 << 20

// These are the shares of the memory that a reader may fill. A list or a map that grows is there twice
// for a while, and is then sorted or converted. A pickle's document grows by small pages.
const usualShare, pickleShare = 0.25, 0.8

// guardedReader stops a reader before memory runs out.
type guardedReader struct {
	source io.Reader
	may    headroom.Allowance
	count  int64
	err    error
}

func (g *guardedReader) Read(p []byte) (int, error) {
	if g.err == nil {
		if err := g.may.Check(); err != nil {
			g.err = fmt.Errorf("byte %d: %w", g.count, err)
		}
	}
	if g.err != nil {
		return 0, g.err
	}
	n, err := g.source.Read(p)
	if g.count == 0 && pickle.Detect(p[:n]) {
		g.may = headroom.Allow(pickleShare)
	} else if g.count == 0 {
		g.may = headroom.Allow(usualShare)
	}
	g.count += int64(n)
	return n, err
}

func (in *Input) unpackAll(ctx context.Context) error {
	content, err := decompress(&watchedReader{ctx: ctx, source: in.file.reader()})
	if err != nil {
		return err
	}
	defer content.close()
	return content.finish()
}

// Hash returns the SHA-256, in hexadecimal, of the file as it was given.
func (in *Input) Hash(ctx context.Context) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, &watchedReader{ctx: ctx, source: in.file.reader()})
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (in *Input) hashWhile(ctx context.Context, work func() error) (hash string, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(work)
	group.Go(func() (err error) {
		hash, err = in.Hash(ctx)
		return err
	})
	err = group.Wait()
	return hash, err
}

func (in *Input) head(ctx context.Context) ([]byte, error) {
	content, err := decompress(&watchedReader{ctx: ctx, source: in.file.reader()})
	if err != nil {
		return nil, err
	}
	defer content.close()
	head := make([]byte, headSize)
	n, err := readUpTo(logtext.Decode(content), head)
	return head[:n], err
}

// readUpTo fills p, or as much of it as there is.
func readUpTo(r io.Reader, p []byte) (int, error) {
	n, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n, err
}

// watchedReader shows progress, and stops when the context is cancelled.
type watchedReader struct {
	ctx    context.Context
	source io.Reader
	task   *progress.Task
	count  int64
}

func (w *watchedReader) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.source.Read(p)
	w.count += int64(n)
	w.task.Add(int64(n))
	return n, err
}

// sharedFile is closed by the last of the input and the traces that read from it.
type sharedFile struct {
	*os.File
	size      int64
	temporary bool
	sharers   atomic.Int32
}

func (f *sharedFile) reader() io.Reader { return io.NewSectionReader(f, 0, f.size) }

func (f *sharedFile) Close() error {
	if f.sharers.Add(-1) >= 0 {
		return nil
	}
	err := f.File.Close()
	if f.temporary {
		_ = os.Remove(f.Name()) // gone already, except on Windows
	}
	return err
}

func openFile(ctx context.Context, path string) (*sharedFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return &sharedFile{File: file, size: info.Size()}, nil
	}
	defer func() { _ = file.Close() }() // only read from
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("this is a folder: name a file in it")
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0:
		return nil, errors.New("this is a device, not a file")
	}
	return spool(ctx, file)
}

// spool copies a stream to a temporary file that leaves nothing behind.
func spool(ctx context.Context, r io.Reader) (*sharedFile, error) {
	file, err := os.CreateTemp("", "allocsim-input-")
	if err != nil {
		return nil, fmt.Errorf("cannot keep a copy (TMPDIR can name another folder): %w", err)
	}
	spooled := &sharedFile{File: file, temporary: os.Remove(file.Name()) != nil}
	if spooled.size, err = io.Copy(file, &watchedReader{ctx: ctx, source: r}); err != nil {
		return nil, errors.Join(err, spooled.Close())
	}
	return spooled, nil
}
