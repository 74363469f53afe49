//go:build linux && cgo

package commands

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/golden"
	"github.com/allocsim/allocsim/internal/testsupport/standin"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

const growingProgram = `#include <stdio.h>
#include <stdlib.h>
#include "cuda.h"
int main(int argc, char **argv) {
	CUcontext context;
	CUdeviceptr weights, batch;
	cuInit(0);
	cuDevicePrimaryCtxRetain(&context, 0);
	cuCtxSetCurrent(context);
	puts("training");
	return cuMemAlloc_v2(&weights, 8 << 20) || cuMemAlloc_v2(&batch, atol(argv[1]) << 22);
}
`

func TestScaleCapturesItsOwnRuns(t *testing.T) {
	driver := standin.Build(t)
	program := filepath.Join(driver.Dir, "grow")
	if said, err := exec.Command("cc", testfiles.Write(t, "grow.c", growingProgram), "-o", program, "-I", driver.Dir, "-L", driver.Dir, "-lcuda").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	t.Setenv("LD_LIBRARY_PATH", driver.Dir)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Chdir(t.TempDir())

	got := run(t, "scale", "--param", "batch=2,4,6", "--largest", "batch", "--limit", "100MiB", "--json", "--", program, "{batch}")
	var answer scaleOutput
	if err := json.Unmarshal([]byte(got.stdout), &answer); err != nil || answer.Largest != 23 {
		t.Fatalf("got %+v: %v", got, err)
	}

	failed := run(t, "scale", "--param", "batch=2,4,60000", "--to", "batch=9", "--", program, "{batch}")
	golden.Check(t, "transcripts/"+t.Name(), got.stderr+"\n"+failed.stderr)
	if _, err := os.Stat("scale-runs-2/batch4.arrow"); err != nil || failed.status != 2 {
		t.Errorf("status %d, and the earlier runs: %v", failed.status, err)
	}
}

// The pool alone would fit the T4's 14.74 GiB, but not with the CUDA context.
func TestWithPyTorchAWholeRunIsNotTakenToHaveFittedItsGPU(t *testing.T) {
	python := filepath.Join(standin.PyTorch(t), "bin/python")
	t.Chdir(t.TempDir())
	got := run(t, "capture", "-o", "run.arrow", "--emulate", "t4", "--", python, "-c", "import torch; torch.ones(15060 << 18, device='cuda')")
	wantText(t, got.stderr, "more than this GPU has")
	wantText(t, run(t, "explain", "run.whole.arrow", "--device-memory", "t4").stdout, "more than the 14.74 GiB that the GPU has")
	if other := runJSON[struct{ OOMs int }](t, "replay", "run.whole.arrow", "--policy", "caching:expandable_segments=true"); other.OOMs != 0 {
		t.Errorf("with no budget, %d requests fail under another setting", other.OOMs)
	}
}

// PyTorch reserves addresses by the size that it is told, so 36 GiB take three reservations on a T4.
func TestWithPyTorchAWholeRunWithExpandableSegmentsVerifies(t *testing.T) {
	python := filepath.Join(standin.PyTorch(t), "bin/python")
	t.Chdir(t.TempDir())
	t.Setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
	run(t, "capture", "-o", "run.arrow", "--emulate", "t4", "--", python, "-c", "import torch; kept = [torch.empty(1 << 30, device='cuda') for _ in range(9)]")
	wantText(t, run(t, "verify", "run.whole.arrow").stdout, "9 of 9 allocations")
}

// Beyond a batch of 10 the program needs twice as much for each, which the small runs cannot show.
func TestWithPyTorchScaleConfirmsByEmulation(t *testing.T) {
	python := filepath.Join(standin.PyTorch(t), "bin/python")
	t.Chdir(t.TempDir())
	got := run(t, "scale", "--param", "batch=2,4,6", "--largest", "batch", "--emulate", "t4", "--", python, "-c",
		"import torch; batch = {batch}; torch.ones(batch + max(0, batch - 10) << 28, device='cuda')")
	wantText(t, got.stdout, "is 12.", "13 runs out of memory", "The small runs alone gave 14", "was emulated")
}
