//go:build linux && cgo

package live

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/allocsim/allocsim/internal/nvml"
)

// watchForBypass looks for processes that take GPU memory in a way that no policy will ever see.
// Until a policy is serving, one of those stops the program. After that it would be wrong to end
// hours of work, and a job may have helpers that use other libraries, so only PyTorch gets a warning.
func watchForBypass(ctx context.Context, serving <-chan struct{}, preloaded string, refuse func(error), warn func(string)) {
	const atFirst, whileServing = 500 * time.Millisecond, 3 * time.Second
	ticker := time.NewTicker(atFirst)
	defer ticker.Stop()
	// settled are the processes whose PyTorch has been judged. Reading their maps again would hold up their own mmap calls.
	settled := map[int]bool{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-serving:
			serving = nil
			ticker.Reset(whileServing)
			continue
		case <-ticker.C:
		}
		for _, pid := range descendants(os.Getpid()) {
			if settled[pid] {
				continue
			}
			libraries, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
			has := func(name string) bool { return bytes.Contains(libraries, []byte(name)) }
			pytorch, reason := has("/libc10_cuda"), notPyTorch
			if pytorch {
				reason = notPreloaded
			}
			switch settled[pid] = pytorch && has(preloaded); {
			case settled[pid], !has("/libcuda.so"), serving == nil && !pytorch, !holdsGPUMemory(pid):
			case serving == nil:
				settled[pid] = true
				warn(fmt.Sprintf("process %d runs on PyTorch's own allocator, because %s", pid, reason))
			default:
				refuse(fmt.Errorf("process %d uses the GPU, but %s", pid, reason))
				_ = unix.Kill(pid, unix.SIGKILL) // refuse stops only the first process
				return
			}
		}
	}
}

const (
	notPyTorch   = "not through PyTorch, whose allocator is the only one that a policy can replace"
	notPreloaded = "a script has replaced its LD_PRELOAD. Add to that variable, as in LD_PRELOAD=your.so:$LD_PRELOAD"
)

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
