package exec

import (
	"testing"
	"time"
)

// Hurry shortens the time limits for one test.
func Hurry(t *testing.T, answer, exit time.Duration) {
	oldPatience, oldFarewell := patience, farewell
	patience, farewell = answer, exit
	t.Cleanup(func() { patience, farewell = oldPatience, oldFarewell })
}
