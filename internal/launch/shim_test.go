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

func TestOnlyLastingFailuresAreRemembered(t *testing.T) {
	for message, wantRuns := range map[string]int{"shim.cc:1:2: error: no such method": 1, "fatal error: Killed signal": 2} {
		built, torch := t.TempDir(), t.TempDir()
		compiler, runs := filepath.Join(torch, "compiler"), filepath.Join(torch, "runs")
		for file, text := range map[string]string{
			"lib/libc10_cuda.so": "", "include/cuda_runtime_api.h": "", "include/c10/cuda/CUDACachingAllocator.h": "",
			"compiler": fmt.Sprintf("#!/bin/sh\necho >>%q; echo %q; exit 1", runs, message),
		} {
			path := filepath.Join(torch, file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
				t.Fatal(err)
			}
		}
		attempt := func(command string) int {
			t.Setenv("CXX", command)
			_, err := Library{Shim: "*.cc"}.buildShim(t.Context(), built, filepath.Join(torch, "lib/libc10_cuda.so"), func(string) {})
			if !errors.Is(err, errDoesNotCompile) {
				t.Fatal(err)
			}
			lines, _ := os.ReadFile(runs)
			return len(lines)
		}
		attempt(compiler)
		if got := attempt(compiler); got != wantRuns {
			t.Errorf("after %q the compiler ran %d times, want %d", message, got, wantRuns)
		}
		if got := attempt(compiler + " -O1"); got != wantRuns+1 {
			t.Errorf("after %q another compiler was not tried", message)
		}
	}
}
