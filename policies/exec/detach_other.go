//go:build !linux

package exec

import "syscall"

// detached changes nothing, since only on Linux does a policy serve a running program.
func detached() *syscall.SysProcAttr { return nil }
