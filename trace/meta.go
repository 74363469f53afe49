package trace

import (
	"fmt"
	"slices"
	"strings"
)

// Meta is what a source knows about the run as a whole. A zero field is unknown.
type Meta struct {
	// Source names the format that the trace came from, such as "pytorch-snapshot" or "capture".
	Source string `json:"source,omitempty"`
	// Framework is, for example, "pytorch", "jax", "tensorflow" or "cupy".
	Framework        string `json:"framework,omitempty"`
	FrameworkVersion string `json:"framework_version,omitempty"`
	// Command is the program that was captured.
	Command []string `json:"command,omitempty"`
	// Rank is the process's rank in a distributed job, or nil if it had none.
	Rank *int `json:"rank,omitempty"`

	// Allocator names the policy that models the recorded pool, and Settings its
	// options at the first event, as they would follow the colon of --policy.
	Allocator string `json:"allocator,omitempty"`
	Settings  string `json:"settings,omitempty"`
	GPUs      []GPU  `json:"gpus,omitempty"`

	// FlushesRecorded says that every call to empty the cache is an EmptyCache
	// event. Otherwise a replay infers them from the segments that were released.
	FlushesRecorded bool `json:"flushes_recorded,omitempty"`
	// SizesRounded says that sizes are those of blocks and not of requests.
	SizesRounded bool `json:"sizes_rounded,omitempty"`
	// Synthetic says that no real program made these requests.
	Synthetic bool `json:"synthetic,omitempty"`
	// Predicted gives the parameters, such as "batch=64", for which the trace was
	// predicted from smaller runs. No program made these requests.
	Predicted string `json:"predicted,omitempty"`
	// Changes lists what was changed since the recording, in order, such as "frees=immediate".
	Changes []string `json:"changes,omitempty"`
	// FreesHeld says that a requested free waits for a queue or a collector, so waiting for the GPU does not complete it.
	FreesHeld bool `json:"frees_held,omitempty"`
	// Emulated names the GPU that the program ran against with no real one. Such a trace has no times.
	Emulated string `json:"emulated,omitempty"`
	// Estimated lists what in an emulated trace may differ from a real run, such as "cuDNN's workspaces".
	Estimated []string `json:"estimated,omitempty"`
	// CutShort says why the program did not reach its end, such as "killed by SIGKILL".
	CutShort string `json:"cut_short,omitempty"`
	// Notes are sentences on what the source lacks or where it contradicts itself.
	Notes []string `json:"notes,omitempty"`
}

// Note adds a sentence to the notes.
func (m *Meta) Note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// Emulation returns the sentence that goes with each answer from an emulated trace, and for another trace nothing.
func (m *Meta) Emulation() string {
	if m.Emulated == "" {
		return ""
	}
	estimated := append(slices.Clone(m.Estimated), "the CUDA context")
	return fmt.Sprintf("The GPU of this run (%s) was emulated. Estimated: %s.", m.Emulated, strings.Join(estimated, "; "))
}

// GPU describes one device of the recorded run.
type GPU struct {
	Device int    `json:"device"`
	Name   string `json:"name,omitempty"`
	// TotalBytes is the device's memory as CUDA reports it.
	TotalBytes int64 `json:"total_bytes,omitempty"`
	// ToldBytes stands in its place for an emulated run that was told this size, but was not held to it.
	ToldBytes int64 `json:"told_bytes,omitempty"`
	// OutsideBytes is what the context and libraries take of it, in a trace that has no readings of NVML to show that.
	OutsideBytes int64 `json:"outside_bytes,omitempty"`
	// LimitBytes is the pool's cap at its first request, and MemoryFraction the
	// setting that gave it.
	LimitBytes     int64   `json:"limit_bytes,omitempty"`
	MemoryFraction float64 `json:"memory_fraction,omitempty"`
}

// GPU returns what is known of a device, which may be nothing.
func (m *Meta) GPU(device int) GPU {
	for _, gpu := range m.GPUs {
		if gpu.Device == device {
			return gpu
		}
	}
	return GPU{Device: device}
}
