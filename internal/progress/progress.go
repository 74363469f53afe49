// Package progress draws a bar for work that takes over a second.
package progress

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	patience = time.Second
	interval = 100 * time.Millisecond
	barWidth = 30
)

type displayKey struct{}

type display struct {
	terminal io.Writer
	busy     atomic.Bool
}

// To returns a context whose tasks draw on the terminal. Without it they draw nothing.
func To(ctx context.Context, terminal io.Writer) context.Context {
	return context.WithValue(ctx, displayKey{}, &display{terminal: terminal})
}

// Task is a piece of work. A nil Task is valid and draws nothing.
type Task struct {
	display *display
	title   string
	total   int64
	done    atomic.Int64
	status  atomic.Pointer[string]
	stop    chan struct{}
	drawing sync.WaitGroup
}

// Start begins a task of total units, or of unknown length if total is 0.
// While one task runs, those started within it draw nothing.
func Start(ctx context.Context, title string, total int64) *Task {
	d, _ := ctx.Value(displayKey{}).(*display)
	if d == nil || !d.busy.CompareAndSwap(false, true) {
		return nil
	}
	t := &Task{display: d, title: title, total: total, stop: make(chan struct{})}
	t.drawing.Go(t.draw)
	return t
}

// Add counts finished units. Any goroutine may call it.
func (t *Task) Add(units int64) {
	if t != nil {
		t.done.Add(units)
	}
}

// Describe shows a few words after the bar, such as the result so far.
func (t *Task) Describe(status string) {
	if t != nil {
		t.status.Store(&status)
	}
}

// Finish wipes the bar.
func (t *Task) Finish() {
	if t != nil {
		close(t.stop)
		t.drawing.Wait()
		t.display.busy.Store(false)
	}
}

func (t *Task) draw() {
	began, width := time.Now(), 0
	for wait := patience; ; wait = interval {
		select {
		case <-t.stop:
			if width > 0 {
				_, _ = fmt.Fprintf(t.display.terminal, "\r%*s\r", width, "")
			}
			return
		case <-time.After(wait):
			line := t.line(time.Since(began))
			if status := t.status.Load(); status != nil {
				line += " " + *status
			}
			width = max(width, len(line))
			_, _ = fmt.Fprintf(t.display.terminal, "\r%-*s", width, line)
		}
	}
}

func (t *Task) line(elapsed time.Duration) string {
	if t.total <= 0 {
		return fmt.Sprintf("%s: %.0f s", t.title, elapsed.Seconds())
	}
	share := min(1, float64(t.done.Load())/float64(t.total))
	return fmt.Sprintf("%s [%-*s] %3.0f%%", t.title, barWidth, strings.Repeat("#", int(share*barWidth)), 100*share)
}
