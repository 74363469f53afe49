package commands

import (
	"fmt"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/analysis/fit"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

type adviceOutput struct {
	Helps                   bool
	Paste, Run              string
	Needs                   []string
	Fit                     *fit.Verdict
	Saving                  int64 `json:"peak_reserved_saving_bytes"`
	Best, Current, Baseline trialJSON
}

func tuned(t *testing.T, line string) adviceOutput {
	t.Helper()
	return runJSON[adviceOutput](t, strings.Fields("tune "+line)...)
}

func inSmallTraces(t *testing.T) {
	const header = "op,id,size\n"
	inTempFolder(t, map[string]string{
		"outgrown.csv": outgrown, "seesaw.csv": seesaw, "empty.csv": header,
		"one.csv":    header + "alloc,a,40MiB\n",
		"absurd.csv": header + "oom,,1152921504606846976\n",
		"failed.csv": header + "alloc,a,40MiB\noom,,40MiB\n",
		// A growing BFC pool cannot join its regions, but one taken whole can serve both requests.
		"doubling.csv": header + "alloc,a,30MiB\nfree,a,\nalloc,b,60MiB\n",
		// One segment of 12 MiB holds this request, where the default is 20.
		"tiny.csv":     header + "alloc,a,2MiB\n",
		"fallback.csv": header + "alloc,a,32MiB\nfree,a,\nalloc,b,36MiB\n",
		// Under a limit PyTorch waits for the first block, and so runs in less than the requested peak.
		"waiting.csv": header + "alloc,a,41943040\nfree_requested,a,\nalloc,b,40943040\nfree,a,\n",
	})
}

func TestTuneText(t *testing.T) {
	inSmallTraces(t)
	wantTranscript(t, "tune outgrown.csv", "tune one.csv", "tune one.csv --policy cupy", "tune absurd.csv", "tune empty.csv", "tune failed.csv", "tune failed.csv --limit 100MiB",
		"tune doubling.csv --policy bfc --limit 50MiB", "tune doubling.csv --policy bfc --limit 70MiB", "tune doubling.csv --policy bfc --limit 8GiB", "tune doubling.csv --policy bfc",
		"tune tiny.csv", "tune fallback.csv", "tune waiting.csv", "tune seesaw.csv", "tune seesaw.csv --limit 80MiB")
}

func TestTuneOfRealRunsText(t *testing.T) {
	inTraces(t)
	wantTranscript(t, "tune cnn-training.arrow", "tune cnn-training.arrow --device-memory 4500MiB", "tune cnn-training.arrow --limit 3140MiB",
		"tune fsdp-training.arrow", "tune cuda-particles.arrow", "tune ../replay/testdata/churn1-limit.pickle.gz")
}

func TestTunePrintsTheSimplestLineThatHelps(t *testing.T) {
	inSmallTraces(t)
	for line, want := range map[string]string{
		"outgrown.csv": "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
		"outgrown.csv --policy caching:max_split_size_mb=512": "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
		"one.csv":  "",
		"tiny.csv": "PYTORCH_CUDA_ALLOC_CONF=large_segment_size_mb:12",
		"doubling.csv --policy bfc --limit 50MiB":                         "",
		"doubling.csv --policy bfc --device-memory 818MiB":                "",
		"doubling.csv --policy bfc --limit 70MiB":                         "XLA_PYTHON_CLIENT_PREALLOCATE=true",
		"doubling.csv --policy bfc --limit 8GiB":                          "",
		"doubling.csv --policy bfc:preallocate=true --limit 8GiB":         "XLA_PYTHON_CLIENT_PREALLOCATE=false",
		"doubling.csv --policy bfc --limit 70MiB --device-memory 1400MiB": "XLA_PYTHON_CLIENT_PREALLOCATE=true XLA_PYTHON_CLIENT_MEM_FRACTION=0.05",
	} {
		got := tuned(t, line)
		if paste, _, _ := strings.Cut(got.Paste, " XLA_FLAGS"); paste != want || got.Helps != (want != "") {
			t.Errorf("%s: %q, want %q", line, got.Paste, want)
		}
	}
	if got := tuned(t, "outgrown.csv"); got.Saving != 40*units.MiB || *got.Best.MinLimitBytes != 60*units.MiB {
		t.Errorf("%+v", got)
	}
	if got := tuned(t, "doubling.csv --policy bfc --limit 70MiB"); got.Fit.Spare != -22*units.MiB || got.Best.Fit.Spare != 10*units.MiB {
		t.Errorf("%+v, and with the setting %+v", got.Fit, got.Best.Fit)
	}
}

func TestTuneOffersPagedOnlyWhereItSavesMuchMoreOrAloneFits(t *testing.T) {
	inTraces(t)
	const run = "allocsim run --policy paged --limit 3140MiB -- python3 cnn_training.py"
	for line, want := range map[string]string{
		"fsdp-training.arrow": "allocsim run --policy paged:slack=0.02 -- python3 fsdp_training.py", "gpt2-snapshot.arrow": "", "jax-training.arrow": "", "cuda-graphs.arrow": "",
		// With no limit paged holds a sixth less on these, but a setting under a limit is within 4% of it at full speed.
		"cnn-training.arrow": "", "large/llama-7b-fsdp64-offload.arrow": "",
		// paged would save an estimated 1.4% of the time, which is within the estimate's error.
		"threaded-server.arrow --limit 2.2GiB": "",
	} {
		if got := tuned(t, line).Run; got != want {
			t.Errorf("%s: %q", line, got)
		}
	}
	if got := tuned(t, "cnn-training.arrow --limit 3140MiB"); got.Helps || got.Paste != "" || got.Run != run {
		t.Errorf("%+v", got)
	}
}

func TestAnOfferForSpeedSaysSoAndCarriesItsLimit(t *testing.T) {
	inTraces(t)
	for _, command := range []string{"tune", "explain"} {
		wantText(t, runOK(t, command, "logger-sync-quiet.arrow", "--limit", "802MiB"),
			"the estimated slowdown falls to", "allocsim run --policy paged --limit 802MiB -- python3 logger.py")
	}
}

func TestTheOfferedFormOfPagedIsTheThriftiestThatKeepsTheSpeed(t *testing.T) {
	inTraces(t)
	const path = "large/llama-70b-fsdp64-recompute.arrow"
	if got := tuned(t, path).Run; !strings.HasPrefix(got, "allocsim run --policy paged:slack=0.09 -- ") {
		t.Errorf("the offer is %q", got)
	}
	type slowdowns struct {
		Results []struct {
			Slowdown float64 `json:"estimated_slowdown"`
		}
	}
	got := runJSON[slowdowns](t, "compare", path, "--policy", "paged:slack=0.04", "--policy", "paged:slack=0.09").Results
	if got[0].Slowdown <= 0.01 || got[1].Slowdown > 0.01 {
		t.Errorf("the slowdowns at slacks of 0.04 and 0.09 are %v", got)
	}
}

func TestNoBoundIsClaimedThatWaitingBreaks(t *testing.T) {
	inSmallTraces(t)
	if got := runJSON[replayFigures](t, "replay", "waiting.csv", "--limit", "40MiB"); got.OOMs > 0 {
		t.Fatalf("%+v", got)
	}
	wantTranscript(t, "explain waiting.csv --all", "explain waiting.csv --limit 30MiB", "explain waiting.csv --policy bfc --limit 40MiB --frees immediate --all")
}

func TestTunedSettingRunsInItsSmallestLimit(t *testing.T) {
	inTraces(t)
	for _, path := range []string{"resnet18-snapshot.arrow", "gpt2-snapshot.arrow"} {
		advice := tuned(t, path)
		best := advice.Best
		if got := runJSON[replayFigures](t, "replay", path, "--policy", best.Policy); got != best.replayFigures || got.PeakReservedBytes >= advice.Current.PeakReservedBytes {
			t.Errorf("%s: replay gives %+v, tune %+v", path, got, advice)
		}
		// The pasted line, and not only the policy's name, must do it.
		if got := runJSON[replayFigures](t, "replay", path, "--policy", "caching:"+advice.Paste, "--limit", fmt.Sprint(*best.MinLimitBytes)); got.OOMs > 0 {
			t.Errorf("%s: %d OOMs under %s", path, got.OOMs, advice.Paste)
		}
	}
}

func TestTuneClaimsNoSavingThatComesOfTheRecordingAlone(t *testing.T) {
	t.Chdir(testfiles.Path(t, "replay/testdata"))
	midRun := tuned(t, "resnet18-truncated.pickle.gz")
	if from := midRun.Baseline.PeakReservedBytes; from >= midRun.Current.PeakReservedBytes || midRun.Saving != from-midRun.Best.PeakReservedBytes {
		t.Errorf("an empty heap must not count as a saving: %+v", midRun)
	}
	if failed := tuned(t, "churn1-limit.pickle.gz"); failed.Helps || failed.Fit.Fits || failed.Fit.SetBy != "recording" {
		t.Errorf("%+v", failed)
	}
}

func TestTheNearestSettingIsTheOneThatNeedsLeast(t *testing.T) {
	predict := scaleLine(t, "--to", "batch=64", "-o", "batch64.arrow")
	inTempFolder(t, nil)
	runOK(t, predict...)
	// Another setting has a lower fast limit, but needs more.
	wantTranscript(t, "tune batch64.arrow --limit 22.25GiB")
}
