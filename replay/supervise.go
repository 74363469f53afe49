package replay

import (
	"fmt"
	"time"
)

// hangAfter is how long one call of a checked policy may take.
var hangAfter = time.Minute

// supervise runs the loop. If the policy is checked, its panic or its hang
// becomes an error that names the event. A hung goroutine is left behind.
func (r *run) supervise(loop func() error) error {
	if r.guard == nil {
		return loop()
	}
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- r.locate(r.blame(fmt.Errorf("it panicked: %v", cause)))
			}
		}()
		done <- loop()
	}()
	const looks = 4
	ticker := time.NewTicker(hangAfter / looks)
	defer ticker.Stop()
	for last, stalled := int64(0), 0; stalled < looks; {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			if calls, busy := r.guard.Activity(); busy && calls == last {
				stalled++
			} else {
				last, stalled = calls, 0
			}
		}
	}
	return r.locate(r.blame(fmt.Errorf("it hangs: no answer in %v", hangAfter)))
}
