// Package idle keeps the programs of exec policies that have finished a replay and can serve another.
package idle

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// keptFor is how long a program is kept for the next replay.
const keptFor = 2 * time.Second

// Program is one that waits for a replay.
type Program interface {
	// Identity is the same for programs that were started in the same way.
	Identity() string
	// Dismiss ends the program, and waits for it to exit.
	Dismiss() error
}

var parked struct {
	sync.Mutex
	programs []Program
	timer    *time.Timer
}

// Park keeps a program until it is taken or dismissed.
func Park(p Program) {
	parked.Lock()
	defer parked.Unlock()
	if parked.programs = append(parked.programs, p); parked.timer == nil {
		parked.timer = time.AfterFunc(keptFor, func() { _ = DismissAll() }) // no replay is left to blame for a bad ending
	}
	parked.timer.Reset(keptFor)
}

// Take returns a parked program that was started in the same way, or nil.
func Take(identity string) Program {
	parked.Lock()
	defer parked.Unlock()
	i := slices.IndexFunc(parked.programs, func(p Program) bool { return p.Identity() == identity })
	if i < 0 {
		return nil
	}
	p := parked.programs[i]
	parked.programs = slices.Delete(parked.programs, i, i+1)
	return p
}

// DismissAll ends the parked programs now. Otherwise they are ended two seconds after the last replay.
func DismissAll() error {
	parked.Lock()
	programs := parked.programs
	parked.programs = nil
	parked.Unlock()
	var errs []error
	for _, p := range programs {
		errs = append(errs, p.Dismiss())
	}
	return errors.Join(errs...)
}
