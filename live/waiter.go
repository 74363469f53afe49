//go:build linux && cgo

package live

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// longestSpin is long enough that waking up, which takes tens of microseconds, costs a program about 1% at most.
	longestSpin = 5 * time.Millisecond
	// yieldEvery gives a process that waits for this core its turn, and so shows that there is one.
	yieldEvery = 50 * time.Microsecond
	// A pause between two polls that is longer than lostTurn means that another thread had the core.
	lostTurn = 30 * time.Microsecond
	// The cores are crowded if spinning loses the core for a quarter of a window.
	crowdingWindow = 8 * time.Millisecond
	// Spinning is then left off for a time that doubles while the crowding lasts.
	shortestRest, longestRest = 10 * time.Millisecond, 2 * time.Second
)

// waiter waits for the program's next request. Spinning answers in well under a microsecond, but
// only on a core of its own: a spinner that shares one is away for milliseconds at a time, whereas
// the kernel runs a sleeper as soon as it is woken. So both sides sleep while the cores are crowded.
type waiter struct {
	number, asleep, programAsleep, crowded *atomic.Uint32
	hungUp                                 *atomic.Bool

	epoch time.Time
	// spun and lost are the time spent spinning in the current window, and the part of it without the core.
	spun, lost      time.Duration
	rest, restUntil time.Duration
}

func newWaiter(c *channel) waiter {
	w := waiter{
		number: word(&c.shared.request.number), asleep: word(&c.shared.policy_asleep), programAsleep: word(&c.shared.program_asleep),
		crowded: word(&c.shared.crowded), hungUp: &c.hungUp, epoch: time.Now(),
	}
	if runtime.NumCPU() == 1 {
		w.restUntil = 1<<63 - 1
		w.crowded.Store(1)
	}
	return w
}

func (w *waiter) now() time.Duration { return time.Since(w.epoch) }

// waitPast waits until the request's number is not last, and returns false if the program is gone first.
func (w *waiter) waitPast(last uint32) bool {
	if w.crowded.Load() != 0 && w.now() >= w.restUntil {
		w.crowded.Store(0)
	}
	if w.crowded.Load() == 0 && w.spin(last) {
		return true
	}
	defer w.asleep.Store(0)
	for {
		w.asleep.Store(1)
		switch {
		case w.number.Load() != last:
			return true
		case w.hungUp.Load():
			return false
		}
		futex(w.asleep, futexWait, 1)
	}
}

func (w *waiter) spin(last uint32) bool {
	start := w.now()
	for before, yielded := start, start; before-start < longestSpin && w.crowded.Load() == 0; {
		arrived := poll(w.number, last)
		// Reading the clock would delay the answer. If we had lost the core, the program would be asleep by now.
		if arrived && w.programAsleep.Load() == 0 {
			return true
		}
		if !arrived && before-yielded > yieldEvery {
			unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
			yielded = before
		}
		now := w.now()
		if w.account(now-before, now); arrived {
			return true
		}
		before = now
	}
	return false
}

// poll watches a word for about a microsecond, and reports whether it has changed.
func poll(word *atomic.Uint32, last uint32) bool {
	for range 2048 {
		if word.Load() != last {
			return true
		}
	}
	return false
}

func (w *waiter) account(elapsed, now time.Duration) {
	if w.spun += elapsed; elapsed > lostTurn {
		w.lost += elapsed
	}
	switch {
	case w.lost > crowdingWindow/4:
		w.rest = min(max(2*w.rest, shortestRest), longestRest)
		w.restUntil = now + w.rest
		w.crowded.Store(1)
	case w.spun > crowdingWindow:
		w.rest /= 2
	default:
		return
	}
	w.spun, w.lost = 0, 0
}

// wake wakes the side that sleeps on the flag, if it does.
func wake(asleep *atomic.Uint32) {
	if asleep.Load() != 0 {
		asleep.Store(0)
		futex(asleep, futexWake, 1)
	}
}

const futexWait, futexWake = 0, 1

// futex may return early, so callers check again what they wait for.
func futex(address *atomic.Uint32, operation, value uintptr) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(address)), operation, value, 0, 0, 0)
}
