//go:build linux && cgo

package capture

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

// python returns the command that runs a script among the stand-in frameworks.
// CAPTURE_TEST_PYTHON picks another interpreter.
func python(t *testing.T, script string) []string {
	t.Helper()
	interpreter := cmp.Or(os.Getenv("CAPTURE_TEST_PYTHON"), "python3")
	if exec.Command(interpreter, "-c", "import ctypes, sys; sys.exit(sys.version_info < (3, 10))").Run() != nil {
		t.Skip("needs Python 3.10 or later")
	}
	useDriver(t)
	t.Setenv("PYTHONPATH", testfiles.Path(t, "capture/testdata/python"))
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	return []string{interpreter, testfiles.Write(t, "träin.py", script)}
}

func stacksOf(t *testing.T, opened *trace.Trace, kind trace.Kind, level trace.Level) (stacks [][]trace.Frame) {
	t.Helper()
	for _, e := range eventsOf(t, opened, func(e trace.Event) bool { return e.Kind == kind && e.Level == level }) {
		stacks = append(stacks, opened.Stack(e.Stack))
	}
	return stacks
}

const stackScript = `import driver, gc
def batches():
    yield driver.take(1)
for _ in batches():
    gc.collect()
raise MemoryError
`

func TestPythonStacksAndCollections(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, stackScript)}).only(t)
	wantFrames(t, stacksOf(t, opened, trace.Alloc, trace.DriverLevel), frame("testdata/python/driver.py", 14, "take"), frame("träin.py", 3, "batches"), frame("träin.py", 4, "<module>"))
	collected := func(stack []trace.Frame) bool {
		return slices.Equal(stack, []trace.Frame{frame("träin.py", 5, "<module>")})
	}
	want(t, "a collection at line 5", slices.ContainsFunc(stacksOf(t, opened, trace.GCStart, trace.PoolLevel), collected), true)
	want(t, "collections that ended", opened.Count(trace.GCEnd), opened.Count(trace.GCStart))
	want(t, "cut short", opened.Meta.CutShort, "exited with status 1 after MemoryError")

	bare := recordWith(t, Options{Command: python(t, stackScript), NoStacks: true}).only(t)
	want(t, "stacks", fmt.Sprint(stacksOf(t, bare, trace.Alloc, trace.DriverLevel)), "[[]]")
}

// More stacks than the hook's first table holds, made by threads that read it while it grows.
func TestEachOfManyStacksKeepsItsOwnLine(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, `import ctypes, driver, threading
def work(first):
    source = "\n" * (first - 1) + "".join(f"take(out, {line})\n" for line in range(first, first + 1000))
    code = compile(source, "lines.py", "exec")
    driver.cuda.cuCtxSetCurrent(driver.context)
    for _ in range(2):
        exec(code, {"take": driver.cuda.cuMemAlloc_v2, "out": ctypes.byref(ctypes.c_uint64())})
for first in 1, 1001, 2001, 3001:
    threading.Thread(target=work, args=[first]).start()
`)}).only(t)
	requests := eventsOf(t, opened, func(e trace.Event) bool { return e.Kind == trace.Alloc })
	want(t, "requests", len(requests), 8000)
	for _, e := range requests {
		if got, line := fmt.Sprint(opened.Stack(e.Stack)), fmt.Sprintf("[{lines.py %d <module>} {träin.py 7 work}", e.Size); !strings.HasPrefix(got, line) {
			t.Fatalf("the stack is %s, want %s", got, line)
		}
	}
}

// The hook's cache of places has 65,536 slots, and takes no stack of over 512 frames.
func TestPlacesBeyondTheCacheKeepTheirOwnLines(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, `import cupy
def use(size):
    cupy.local.hook.malloc_postprocess(0, size, 512, 4096, 1)
    cupy.local.hook.free_preprocess(0, 512, 4096, 1)
names = {"use": use}
innermost, outer = compile("".join(f"use({line})\n" for line in range(1, 301)), "lines.py", "exec"), compile("exec(code, names)\n" * 120, "outer.py", "exec")
for _ in range(2):
    exec(outer, {"code": innermost, "names": names})
def descend(depth):
    descend(depth - 1) if depth else exec(innermost, names)
descend(600)
`)}).only(t)
	requests := eventsOf(t, opened, func(e trace.Event) bool { return e.Kind == trace.Alloc && e.Level == trace.PoolLevel })
	const inLoops = 2 * 120 * 300
	want(t, "requests", len(requests), inLoops+300)
	for i, e := range requests {
		lines := map[string]int{}
		for _, f := range opened.Stack(e.Stack) {
			lines[f.File] = f.Line
		}
		if lines["lines.py"] != i%300+1 || i < inLoops && lines["outer.py"] != i/300%120+1 {
			t.Fatalf("request %d has the lines %v", i, lines)
		}
	}
}

func TestCodeAtTheAddressOfDeadCodeHasItsOwnFrames(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, `import driver
for i in range(1, 201):
    exec(compile("\n" * (i - 1) + f"driver.take({i})", f"cell{i}.py", "exec"), {"driver": driver})
`)}).only(t)
	stacks := stacksOf(t, opened, trace.Alloc, trace.DriverLevel)
	want(t, "requests", len(stacks), 200)
	for i, stack := range stacks {
		want(t, fmt.Sprint("its own cell in ", stack), slices.Contains(stack, frame(fmt.Sprintf("cell%d.py", i+1), i+1, "<module>")), true)
	}
}

// At Python's prompt each statement is a whole stack of one frame, which dies at once.
func TestOutermostCodeAtTheAddressOfDeadCodeHasItsOwnFrame(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, `import driver, _thread, time
driver.take(1)
enter, take, out = driver.cuda.cuCtxSetCurrent, driver.cuda.cuMemAlloc_v2, driver.address_pointer
for i in range(2, 202):
    source = "\n" * (i - 1) + f"enter(driver.context); take(out, {i}); done = {i}"
    _thread.start_new_thread(exec, (compile(source, "line.py", "exec"), globals()))
    while globals().get("done") != i or _thread._count():
        time.sleep(0.001)
`)}).only(t)
	stacks := stacksOf(t, opened, trace.Alloc, trace.DriverLevel)
	want(t, "requests", len(stacks), 201)
	for i, stack := range stacks[1:] {
		want(t, "stack", fmt.Sprint(stack), fmt.Sprintf("[{line.py %d <module>}]", i+2))
	}
}

func TestCollectorCountsTheSameWithAndWithoutCapture(t *testing.T) {
	command := python(t, `import driver, gc
from torch import nn
def collections():
    return sum(generation["collections"] for generation in gc.get_stats())
gc.collect()
kept, before = [], collections()
for i in range(20000):
    kept.append([])
    if i % 10 == 0:
        driver.take(1)
print(collections() - before)
layers = [nn.Module() for _ in range(50)]
gc.disable()
for layer in layers:
    layer()
    print(gc.get_count()[0])
`)
	bare, err := exec.Command(command[0], command[1:]...).Output()
	want(t, "running without capture", err, nil)
	want(t, "counts", recordWith(t, Options{Command: command}).stdout, string(bare))
}

func TestUsersSitecustomizeStillRuns(t *testing.T) {
	command := python(t, "import sitecustomize, sys\nprint(sitecustomize.mine, any('hook-' in entry for entry in sys.path))")
	t.Setenv("PYTHONPATH", filepath.Dir(testfiles.Write(t, "sitecustomize.py", "print('first')\nmine = 1")))
	r := recordWith(t, Options{Command: command})
	want(t, "output", r.stdout+r.stderr, "first\n1 False\n")
}

func TestIsolatedPythonGetsANote(t *testing.T) {
	command := python(t, "import os, sys\nsys.path.append(os.environ['PYTHONPATH'].split(':')[-1])\nimport driver\ndriver.take(1)")
	opened := recordWith(t, Options{Command: []string{command[0], "-IB", command[1]}}).only(t)
	wantSaid(t, opened.Meta.Notes)
}

func TestReplacedPreloadGetsANote(t *testing.T) {
	command := python(t, "import cupy\ncupy.use(1)")
	for _, variable := range []string{"LD_PRELOAD", "OTHER"} {
		t.Run(variable, func(t *testing.T) {
			wantSaid(t, recordWith(t, Options{Command: append([]string{"env", variable + "="}, command...)}).only(t).Meta.Notes)
		})
	}
}

func TestCuPyOnEachThread(t *testing.T) {
	opened := recordWith(t, Options{Command: python(t, `import cupy, threading
cupy.use(1)
threading.Thread(target=cupy.use, args=[513]).start()
`)}).only(t)
	wantEvents(t, opened, trace.PoolLevel,
		"segment_alloc 512 stream=7", "alloc 1 stream=7 block=512", "free 1 stream=7 block=512", "segment_free 512 stream=7",
		"segment_alloc 1024 stream=7", "alloc 513 stream=7 block=1024", "free 513 stream=7 block=1024", "segment_free 1024 stream=7")
	meta := opened.Meta
	want(t, "metadata", fmt.Sprint(meta.Allocator, meta.FrameworkVersion, " ", meta.GPU(0).LimitBytes), "cupy1.2 1073741824")
	ours := func(f trace.Frame) bool { return filepath.Base(f.File) == "allocsim_startup.py" }
	want(t, "our own frames", slices.ContainsFunc(slices.Concat(stacksOf(t, opened, trace.Alloc, trace.PoolLevel)...), ours), false)
}

func TestXLALogBecomesThePoolAndStaysOffStderr(t *testing.T) {
	r := recordWith(t, Options{Command: python(t, "import jax\njax.use(300)")})
	opened := r.only(t)
	wantEvents(t, opened, trace.PoolLevel, "segment_alloc 2097152", "alloc 300", "free 300")
	want(t, "stderr", r.stderr, "W1225 05:32:10.270403     645 other.cc:1] a warning that the user would see anyway\n")
	meta := opened.Meta
	want(t, "metadata", fmt.Sprint(meta.Allocator, meta.Framework, meta.FrameworkVersion, " ", meta.GPU(0).LimitBytes), "bfcjax3.4 1073741824")
	wantFrames(t, stacksOf(t, opened, trace.Alloc, trace.PoolLevel), frame("träin.py", 2, "<module>"))
}
