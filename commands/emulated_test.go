package commands

import (
	"os"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

func emulatedTrace(t *testing.T, batch int64) string {
	p := programtest.New(t)
	*p.Meta() = trace.Meta{Framework: "pytorch", Emulated: "NVIDIA L4", Estimated: []string{"cuDNN's workspaces"}}
	p.Alloc(1<<30, "train.py:1:main")
	for range 3 {
		p.Free("", p.Alloc(batch<<28, "train.py:2:main"))
		p.Add(trace.Event{Kind: trace.Step}, "")
	}
	return writeProgram(t, p)
}

func TestEveryAnswerFromAnEmulatedTraceSaysSoOnce(t *testing.T) {
	const sentence = "The GPU of this run (NVIDIA L4) was emulated. Estimated: cuDNN"
	a, b, c := emulatedTrace(t, 2), emulatedTrace(t, 4), emulatedTrace(t, 6)
	t.Chdir(t.TempDir())
	for _, line := range [][]string{
		{"info", a}, {"replay", a}, {"compare", a}, {"explain", a}, {"tune", a}, {"plan", a}, {"diff", a, b},
		{"explain", a, "--device-memory", "1GiB"}, {"scale", a, b, c, "--param", "batch=2,4,6", "--to", "batch=9"},
	} {
		got := run(t, line...)
		if said := strings.Join(strings.Fields(got.stdout+got.stderr), " "); strings.Count(said, sentence) != 1 {
			t.Errorf("%s says:\n%s%s", line[0], got.stdout, got.stderr)
		}
		if line[0] != "info" {
			wantText(t, run(t, append(line, "--json")...).stdout, sentence)
		}
	}
	for _, line := range [][]string{{"plot", "timeline", a, "-o", "figure.svg"}, {"report", a, "-o", "page.html"}} {
		got := run(t, line...)
		written, _ := os.ReadFile(line[len(line)-1])
		wantText(t, got.stdout+got.stderr+string(written), sentence)
	}
	if got := runJSON[struct{ Emulated string }](t, "info", a); got.Emulated != "NVIDIA L4" {
		t.Errorf("info says %+v", got)
	}
}

func TestDeviceMemoryTakesTheNameOfAGPU(t *testing.T) {
	path := emulatedTrace(t, 64)
	for name, fits := range map[string]bool{"T4": false, "l4": true, "rtx4090": true} {
		if got := runJSON[struct{ OOMs int }](t, "replay", path, "--device-memory", name); (got.OOMs == 0) != fits {
			t.Errorf("%s: %d requests fail", name, got.OOMs)
		}
	}
	wantError(t, []string{"replay", path, "--device-memory", "h1000"}, "h1000", "a100-80gb")
}

func TestFlagsOfEmulationNeedIt(t *testing.T) {
	wantError(t, []string{"capture", "--ranks", "8", "--", "true"}, "--ranks needs --emulate")
	wantError(t, []string{"capture", "--emulate", "h100", "--ranks", "0", "--", "true"}, "at least 1")
	wantError(t, []string{"capture", "--emulate", "h1000", "--", "true"}, "h1000", "a100-80gb")
}

func TestTuneJudgesAnEmulatedTraceByFlushesAsCompareDoes(t *testing.T) {
	path := testfiles.Path(t, "traces/large/llama-7b.arrow")
	type limits struct {
		Policy   string
		Fast     int64    `json:"fast_limit_bytes"`
		Slowdown *float64 `json:"estimated_slowdown"`
	}
	tuned := runJSON[struct{ Current limits }](t, "tune", path).Current
	compared := runJSON[struct{ Results []limits }](t, "compare", path, "--policy", tuned.Policy).Results[0]
	if tuned.Slowdown != nil || tuned.Fast == 0 || tuned.Fast != compared.Fast {
		t.Errorf("tune gives %+v, and compare %+v", tuned, compared)
	}
	tight := run(t, "tune", testfiles.Path(t, "traces/large/llama-7b-ddp8-varying.arrow"), "--limit", "86.3GiB").stdout
	wantText(t, tight, "though it loses time by giving memory back")
	if said := run(t, "tune", path).stdout + tight; strings.Contains(said, "slow") {
		t.Errorf("tune gives a time:\n%s", said)
	}
}
