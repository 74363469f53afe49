//go:build linux && cgo

package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Program is a command to be run in the foreground, as a shell would run it.
type Program struct {
	*exec.Cmd
	signals *relay
}

// Ending is how a program ended.
type Ending struct {
	Status syscall.WaitStatus
	// ExitStatus is the program's, or 128 plus the signal that ended it.
	ExitStatus int
	// Interrupted is whether it died of SIGINT in the foreground of a terminal, as after Ctrl-C.
	Interrupted bool
}

// Find looks the command's first word up on PATH.
func Find(ctx context.Context, command []string) (*Program, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // a shell would run it too
	}
	if cmd.Err != nil {
		return nil, cannotRun(command[0], cmd.Err)
	}
	return &Program{Cmd: cmd}, nil
}

// Start starts the program. From now until Close, signals do not end this
// process, so that a second Ctrl-C does not lose what remains to be written.
func (p *Program) Start() error {
	p.signals = catchSignals()
	if err := p.Cmd.Start(); err != nil {
		return cannotRun(p.Args[0], err)
	}
	return nil
}

// Wait waits for the program and passes signals on to it. Each companion runs
// meanwhile in a goroutine, and must return once its channel is closed.
func (p *Program) Wait(companions ...func(ended <-chan struct{})) (Ending, error) {
	ended := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { p.signals.runUntil(ended, p.Process) })
	for _, companion := range companions {
		running.Go(func() { companion(ended) })
	}
	err := p.Cmd.Wait()
	close(ended)
	running.Wait()
	if p.ProcessState == nil {
		return Ending{}, err
	}
	status := p.ProcessState.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return Ending{Status: status, ExitStatus: status.ExitStatus()}, nil
	}
	return Ending{Status: status, ExitStatus: 128 + int(status.Signal()), Interrupted: status.Signal() == unix.SIGINT && inForeground()}, nil
}

// Close gives signals their usual effect on this process again.
func (p *Program) Close() {
	if p.signals != nil {
		p.signals.close()
	}
}

func cannotRun(program string, err error) error {
	if errors.Is(err, unix.ENOEXEC) {
		return fmt.Errorf("cannot run %s, which is no program for this machine: a script needs a #! line, or its interpreter before it", program)
	}
	return fmt.Errorf("cannot run %s: %w", program, cmp.Or(errors.Unwrap(err), err))
}

// OneAtATime wraps warn, which may be nil, so that several goroutines can call it.
func OneAtATime(warn func(string)) func(string) {
	var lock sync.Mutex
	return func(message string) {
		lock.Lock()
		defer lock.Unlock()
		if warn != nil {
			warn(message)
		}
	}
}
