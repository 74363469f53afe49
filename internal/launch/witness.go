//go:build linux && cgo

package launch

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// witness is a cat in our process group. A signal does not say to whom else it
// was sent, but one that went to the whole group has killed the witness.
type witness struct {
	cat      *exec.Cmd
	question io.Writer
	echo     *os.File
}

// startWitness returns nil where there is no cat.
func startWitness() *witness {
	echo, output, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer func() { _ = output.Close() }()
	w := &witness{cat: exec.Command("cat"), echo: echo}
	w.cat.Env, w.cat.Stdout = []string{}, output
	if w.question, err = w.cat.StdinPipe(); err != nil || w.cat.Start() != nil {
		_ = echo.Close()
		return nil
	}
	_ = unix.Prlimit(w.cat.Process.Pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	return w
}

// death reports whether the witness is dead, and of which signal if any. A
// process with a fatal signal pending cannot answer, however busy the machine is.
func (w *witness) death() (cause os.Signal, dead bool) {
	time.Sleep(5 * time.Millisecond) // a job scheduler signals processes one by one
	_, _ = w.question.Write([]byte{0})
	_ = w.echo.SetReadDeadline(time.Now().Add(time.Second)) // it may have been stopped
	if _, err := w.echo.Read(make([]byte, 1)); err == nil {
		return nil, false
	}
	w.close() // a process that is dying already keeps its cause
	if w.cat.ProcessState == nil {
		return nil, true
	}
	return w.cat.ProcessState.Sys().(syscall.WaitStatus).Signal(), true
}

func (w *witness) close() {
	if w != nil {
		_ = w.cat.Process.Kill()
		_ = w.cat.Wait()
		_ = w.echo.Close()
	}
}
