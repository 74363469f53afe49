// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// unfinished holds the names of the temporary files being written.
var unfinished sync.Map

// Write fills a temporary file beside path and renames it once fill has
// succeeded. A device or a pipe, such as /dev/null, is written in place.
func Write(path string, fill func(io.Writer) error) error {
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return writeInPlace(path, fill)
	}
	temporary := filepath.Join(filepath.Dir(target), ".allocsim-"+rand.Text()[:10]+".tmp")
	unfinished.Store(temporary, nil)
	defer unfinished.Delete(temporary)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return cannotWrite(path, err)
	}
	if exists {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err = fillAndClose(file, path, fill); err == nil {
		err = cannotWrite(path, os.Rename(temporary, target))
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// Abandon removes the files still being written, for a process about to exit.
func Abandon() {
	for name := range unfinished.Range {
		_ = os.Remove(name.(string))
	}
}

func writeInPlace(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return cannotWrite(path, err)
	}
	return fillAndClose(file, path, fill)
}

func fillAndClose(file *os.File, path string, fill func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(file, 1<<16)
	fillErr := fill(buffer)
	// The buffer remembers a failed write, which is then the cause of fillErr.
	writeErr, closeErr := buffer.Flush(), file.Close()
	switch {
	case writeErr != nil:
		return cannotWrite(path, writeErr)
	case fillErr != nil:
		return fillErr
	}
	return cannotWrite(path, closeErr)
}

// cannotWrite names the user's path in place of the temporary one.
func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
