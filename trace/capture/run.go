//go:build linux && cgo

package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Run runs the program to its end and writes its traces. Meanwhile it passes on
// the signals that this process receives. If the error is not nil, the result
// still lists the traces that were written.
func Run(ctx context.Context, options Options) (Result, error) {
	if len(options.Command) == 0 {
		return Result{}, errors.New("no program to capture")
	}
	options.Warn = oneAtATime(options.Warn)
	program := exec.CommandContext(ctx, options.Command[0], options.Command[1:]...)
	if errors.Is(program.Err, exec.ErrDot) {
		program.Err = nil // a shell would run it too
	}
	if program.Err != nil {
		return Result{}, cannotRun(options.Command[0], program.Err)
	}
	buffers, err := makeBufferFolder(options.Output)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = os.Remove(buffers) }() // which leaves it if it holds something to recover
	injected, err := prepareInjection(ctx, options.Warn)
	if err != nil {
		return Result{}, err
	}
	defer injected.close()
	program.Env = injected.environment(buffers, options.NoStacks)
	program.Stdin, program.Stdout, program.Stderr = options.Stdin, options.Stdout, options.Stderr

	// Signals are caught until the traces are written, so that a second Ctrl-C loses nothing.
	signals := catchSignals()
	defer signals.close()
	if err := program.Start(); err != nil {
		return Result{}, cannotRun(options.Command[0], err)
	}
	status, err := supervise(program, signals, buffers)
	if err != nil {
		return Result{}, err
	}
	result := Result{ExitStatus: status.ExitStatus()}
	if status.Signaled() {
		result.ExitStatus = 128 + int(status.Signal())
		result.Interrupted = status.Signal() == unix.SIGINT && inForeground()
	}
	result.Traces, err = collect(context.WithoutCancel(ctx), buffers, program.Process.Pid, status, options)
	return result, err
}

func cannotRun(program string, err error) error {
	if errors.Is(err, unix.ENOEXEC) {
		return fmt.Errorf("cannot run %s, which is no program for this machine: a script needs a #! line, or its interpreter before it", program)
	}
	return fmt.Errorf("cannot run %s: %w", program, cmp.Or(errors.Unwrap(err), err))
}

func oneAtATime(warn func(string)) func(string) {
	var lock sync.Mutex
	return func(message string) {
		lock.Lock()
		defer lock.Unlock()
		if warn != nil {
			warn(message)
		}
	}
}

// makeBufferFolder makes it beside the output, where it outlasts a batch job's temporary files.
func makeBufferFolder(output string) (string, error) {
	absolute, err := filepath.Abs(output)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(absolute); err == nil && !info.Mode().IsRegular() || strings.HasSuffix(output, "/") {
		return "", fmt.Errorf("cannot write a trace to %s, which is not an ordinary file", output)
	}
	folder, err := os.MkdirTemp(filepath.Dir(absolute), filepath.Base(absolute)+".recording-")
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("cannot write %s: %w", output, pathErr.Err)
	}
	return folder, err
}

// supervise waits for the program, passing on signals and sampling NVML.
func supervise(program *exec.Cmd, signals *relay, buffers string) (syscall.WaitStatus, error) {
	ended := make(chan struct{})
	var helpers sync.WaitGroup
	helpers.Go(func() { sampleUntil(ended, buffers) })
	helpers.Go(func() { visitUntil(ended, buffers, warmInterval, (*liveBuffer).warm) })
	helpers.Go(func() { signals.runUntil(ended, program.Process) })
	err := program.Wait()
	close(ended)
	helpers.Wait()
	if program.ProcessState == nil {
		return 0, err
	}
	return program.ProcessState.Sys().(syscall.WaitStatus), nil
}
