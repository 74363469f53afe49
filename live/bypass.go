//go:build linux && cgo

package live

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/allocsim/allocsim/internal/nvml"
)

const bypassInterval = 500 * time.Millisecond

// watchForBypass stops a program that takes GPU memory in a way that no policy will ever see.
// It ends once a policy is serving, for a PyTorch job may have helpers that use other libraries.
func watchForBypass(ctx context.Context, serving <-chan struct{}, preloaded string, refuse func(error)) {
	ticker := time.NewTicker(bypassInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-serving:
			return
		case <-ticker.C:
		}
		for _, pid := range descendants(os.Getpid()) {
			if reason := whyOutOfReach(pid, filepath.Base(preloaded)); reason != "" && holdsGPUMemory(pid) {
				refuse(fmt.Errorf("process %d uses the GPU, but %s", pid, reason))
				_ = unix.Kill(pid, unix.SIGKILL) // refuse stops only the first process
				return
			}
		}
	}
}

// whyOutOfReach returns nothing for a process that has not loaded CUDA, or that the policy may still come to serve.
func whyOutOfReach(pid int, preloaded string) string {
	libraries, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	switch has := func(name string) bool { return bytes.Contains(libraries, []byte(name)) }; {
	case !has("/libcuda.so"):
		return ""
	case !has("/libc10_cuda"):
		return "not through PyTorch, whose allocator is the only one that a policy can replace"
	case !has(preloaded):
		return "a script has replaced its LD_PRELOAD. Add to that variable, as in LD_PRELOAD=your.so:$LD_PRELOAD"
	}
	return ""
}

func holdsGPUMemory(pid int) bool {
	library, err := nvml.Open()
	if err != nil {
		return false
	}
	defer func() { _ = library.Close() }()
	devices, _ := library.Devices()
	for _, device := range devices {
		if held, err := device.ProcessBytes(pid); err == nil && held > 0 {
			return true
		}
	}
	return false
}

func descendants(root int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The state and the parent follow the program's name, which is in brackets and may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}
