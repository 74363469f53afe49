package exec

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// idleFor is how long a program that can restart is kept for the next replay.
const idleFor = 2 * time.Second

// idle has the programs that have finished a replay and can serve another.
var idle struct {
	sync.Mutex
	children []*child
	timer    *time.Timer
}

func park(c *child) {
	idle.Lock()
	defer idle.Unlock()
	if idle.children = append(idle.children, c); idle.timer == nil {
		idle.timer = time.AfterFunc(idleFor, func() { _ = EndIdle() }) // no replay is left to blame for a bad ending
	}
	idle.timer.Reset(idleFor)
}

// unpark returns an idle program that was started in the same way, or nil.
func unpark(identity string) *child {
	idle.Lock()
	defer idle.Unlock()
	i := slices.IndexFunc(idle.children, func(c *child) bool { return c.identity == identity })
	if i < 0 {
		return nil
	}
	c := idle.children[i]
	idle.children = slices.Delete(idle.children, i, i+1)
	return c
}

// EndIdle ends the programs that are waiting for another replay, and waits for them
// to exit. Otherwise they are ended two seconds after the last replay.
func EndIdle() error {
	idle.Lock()
	children := idle.children
	idle.children = nil
	idle.Unlock()
	var errs []error
	for _, c := range children {
		if err := c.end(); err != nil {
			errs = append(errs, fmt.Errorf("the policy's program %s: %w", c.command.Args, err))
		}
	}
	return errors.Join(errs...)
}
