//go:build linux && cgo

package launch

/*
#include <signal.h>
#include <stdbool.h>

static bool ignored[NSIG];

// Runs before Go's runtime, which puts its own handlers on most signals.
__attribute__((constructor)) static void note_ignored(void) {
	for (int s = 1; s < NSIG; s++) {
		struct sigaction action;
		ignored[s] = sigaction(s, 0, &action) == 0 && action.sa_handler == SIG_IGN;
	}
}

static bool ignored_at_start(int s) { return ignored[s]; }
*/
import "C"

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var relayed = []syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT}

// relay gives the program each signal once, whether it was sent to us or to our whole process group.
type relay struct {
	signals chan os.Signal
	group   *witness
	// witnessed holds signals that killed a witness and have yet to reach us, since two can change places.
	witnessed map[os.Signal]time.Time
}

// catchSignals ignores those that we were started to ignore, as under nohup, so that the program inherits that.
func catchSignals() *relay {
	r := &relay{signals: make(chan os.Signal, 16), witnessed: map[os.Signal]time.Time{}}
	for _, s := range slices.Concat(relayed, []syscall.Signal{unix.SIGPIPE, unix.SIGXFSZ}) {
		if C.ignored_at_start(C.int(s)) {
			signal.Ignore(s)
		} else if slices.Contains(relayed, s) && !signal.Ignored(s) {
			signal.Notify(r.signals, s)
		}
	}
	r.group = startWitness()
	return r
}

func (r *relay) close() {
	signal.Stop(r.signals)
	r.group.close()
}

func (r *relay) runUntil(ended <-chan struct{}, program *os.Process) {
	for {
		select {
		case s := <-r.signals:
			r.pass(s, program)
		case <-ended:
			return
		}
	}
}

func (r *relay) pass(s os.Signal, program *os.Process) {
	toGroup := r.wentToGroup(s)
	if group, err := unix.Getpgid(program.Pid); err == nil && (!toGroup || group != unix.Getpgrp()) {
		_ = program.Signal(s) // it may just have ended
	}
}

func (r *relay) wentToGroup(s os.Signal) bool {
	if r.group == nil {
		return (s == unix.SIGINT || s == unix.SIGQUIT) && inForeground()
	}
	if when, ok := r.witnessed[s]; ok && time.Since(when) < time.Second {
		delete(r.witnessed, s)
		return true
	}
	cause, dead := r.group.death()
	if !dead {
		return false
	}
	if r.group = startWitness(); cause != s {
		r.witnessed[cause] = time.Now()
	}
	return cause == s
}

// inForeground reports whether the signals of a terminal's keys come to our process group.
func inForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(terminal) }()
	foreground, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}
