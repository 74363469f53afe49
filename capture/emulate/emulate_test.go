//go:build linux && cgo

package emulate_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/capture"
	"github.com/allocsim/allocsim/capture/emulate"
	"github.com/allocsim/allocsim/device/model"
	"github.com/allocsim/allocsim/internal/gpus"
	"github.com/allocsim/allocsim/internal/nvml"
	"github.com/allocsim/allocsim/internal/testsupport/golden"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for part, options := range map[string]emulate.Options{
		"a100-80gb":     {GPU: "h1000"},
		"needs --ranks": {GPU: "h100", Rank: 1},
		"from 0 to 7":   {GPU: "h100", Ranks: 8, Rank: 8},
		"from 1 to 16":  {GPU: "h100", GPUs: 17},
	} {
		wantIn(t, fmt.Sprint(options.Check()), part)
	}
}

// importBuild returns a command that imports a stand-in for one build of PyTorch.
func importBuild(t *testing.T, version, cuda string) []string {
	t.Helper()
	interpreter, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("needs Python")
	}
	t.Setenv("PYTHONPATH", filepath.Dir(testfiles.Write(t, "torch.py", fmt.Sprintf(`
from types import SimpleNamespace
class Module:
    def __call__(self): pass
__version__, version, nn = %q, SimpleNamespace(cuda=%s, hip=None), SimpleNamespace(Module=Module)`, version, cuda))))
	return []string{interpreter, "-c", "import torch; print('trained on the CPU')"}
}

func TestABuildForTheCPUIsToldWhatToInstall(t *testing.T) {
	got := run(t, emulate.Options{}, importBuild(t, "2.10.0+cpu", "None")...)
	golden.Check(t, t.Name(), got.stderr)
	want(t, "the output", got.stdout, "")
}

func TestPlainCaptureWithNoGPUSuggestsEmulation(t *testing.T) {
	if library, err := nvml.Open(); err == nil {
		t.Skip("this machine has a GPU", library.Close())
	}
	var said strings.Builder
	for _, build := range [][2]string{{"2.10.0+cpu", "None"}, {"2.10.0+cu128", "'12.8'"}} {
		_, err := capture.Run(t.Context(), capture.Options{
			Command: importBuild(t, build[0], build[1]), Output: filepath.Join(t.TempDir(), "run.arrow"),
			Warn: func(message string) { said.WriteString(message + "\n") },
		})
		want(t, "the error", err, nil)
	}
	golden.Check(t, t.Name(), said.String())
}

func TestWithPyTorchACallThatIsNotModelledStopsTheRun(t *testing.T) {
	for name, lines := range map[string]string{
		"cusolverDnSsytrf_bufferSize": "torch.linalg.ldl_factor(x)", // from a library that PyTorch loads late
		"cudaIpcGetMemHandle":         "x.untyped_storage()._share_cuda_()",
		"aten::nonzero needs":         "torch.empty(9, dtype=torch.bool, device='cuda').nonzero()",
	} {
		t.Run(name, func(t *testing.T) {
			got := script(t, emulate.Options{}, "x = torch.eye(4, device='cuda')\ntry: "+lines+"\nfinally: print('went on')")
			want(t, "the status and output", fmt.Sprint(got.ExitStatus, got.stdout), "1")
			wantIn(t, got.stderr, name, `File "<string>", line 3`)
			wantIn(t, programtest.OpenTrace(t, got.Traces[0]).Meta.CutShort, name)
		})
	}
}

func TestWithPyTorchOperatorsGiveWhatTheyGiveOnTheCPU(t *testing.T) {
	got := run(t, emulate.Options{}, python(t), "testdata/operators.py")
	want(t, "the estimates", strings.Join(got.succeeded(t).Meta.Estimated, ";"), "")
}

func TestWithPyTorchTheTraceSaysWhatIsEstimatedAndHasNoTimes(t *testing.T) {
	const lines = `
x = torch.nn.Conv1d(8, 8, 3).cuda()(torch.ones(1, 8, 1000, device="cuda"))
print(len(x[x > 0]))`
	interpreter := python(t)
	first := run(t, emulate.Options{}, interpreter, "-c", "import torch; torch.manual_seed(0)"+lines)
	recorded := first.succeeded(t)
	wantIn(t, recorded.Meta.Emulation(), "NVIDIA H100 80GB HBM3", "cuDNN's workspaces", "drawn with a fixed seed")
	want(t, "some event has a time", slices.ContainsFunc(events(t, recorded), func(e trace.Event) bool { return e.Has(trace.FieldTime) }), false)
	want(t, "a second run's choice", run(t, emulate.Options{}, interpreter, "-c", "import torch; torch.manual_seed(0)"+lines).stdout, first.stdout)
}

func TestWithPyTorchALongTrainingStops(t *testing.T) {
	const lines = `
weights, kept = torch.zeros(9, device="cuda", requires_grad=True), []
optimizer = torch.optim.SGD([weights])
for step in range(%s):
    weights.sum().backward()
    %s`
	for name, c := range map[string]struct {
		rounds, body string
		all          bool
		steps        int64
		note         string
	}{
		"once settled":        {"10**9", "optimizer.step()", false, 21, "step 21."},
		"though still rising": {"10**9", "optimizer.step(); kept.append(torch.empty(1 << 23, device='cuda'))", false, 100, "step 100."},
		"with no optimizer":   {"10**9", "pass", false, 0, "backward pass 201."},
		"unless told not to":  {"120", "optimizer.step()", true, 120, ""},
	} {
		t.Run(name, func(t *testing.T) {
			recorded := script(t, emulate.Options{AllSteps: c.all}, fmt.Sprintf(lines, c.rounds, c.body)).succeeded(t)
			want(t, "steps", recorded.Count(trace.Step), c.steps)
			wantIn(t, strings.Join(recorded.Meta.Notes, "\n"), c.note)
		})
	}
}

func TestWithPyTorchARunThatFailsIsAlsoRunWhole(t *testing.T) {
	for name, c := range map[string]struct {
		cap    string
		served int64
	}{"the GPU": {"", 14}, "a fraction": {"torch.cuda.set_per_process_memory_fraction(0.5)\n", 7}} {
		t.Run(name, func(t *testing.T) {
			got := script(t, emulate.Options{GPU: "t4"}, c.cap+"kept = [torch.empty(1 << 28, device='cuda') for _ in range(40)]")
			wantIn(t, got.stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1024.00 MiB. GPU 0 has a total capacity of 14.74 GiB")
			want(t, "requests served", pool(t, programtest.OpenTrace(t, got.Traces[0])).Count(trace.Alloc), c.served)
			want(t, "the whole run's peak", pool(t, programtest.OpenTrace(t, got.WholeTraces[0])).PeakRequestedBytes, 40<<30)
		})
	}
}

const churn = `
import random
random.seed(0)
kept, side = {}, torch.cuda.Stream()
for i in range(600):
    kept[random.randrange(40)] = torch.ones(int(2 ** random.uniform(8, 26)), device="cuda")
    if i % 97 == 0:
        torch.cuda.empty_cache()
assert torch.cuda.max_memory_reserved() >= torch.cuda.max_memory_allocated() > 1 << 28
`

func TestWithPyTorchEachSettingOfTheAllocatorRunsAndReplays(t *testing.T) {
	for _, setting := range []string{
		"", "expandable_segments:True", "max_split_size_mb:64,roundup_power2_divisions:4,garbage_collection_threshold:0.6,per_process_memory_fraction:0.03",
		"pinned_use_cuda_host_register:True,pinned_num_register_threads:2,release_lock_on_cudamalloc:True", "backend:cudaMallocAsync",
	} {
		t.Run(setting, func(t *testing.T) {
			lines := "import torch\nassert torch.arange(9).pin_memory().cuda(non_blocking=True).sum() == 36" + churn
			recorded := run(t, emulate.Options{}, "env", "PYTORCH_CUDA_ALLOC_CONF="+setting, python(t), "-c", lines).succeeded(t)
			if strings.HasPrefix(setting, "backend") {
				wantIn(t, recorded.Meta.Emulation(), "cudaMallocAsync")
				return
			}
			input, err := replay.Select(t.Context(), recorded, replay.Selection{})
			if err != nil {
				t.Fatal(err)
			}
			result, err := input.Run(t.Context(), replay.Options{})
			if err != nil {
				t.Fatal(err)
			}
			want(t, "the replay's peak", result.PeakReserved.Reserved, pool(t, recorded).PeakReservedBytes)
		})
	}
}

func TestWithPyTorchExpandableSegmentsStayOnWhenALaterSettingLeavesThemOut(t *testing.T) {
	const lines = `import torch
torch._C._accelerator_setAllocatorSettings("max_split_size_mb:512")
torch.ones(1, device="cuda")`
	got := run(t, emulate.Options{}, "env", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", python(t), "-c", lines)
	recorded := got.succeeded(t)
	want(t, "mappings", pool(t, recorded).Count(trace.SegmentMap), 1)
	want(t, "the settings", recorded.Meta.Settings, "max_split_size_mb:512,expandable_segments:True")
	want(t, "a warning of ours", strings.Contains(got.stderr, "not supported"), false)
}

func TestWithPyTorchAddressesAreThoseOfTheModel(t *testing.T) {
	driver, placed := model.New(0), map[uint64]uint64{}
	for _, e := range events(t, script(t, emulate.Options{}, churn+"kept = [torch.cuda.caching_allocator_enable(False), *(torch.ones(7000 * n, device='cuda') for n in range(1, 99))]").succeeded(t)) {
		var err error
		switch {
		case e.Level != trace.DriverLevel || e.Memory != trace.DeviceMemory:
		case e.Kind == trace.Alloc:
			placed[e.Addr], err = driver.Alloc(e.Size)
			want(t, "an address", e.Addr%(1<<48), placed[e.Addr])
		case e.Kind == trace.Free:
			err = driver.Free(placed[e.Addr], e.Size)
		}
		if err != nil || t.Failed() {
			t.Fatal(err)
		}
	}
	want(t, "there were many", len(placed) > 100, true)
}

// One GPU stands for each compute capability.
func TestWithPyTorchEachKindOfGPUTrains(t *testing.T) {
	seen := map[[2]int]bool{{9, 0}: true}
	for _, gpu := range gpus.All {
		if capability := [2]int{gpu.Major, gpu.Minor}; !seen[capability] {
			seen[capability] = true
			t.Run(gpu.Name, func(t *testing.T) {
				got := script(t, emulate.Options{GPU: gpu.Name}, `
import sys; sys.path.append("testdata/programs")
import models
model = models.language_model().cuda().half()
models.train(model, torch.optim.SGD(model.parameters()), steps=1)
p = torch.cuda.get_device_properties()
print(p.name, p.total_memory, p.major, p.minor, p.multi_processor_count)`)
				got.succeeded(t)
				want(t, "the properties", got.stdout, fmt.Sprintln(gpu.Title, gpu.TotalBytes, gpu.Major, gpu.Minor, gpu.Multiprocessors))
			})
		}
	}
}

func TestWithPyTorchOneProcessUsesSeveralGPUs(t *testing.T) {
	recorded := script(t, emulate.Options{GPUs: 2}, `
torch.nn.DataParallel(torch.nn.Linear(512, 512).cuda())(torch.ones(64, 512)).sum().backward()
assert torch.arange(5, device="cuda:0").to("cuda:1").sum() == 10`).succeeded(t)
	want(t, "GPUs", len(recorded.Meta.GPUs), 2)
}

// The GPU takes some time over each product, and the host does not wait for it unless it reads a result.
func TestWithPyTorchAFreeWaitsForAStreamThatIsBehind(t *testing.T) {
	got := script(t, emulate.Options{}, `
side = torch.cuda.Stream()
for reads in True, False:
    for _ in range(10):
        with torch.cuda.stream(side):
            x = torch.empty(8192, 8192, device="cuda")
        x.record_stream(torch.cuda.current_stream())
        product = x @ x
        del x
        if reads:
            product[0, 0].item()
    print(sum(s["stream"] == side.cuda_stream for s in torch.cuda.memory_snapshot()))`)
	wantIn(t, got.succeeded(t).Meta.Emulation(), "when the GPU finishes")
	want(t, "the side stream's segments", got.stdout, "1\n10\n")
}

func TestWithPyTorchAScriptThatDropsTheEmulatorIsStopped(t *testing.T) {
	got := run(t, emulate.Options{}, "env", "LD_PRELOAD=", python(t), "-c", "print('ran')")
	want(t, "the status and output", fmt.Sprint(got.ExitStatus, got.stdout), "1")
	wantIn(t, got.stderr, "LD_PRELOAD")
}

func TestARealDriverIsNotLoaded(t *testing.T) {
	folder := t.TempDir()
	source := testfiles.Write(t, "main.c", `#include <dlfcn.h>
#include <stdio.h>
int main(void) {
	unsigned count = 0;
	int (*driver)(unsigned *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDeviceGetCount"), (*nvml)(unsigned *) = dlsym(dlopen("libnvidia-ml.so.1", RTLD_NOW), "nvmlDeviceGetCount_v2");
	driver(&count), printf("%u ", count), nvml(&count), printf("%u", count);
}`)
	if said, err := exec.Command("cc", source, "-ldl", "-o", filepath.Join(folder, "count")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	for _, name := range []string{"libcuda.so.1", "libnvidia-ml.so.1"} {
		want(t, "writing a driver that cannot be loaded", os.WriteFile(filepath.Join(folder, name), []byte("real"), 0o600), nil)
	}
	t.Setenv("LD_LIBRARY_PATH", folder)
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	want(t, "the counts", run(t, emulate.Options{GPUs: 3}, filepath.Join(folder, "count")).stdout, "3 3")
}

func TestWithPyTorchAProcessForkedAfterTheImportGetsTheGPU(t *testing.T) {
	got := script(t, emulate.Options{}, `
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=lambda: print(torch.arange(5, device="cuda").sum().item()))
child.start(), child.join()`)
	want(t, "the output", got.stdout, "10\n")
}
