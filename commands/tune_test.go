package commands

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

type adviceOutput struct {
	Helps                   bool
	Paste                   string
	Saving                  int64 `json:"peak_reserved_saving_bytes"`
	Best, Current, Baseline trialJSON
}

func TestTunePrintsTheSimplestLineThatHelps(t *testing.T) {
	path := testfiles.Write(t, "t.csv", outgrown)
	wantText(t, runOK(t, "tune", path), "With the setting below, peak reserved falls from 100.00 MiB to 60.00 MiB, by 40.00 MiB (40.0%)",
		"_ALLOC_CONF=expandable_segments:True", "still fits down to 60.00 MiB (--limit 60MiB)", "caching is assumed")
	if got := runJSON[adviceOutput](t, "tune", path, "--policy", "caching:max_split_size_mb=512"); got.Paste != "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" || got.Saving != 40*units.MiB {
		t.Errorf("an idle option must go: %+v", got)
	}
}

func TestTuneSaysWhenNothingHelps(t *testing.T) {
	path := testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,41943040\n")
	if got := runJSON[adviceOutput](t, "tune", path); got.Helps || got.Paste != "" || got.Best.Policy != "caching" || *got.Best.MinLimitBytes != 40*units.MiB {
		t.Errorf("%+v", got)
	}
	if text := runOK(t, "tune", path); !strings.Contains(text, "No setting helps") || strings.Contains(text, "_ALLOC_CONF") {
		t.Error(text)
	}
	wantText(t, runOK(t, "tune", path, "--policy", "cupy"), "cupy has none to tune")
	wantText(t, runOK(t, "tune", testfiles.Write(t, "absurd.csv", "op,id,size\noom,,1152921504606846976\n")), "No limit lets the trace run")
	wantText(t, runOK(t, "tune", testfiles.Write(t, "empty.csv", "op,id,size\n")), "no requests to judge one by")
}

func TestTunePrescribesNothingForARunThatNoAllocatorCouldFit(t *testing.T) {
	path := testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,31457280\nfree,a,\nalloc,b,62914560\n")
	for _, flag := range []string{"--limit", "--device-memory"} {
		args := []string{"tune", path, "--policy", "bfc", flag, "50MiB"}
		if text := runOK(t, args...); !strings.HasPrefix(text, "The run needs at least 10.00 MiB more than the 50.00 MiB it has.") {
			t.Error(text)
		}
		if got := runJSON[adviceOutput](t, args...); got.Helps || got.Paste != "" {
			t.Errorf("%+v", got)
		}
	}
}

func TestTuneOffersPagedOnlyWhereItSavesMuchMore(t *testing.T) {
	text := runOK(t, "tune", testfiles.Path(t, "traces/cnn-training.arrow"))
	wantText(t, text, "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "less than with any setting", "allocsim run --policy paged -- python3 cnn_training.py")
	for _, name := range []string{"gpt2-snapshot", "jax-training"} {
		if text := runOK(t, "tune", testfiles.Path(t, "traces/"+name+".arrow")); strings.Contains(text, "allocsim run") {
			t.Error(text)
		}
	}
}

func TestTuneOpensWithAFailureThatItCannotRepeat(t *testing.T) {
	path := testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,41943040\noom,,41943040\n")
	if text := runOK(t, "tune", path); !strings.HasPrefix(text, "The recorded run ran out of memory, but the trace does not say how much it had") {
		t.Error(text)
	}
	wantText(t, runOK(t, "tune", path, "--limit", "100MiB"), "The run fits in 100.00 MiB, with 20.00 MiB to spare.")
}

func TestTuneLeavesRoomForTheContextOnADevice(t *testing.T) {
	args := []string{testfiles.Path(t, "traces/cnn-training.arrow"), "--device-memory", "4500MiB"}
	spare := runJSON[struct {
		Fit struct {
			Spare int64 `json:"spare_bytes"`
		}
	}](t, append([]string{"explain"}, args...)...).Fit.Spare
	wantText(t, runOK(t, append([]string{"tune"}, args...)...), "for the context and other libraries. With the setting below it fits",
		fmt.Sprintf("The run needs %s more than the 4.39 GiB it has, counting", units.Bytes(-spare)))
}

func TestTunePrintsNoLineThatStillFails(t *testing.T) {
	args := []string{"tune", testfiles.Path(t, "traces/cnn-training.arrow"), "--limit", "3140MiB"}
	wantText(t, runOK(t, args...), "No setting helps enough to make it fit. The nearest, caching:expandable_segments=true", "The run does fit under allocsim's own allocator")
	if got := runJSON[adviceOutput](t, args...); got.Helps || got.Paste != "" {
		t.Errorf("%+v", got)
	}
}

func TestTuneUnderALimitAvoidsOOMsFirst(t *testing.T) {
	// A growing pool cannot join its regions, but one taken whole can serve both requests.
	path := testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,31457280\nfree,a,\nalloc,b,62914560\n")
	wantText(t, runOK(t, "tune", path, "--policy", "bfc", "--limit", "70MiB"), "XLA_PYTHON_CLIENT_PREALLOCATE=true", "The run needs 22.00 MiB more than the 70.00 MiB it has. With the setting below it fits, with 10.00 MiB to spare.")
	wantText(t, runOK(t, "tune", path, "--policy", "bfc", "--limit", "8GiB"), "No setting helps", "bfc:preallocate=true needs less: it keeps its speed down to 60.00 MiB")
	wantText(t, runOK(t, "tune", path, "--policy", "bfc:preallocate=true", "--limit", "8GiB"), "XLA_PYTHON_CLIENT_PREALLOCATE=false")
	wantText(t, runOK(t, "tune", path, "--policy", "bfc"), "1 setting could not be replayed", "add --limit")
}

func TestTuneSaysWhatItsLineNeeds(t *testing.T) {
	// One segment of 12 MiB holds this request, where the default is 20.
	wantText(t, runOK(t, "tune", testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,2097152\n")), "large_segment_size_mb:12", "large_segment_size_mb needs PyTorch 2.11 or later.")
	path := testfiles.Write(t, "jax.csv", "op,id,size\nalloc,a,31457280\nfree,a,\nalloc,b,62914560\n")
	wantText(t, runOK(t, "tune", path, "--policy", "bfc", "--limit", "70MiB", "--device-memory", "280MiB"), "XLA_PYTHON_CLIENT_MEM_FRACTION=0.25 ")
	wantText(t, runOK(t, "tune", testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,33554432\nfree,a,\nalloc,b,37748736\n")), "Failing that, PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True reserves")
}

// Under a limit PyTorch waits for the first block, and so runs in less than the requested peak.
func TestNoBoundIsClaimedThatWaitingBreaks(t *testing.T) {
	path := testfiles.Write(t, "t.csv", "op,id,size\nalloc,a,41943040\nfree_requested,a,\nalloc,b,40943040\nfree,a,\n")
	if got := runJSON[replayFigures](t, "replay", path, "--limit", "40MiB"); got.OOMs > 0 {
		t.Fatalf("%+v", got)
	}
	wantText(t, runOK(t, "explain", path, "--all"), "No policy could hold less than 40.00 MiB, the peak in use (event 0), nor, unless it waits for frees to complete, less than 79.05 MiB")
	wantText(t, runOK(t, "explain", path, "--limit", "30MiB"), "The bytes in use alone peak at 40.00 MiB, so no allocator could")
	wantText(t, runOK(t, "explain", path, "--policy", "bfc", "--limit", "40MiB", "--frees", "immediate", "--all"), "No policy could hold less than 40.00 MiB, the peak of requested bytes")
	wantText(t, runOK(t, "tune", path), "of the peak reserved without waiting for frees to complete.")
}

func TestTunedSettingRunsInItsSmallestLimit(t *testing.T) {
	for _, name := range []string{"resnet18-snapshot", "gpt2-snapshot"} {
		path := testfiles.Path(t, "traces/"+name+".arrow")
		advice := runJSON[adviceOutput](t, "tune", path)
		best := advice.Best
		if got := runJSON[replayFigures](t, "replay", path, "--policy", best.Policy); got != best.replayFigures || got.PeakReservedBytes >= advice.Current.PeakReservedBytes {
			t.Errorf("%s: replay gives %+v, tune %+v", name, got, advice)
		}
		// The pasted line, and not only the policy's name, must do it.
		if got := runJSON[replayFigures](t, "replay", path, "--policy", "caching:"+advice.Paste, "--limit", fmt.Sprint(*best.MinLimitBytes)); got.OOMs > 0 {
			t.Errorf("%s: %d OOMs under %s", name, got.OOMs, advice.Paste)
		}
	}
}

func TestWithOutsideDataTuneClaimsNoSavingThatComesOfTheRecordingAlone(t *testing.T) {
	midRun := runJSON[adviceOutput](t, "tune", testfiles.Shared(t, "recordings/pytorch/resnet18-truncated.pickle.gz"))
	if from := midRun.Baseline.PeakReservedBytes; from >= midRun.Current.PeakReservedBytes || midRun.Saving != from-midRun.Best.PeakReservedBytes {
		t.Errorf("an empty heap must not count as a saving: %+v", midRun)
	}
	text := runOK(t, "tune", testfiles.Shared(t, "recordings/pytorch/churn1-limit.pickle.gz"))
	if wantText(t, text, "more than the 3.16 GiB it has. No setting helps enough to make it fit.", "keeps that bound"); strings.Contains(text, "_ALLOC_CONF") {
		t.Error(text)
	}
}

func TestTheNearestSettingIsTheOneThatNeedsLeast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "batch64.arrow")
	runOK(t, scaleLine(t, "--to", "batch=64", "-o", path)...)
	// Another setting has a lower fast limit, but needs 567 MiB more.
	wantText(t, runOK(t, "tune", path, "--limit", "22.3GiB"), "The nearest, caching:max_split_size_mb=32, still needs 18.80 MiB more, and is then an estimated")
	wantText(t, runOK(t, "compare", path, "--device-memory", "23GiB", "--policy", "caching:expandable_segments=true"), "The fast limit is above the GPU's 23.00 GiB")
}
