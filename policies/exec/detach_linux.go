package exec

import "syscall"

// detached keeps Ctrl-C from the policy's program, which a workload that saves a
// checkpoint on its way out still needs. The program dies with allocsim.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
