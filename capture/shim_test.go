//go:build linux && cgo

package capture

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/trace"
)

// buildLibtorchProgram installs the stand-in libtorch, and returns a program that uses it.
func buildLibtorchProgram(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("c++"); err != nil {
		t.Skip("needs a C++ compiler")
	}
	driver, root := useDriver(t), filepath.Join(t.TempDir(), "libtorch")
	want(t, "copying", os.CopyFS(root, os.DirFS("testdata/libtorch")), nil)
	build := exec.Command("sh", "-ec", `mkdir lib; touch include/cuda_runtime_api.h
c++ -std=c++17 -shared -fPIC -Iinclude library.cc -o lib/libc10_cuda.so
c++ -std=c++17 -shared -fPIC -Iinclude operators.cc -Wl,-z,now -o lib/libtorch_cuda.so
ln -s libc10_cuda.so lib/libc10.so; ln -s libc10_cuda.so lib/libtorch_cpu.so
c++ -std=c++17 -Iinclude -I"$0" program.cc -rdynamic -Llib -L"$0" -ltorch_cuda -lc10_cuda -lcuda -Wl,-rpath,"$PWD/lib" -o program`, driver.Dir)
	build.Dir = root
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return filepath.Join(root, "program")
}

func TestShim(t *testing.T) {
	program := buildLibtorchProgram(t)
	options := Options{Command: []string{program, "pools"}}

	t.Setenv("CXX", "no-such-compiler")
	bare := recordWith(t, options).only(t)
	wantEvents(t, bare, trace.PoolLevel)

	t.Setenv("CXX", "")
	first := recordWith(t, options)
	wantSaid(t, slices.Concat(bare.Meta.Notes, first.warnings), filepath.Dir(program))
	opened := first.only(t)
	wantEvents(t, opened, trace.PoolLevel,
		"alloc 1 block=512", "free 1 block=512", "pool_retain 0 pool=1", "pool_begin 0 pool=1",
		"alloc 2 block=512 pool=1", "free_requested 2 block=512 pool=1", "free 2 block=512 pool=1", "oom 513 pool=1",
		"pool_end 0 pool=1", "pool_release 0 pool=1", "empty_cache 0 device=-1")
	want(t, "settings", opened.Meta.Settings, "max_split_size_mb:64,expandable_segments:True")
	want(t, "limit", opened.Meta.GPU(0).LimitBytes, 1<<30)
	want(t, "steps", opened.Count(trace.Step), 1)
	var places []any
	for _, e := range eventsOf(t, opened, func(e trace.Event) bool { return e.Kind == trace.Alloc && e.Level == trace.PoolLevel }) {
		places = append(places, opened.Scope(e.Scope), opened.Stack(e.Stack))
	}
	want(t, "places", fmt.Sprint(places),
		"[[{range Optimizer.step#Outer.step} {range Optimizer.step#SGD.step}] [] [{range backward}] [{torch/autograd 0 MulBackward0}]]")

	want(t, "warnings once the shim is cached", len(recordWith(t, options).warnings), 0)

	t.Run("methods that cannot be replaced", func(t *testing.T) {
		t.Setenv("STANDIN_REFUSE_MPROTECT", "1")
		unwatched := recordWith(t, options).only(t)
		wantEvents(t, unwatched, trace.PoolLevel)
		wantSaid(t, unwatched.Meta.Notes)
	})
	t.Run("shapes", func(t *testing.T) {
		wantEvents(t, recordWith(t, Options{Command: []string{program, "tensors"}}).only(t), trace.PoolLevel,
			"alloc 6 float32[2, 3] block=512", "free 6 block=512", "alloc 1 float32[] block=512", "free 1 block=512",
			"alloc 6 bfloat16[2, 3] block=512", "free 6 block=512", "alloc 24 bfloat16[2, 3, 4] block=512", "free 24 block=512",
			"oom 2400 bfloat16[2, 3, 4, 100]", "alloc 2 block=512", "free 2 block=512")
	})
	t.Run("times between readings of the clock", func(t *testing.T) {
		r := recordWith(t, Options{Command: []string{program, "times"}})
		requests := eventsOf(t, r.only(t), func(e trace.Event) bool { return e.Kind == trace.Alloc && e.Level == trace.PoolLevel })
		var offsets, misses []int64
		for i, line := range strings.Fields(r.stdout) {
			printed, err := strconv.ParseInt(line, 10, 64)
			want(t, "reading a time", err, nil)
			if offsets = append(offsets, requests[i].Time-printed); i > 0 {
				misses = append(misses, max(offsets[i]-offsets[i-1], offsets[i-1]-offsets[i]))
			}
		}
		slices.Sort(misses)
		if median := misses[len(misses)/2]; median > 10_000 {
			t.Errorf("the time from one request to the next is off by %d ns", median)
		}
	})
	t.Run("steps", func(t *testing.T) {
		r := recordWith(t, Options{Command: []string{program, "training"}, Steps: 3})
		stopped := r.only(t)
		want(t, "ending", fmt.Sprint(r.ExitStatus, stopped.Meta.CutShort, " ", r.stdout), "0 step\nstep\n")
		want(t, "steps", stopped.Count(trace.Step), 3)
		wantSaid(t, stopped.Meta.Notes)
	})
	t.Run("calls of other releases", func(t *testing.T) {
		r := recordWith(t, Options{Command: []string{program, "releases"}})
		wantEvents(t, r.only(t), trace.PoolLevel,
			"alloc 7", "set_options 0 max_split_size_mb:32 device=-1", "set_options 0 max_split_size_mb:48 device=-1")
		want(t, "what PyTorch was told", r.stdout, "max_split_size_mb:32\nmax_split_size_mb:48\n")
		wantSaid(t, r.only(t).Meta.Notes)
	})
	t.Run("pluggable allocator", func(t *testing.T) {
		wantSaid(t, recordWith(t, Options{Command: []string{program, "pluggable"}}).only(t).Meta.Notes)
	})
}

func TestLibtorchUnderAnotherNameStillWorks(t *testing.T) {
	command := python(t, "import ctypes, sys\nprint(ctypes.CDLL(sys.argv[1]).call())")
	library := compiled(t, "bundled", "-shared", "-fPIC")
	want(t, "the original's answer", recordWith(t, Options{Command: append(command, library)}).stdout, "42\n")
}
