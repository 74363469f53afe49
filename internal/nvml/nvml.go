// Package nvml reads what the NVIDIA Management Library knows of a GPU's memory.
// It narrows go-nvml to the few calls that allocsim makes, and has a stub for the
// builds that go-nvml does not support: those without cgo or Linux.
package nvml

import "errors"

// ErrNotListed means that NVML has no figure for a process: it has no context on
// the GPU, or a container or WSL hides its pid.
var ErrNotListed = errors.New("NVML has no figure for this process")

// Memory is the state of a whole GPU, in bytes.
type Memory struct {
	// Total leaves out what the firmware keeps, and so is the total that CUDA reports.
	Total int64
	Free  int64
}
