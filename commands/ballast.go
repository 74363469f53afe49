package commands

import "github.com/allocsim/allocsim/internal/units"

// ballast makes the garbage collector run less often for as long as it is kept alive. The collector runs each time the heap has
// doubled, which is a fifth of the work of a search on a short trace. Nothing touches these bytes, so they take no memory.
func ballast() []byte { return make([]byte, 24*units.MiB) }
