package commands

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/analysis/fit"
	"github.com/allocsim/allocsim/internal/testsupport/golden"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

type verdict struct {
	Answer        []string
	Device        int
	PeakRequested int64            `json:"peak_requested_bytes"`
	Kinds         map[string]int64 `json:"kinds"`
	KindPeaks     map[string]int64 `json:"kind_peaks"`
	Largest       []struct {
		Count     int64
		Operation string
		Shape     []int64
		DType     string
	}
	Sites []struct {
		Name  string
		Inner []struct{ Site struct{ Function string } }
	}
	FailureCount int `json:"failure_count"`
	Failures     []struct {
		Cause, Advice string
		Request       int64 `json:"request_bytes"`
	}
	Fit      *fit.Verdict
	Needed   int64 `json:"needed_bytes"`
	Remedies struct{ Changes []remedyOutput }
	Surplus  []struct {
		Name  string
		Bytes int64
	}
	Worst int
}

type remedyOutput struct {
	Kind, Flags, Paste string
	PeakReserved       int64 `json:"peak_reserved_bytes"`
	Fit                *fit.Verdict
}

func verdictOf(t *testing.T, args ...string) verdict {
	t.Helper()
	return runJSON[verdict](t, append([]string{"explain"}, args...)...)
}

// inTraces moves to the bundled traces, so that no output names a path of this machine.
func inTraces(t *testing.T) { t.Chdir(testfiles.Path(t, "traces")) }

func (v verdict) text() string { return strings.Join(v.Answer, " ") }

// The true sizes are those that the scripts printed of their own tensors.
func TestKindsAreTheTensorsOwnSizes(t *testing.T) {
	for name, want := range map[string][3]int64{
		"transformer-training": {497759232, 497759232, 995518464},
		"cnn-training":         {102228128, 102228128, 102228128},
		"resnet18-snapshot":    {46758048, 46758048, 93516096},
	} {
		got := verdictOf(t, testfiles.Path(t, "traces/"+name+".arrow"))
		for i, kind := range []string{"parameters", "gradients", "optimizer"} {
			if off := got.KindPeaks[kind] - want[i]; 100*max(off, -off) > want[i] {
				t.Errorf("%s: %s peak at %d, want %d", name, kind, got.KindPeaks[kind], want[i])
			}
		}
	}
}

// wantShort bounds the lines of a whole answer. One that prices changes may be longer.
func wantShort(t *testing.T, text string) {
	t.Helper()
	most := 64
	if strings.Contains(text, "Saves  Cost") {
		most = 84
	}
	if lines := strings.Count(text, "\n"); lines > most {
		t.Errorf("%d lines:\n%s", lines, text)
	}
}

func TestEveryBundledTraceGetsAShortAnswerThatAddsUp(t *testing.T) {
	inTraces(t)
	paths, _ := filepath.Glob("*.arrow")
	if len(paths) < 10 {
		t.Fatalf("found %d traces", len(paths))
	}
	for _, path := range paths {
		got, sum := verdictOf(t, path), int64(0)
		for _, bytes := range got.Kinds {
			sum += bytes
		}
		if len(got.Kinds) != 7 || sum != got.PeakRequested || len(got.text()) > 900 {
			t.Errorf("%s: %d kinds add up to %d of %d; the verdict is %q", path, len(got.Kinds), sum, got.PeakRequested, got.text())
		}
		text := runOK(t, "explain", path)
		golden.Check(t, "explain/"+strings.TrimSuffix(path, ".arrow"), text)
		wantShort(t, text)
	}
}

func TestTheLossIsNamedAndNotTheLineThatTrains(t *testing.T) {
	path := testfiles.Path(t, "traces/lora-trainer.arrow")
	got := verdictOf(t, path)
	if b := got.Largest[0]; b.Count != 3 || b.Operation != "cross_entropy" || b.DType != "float32" || !slices.Equal(b.Shape, []int64{8192, 32000}) {
		t.Errorf("the largest buffers are %+v", b)
	}
	if got.Sites[0].Inner[0].Site.Function != "fixed_cross_entropy" {
		t.Errorf("the first site is %+v", got.Sites[0])
	}
	if changes := got.Remedies.Changes; len(changes) != 1 || changes[0].Paste != "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" {
		t.Errorf("the remedies are %+v", changes)
	}
	if changes := verdictOf(t, testfiles.Path(t, "traces/fsdp-training.arrow")).Remedies.Changes; len(changes) != 2 || changes[1].Kind != "allocator" {
		t.Errorf("where paged leads at full speed, the remedies are %+v", changes)
	}
	runOK(t, "explain", path, "--all", "--top", "9223372036854775807")
}

func TestExplainText(t *testing.T) {
	inTraces(t)
	wantTranscript(t, "explain lora-trainer.arrow --all", "explain gpt2-snapshot.arrow --limit 8GiB", "explain gpt2-snapshot.arrow --device-memory 7.5GiB",
		"explain transformer-training.arrow --device-memory 16GiB", "explain transformer-training.arrow --policy direct",
		"explain lora-trainer.arrow --device-memory 3.5GiB", "explain lora-trainer.arrow --device-memory 8GiB --memory-fraction 0.4",
		"explain lora-trainer.arrow --device-memory 4400MiB --memory-fraction 0.7 --from 5000", "explain lora-trainer.arrow --limit 3894MiB",
		"explain cnn-training.arrow --limit 3140MiB", "explain resnet18-snapshot.arrow --device-memory 580MiB",
		"explain ../replay/testdata/churn1-limit.pickle.gz", "explain ../replay/testdata/churn1-limit-gc.pickle.gz")
}

func TestWhatIsToSpareIsEnough(t *testing.T) {
	path := testfiles.Path(t, "traces/gpt2-snapshot.arrow")
	roomy, tight := verdictOf(t, path, "--limit", "8GiB"), verdictOf(t, path, "--limit", "6GiB")
	for _, got := range []verdict{roomy, tight} {
		if replayed := runJSON[struct{ OOMs int }](t, "replay", path, "--limit", fmt.Sprint(got.Fit.Needed)); replayed.OOMs > 0 {
			t.Errorf("%+v, but %d requests fail there", got.Fit, replayed.OOMs)
		}
	}
	if !roomy.Fit.Fits || roomy.Fit.Spare != 8*units.GiB-roomy.Needed || tight.Fit.Fits || tight.Fit.Spare != 6*units.GiB-roomy.Needed || tight.Failures[0].Advice != "use_less" {
		t.Errorf("%+v, %+v", tight.Fit, tight.Failures[0])
	}
}

func TestRecordedFailuresAreCountedAloneAndTheirRemediesRepeat(t *testing.T) {
	path := testfiles.Path(t, "replay/testdata/churn1-limit-gc.pickle.gz")
	got := verdictOf(t, path)
	if got.FailureCount != 42 || got.Failures[0].Advice != "raise_limit" || len(got.Remedies.Changes) == 0 {
		t.Fatalf("%d failures, the first %+v; %+v", got.FailureCount, got.Failures[0], got.Remedies)
	}
	for _, change := range got.Remedies.Changes {
		replayed := runJSON[explained](t, append([]string{"replay", path}, strings.Fields(change.Flags)...)...)
		if replayed.OOMs > 0 || replayed.PeakReserved != change.PeakReserved {
			t.Errorf("%s gives %d, and explain said %d", change.Flags, replayed.PeakReserved, change.PeakReserved)
		}
	}
}

func TestAFailedRequestIsNeverLive(t *testing.T) {
	path := testfiles.Write(t, "two.csv", "op,id,size,device\nalloc,a,1024,0\nalloc,b,1024,0\nalloc,c,1024,0\nalloc,w,7GiB,1\noom,x,2GiB,1\n")
	if got := verdictOf(t, path); got.Device != 1 || got.FailureCount != 1 || got.PeakRequested != 7*units.GiB || got.Failures[0].Advice != "record_more" {
		t.Errorf("%+v", got)
	}
}

func TestARequestThatCameWhileItsHoleAwaitedAStream(t *testing.T) {
	path := testfiles.Write(t, "pending.csv", "op,id,size\nalloc,a,500MiB\nfree,a,\nalloc,pin,100MiB\nalloc,b,400MiB\nfree_requested,b,\noom,c,400MiB\nfree,b,\n")
	if got := verdictOf(t, path, "--limit", "512MiB"); got.Failures[0].Advice != "free_sooner" {
		t.Errorf("%+v", got)
	}
}

func writeProgram(t *testing.T, p *programtest.Program) string { return writeTrace(t, p.Trace()) }

func writeTrace(t *testing.T, written *trace.Trace) string {
	t.Helper()
	var file bytes.Buffer
	if err := trace.Write(t.Context(), &file, written); err != nil {
		t.Fatal(err)
	}
	return testfiles.Write(t, "run.arrow", file.String())
}

func TestAWarmPoolIsExplainedAtItsFullest(t *testing.T) {
	p := programtest.New(t)
	p.Add(trace.Event{Kind: trace.StartSegment, Addr: 1 << 40, Size: 100 * units.MiB, Label: "large"}, "")
	p.Add(trace.Event{Kind: trace.StartBlock, ID: 99, Addr: 1 << 40, Size: 20 * units.MiB}, "")
	p.Add(trace.Event{Kind: trace.Alloc, ID: 1, Addr: 1<<40 + 20*units.MiB, Size: 80 * units.MiB}, "model.py:11:forward")
	p.Free("", 1)
	path := writeProgram(t, p)
	if got := runJSON[explained](t, "explain", path); got.Ledger["in_use"] != 100*units.MiB {
		t.Errorf("%+v", got)
	}
	if got := verdictOf(t, path); got.Sites[1].Name != "(before the recording)" {
		t.Errorf("%+v", got.Sites)
	}
}

func TestOneForwardPassIsNoLeak(t *testing.T) {
	p := programtest.New(t)
	p.Meta().Framework = "pytorch"
	for range 40 {
		p.Alloc(20*units.MiB, "model.py:11:forward")
	}
	golden.Check(t, "one-forward-pass", verdictOf(t, writeProgram(t, p)).text()+"\n")
}

func TestTheWorstRankIsExplained(t *testing.T) {
	var paths []string
	for rank := range 3 {
		p := programtest.New(t)
		p.Meta().Rank = &rank
		if p.Alloc(100*units.MiB, "train.py:1:main"); rank == 1 {
			p.Alloc(30*units.MiB, "train.py:9:log")
		}
		paths = append(paths, writeProgram(t, p))
	}
	got := verdictOf(t, paths...)
	if golden.Check(t, "ranks", got.text()+"\n"); got.Worst != 1 || got.Surplus[0].Name != "train.py:9 (log)" || got.Surplus[0].Bytes != 30*units.MiB || got.PeakRequested != 130*units.MiB {
		t.Errorf("%+v", got)
	}
}

func TestALimitOfRunIsNotBlamedOnPyTorch(t *testing.T) {
	p := programtest.New(t)
	*p.Meta() = trace.Meta{Framework: "pytorch", Allocator: "paged", GPUs: []trace.GPU{{TotalBytes: 8 * units.GiB, LimitBytes: units.GiB}}}
	p.Alloc(600*units.MiB, "train.py:1:main")
	p.Add(trace.Event{Kind: trace.OOM, Size: 600 * units.MiB}, "train.py:2:main")
	golden.Check(t, "limit-of-run", verdictOf(t, writeProgram(t, p)).text()+"\n")
}
