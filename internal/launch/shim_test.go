//go:build linux && cgo

package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReasonsForNoShim(t *testing.T) {
	built, torch := t.TempDir(), t.TempDir()
	library := filepath.Join(torch, "torch/lib/libc10_cuda.so")
	t.Setenv("CXX", "false")
	for _, step := range []struct{ file, reason string }{
		{library, "headers are not beside its libraries"},
		{filepath.Join(torch, "nvidia/cu13/include/cuda_runtime_api.h"), "headers are not beside its libraries"},
		{filepath.Join(torch, "torch/include/c10/cuda/CUDACachingAllocator.h"), "does not compile"},
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(step.file), 0o700), os.WriteFile(step.file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		_, err := Library{Shim: "*.cc"}.buildShim(t.Context(), built, library, func(string) {})
		if !strings.Contains(fmt.Sprint(err), step.reason) {
			t.Errorf("with %s: %v, want %q", step.file, err, step.reason)
		}
	}
	if got, want := findCUDAHeaders(filepath.Dir(library)), filepath.Join(torch, "nvidia/cu13/include"); got != want {
		t.Errorf("CUDA's headers are in %s, want %s", got, want)
	}
}
