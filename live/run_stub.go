//go:build !linux || !cgo

package live

import (
	"cmp"
	"context"
	"errors"
)

// Run refuses: this build cannot load an allocator into a program.
func Run(_ context.Context, options Options) (Result, error) {
	return Result{}, cmp.Or(options.check(), errors.New("run needs a build of allocsim for Linux with cgo enabled"))
}
