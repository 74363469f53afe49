package commands

import (
	"strings"
	"testing"

	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

const (
	promptFrees = "op,id,size\nalloc,a,20971520\nfree,a,\nalloc,b,20971520\nfree,b,\n"
	lateFrees   = "op,id,size\nalloc,a,20971520\nalloc,b,20971520\nfree,a,\nfree,b,\n"
)

func TestDiffText(t *testing.T) {
	a, b := testfiles.Write(t, "a.csv", promptFrees), testfiles.Write(t, "b.csv", lateFrees)
	wantText(t, runOK(t, "diff", a, b), "rose by 20.00 MiB, from 20.00 MiB in A to 40.00 MiB in B, all of it because of late frees",
		"100.0% of the shift", "late_free +20.00 MiB 20,971,520", "at event 1 of A and 1 of B")
	wantText(t, runOK(t, "diff", a, a), "There is no difference")
	wantText(t, runWithStdin(t, lateFrees, "diff", "-", a, "--policy", "bfc").stdout, "under bfc", "fell by 20.00 MiB")
	wantText(t, runOK(t, "diff", a, b, "--limit", "30MiB"), "failed requests", "that of B 1.", "It then has 1 OOM more")
	wantText(t, runOK(t, "diff", a, a, "--json"), `"causes": []`, `"trace_sha256"`)
}

func TestDiffOpensWithAShortVerdict(t *testing.T) {
	for _, pair := range []string{"gc", "sync", "retain"} {
		text := runOK(t, "diff", testfiles.Path(t, "traces/logger-"+pair+"-quiet.arrow"), testfiles.Path(t, "traces/logger-"+pair+"-logged.arrow"))
		verdict, _, _ := strings.Cut(text, "\nThe peaks\n")
		const headings = 2
		lines := strings.FieldsFunc(verdict, func(r rune) bool { return r == '\n' })
		if len(lines) > headings+8 || strings.Count(text, "What to do:") != 1 || !strings.Contains(verdict, "What to do:") {
			t.Errorf("the verdict is:\n%s", verdict)
		}
	}
}

func TestDiffAsAGate(t *testing.T) {
	quiet, logged := testfiles.Path(t, "traces/logger-retain-quiet.arrow"), testfiles.Path(t, "traces/logger-retain-logged.arrow")
	if got := runWithStdin(t, "", "diff", quiet, logged, "--fail-above", "2%"); got.status != 1 {
		t.Errorf("the status is %d", got.status)
	} else {
		wantText(t, got.stdout, "FAILED: the requested peak grew by more than the 4.18 MiB allowed, most of all at logger.py:55")
	}
	wantText(t, runOK(t, "diff", logged, quiet, "--fail-above", "0"), "Passed")
	a, b := testfiles.Write(t, "a.csv", promptFrees), testfiles.Write(t, "b.csv", lateFrees)
	failing := testfiles.Write(t, "c.csv", promptFrees+"oom,,20GiB\n")
	if got := runWithStdin(t, "", "diff", a, failing, "--fail-above", "50%"); got.status != 1 || !strings.Contains(got.stdout, "FAILED: B ran out of memory, and A did not.") {
		t.Errorf("a run that starts to fail: %+v", got)
	}
	for amount, want := range map[string]int{"100%": 0, "99.9%": 1, "20MiB": 0, "20971519B": 1, "2": 2, "-1%": 2, "NaN%": 2, "much": 2, "": 2} {
		if got := runWithStdin(t, "", "diff", a, b, "--json", "--fail-above="+amount); got.status != want || want == 1 && !strings.Contains(got.stdout, `"failed": true`) {
			t.Errorf("--fail-above %s: status %d, want %d", amount, got.status, want)
		}
	}
}

func TestDiffComparesLikeDevices(t *testing.T) {
	write := func(name, rows string) string { return testfiles.Write(t, name, "op,id,size,device\n"+rows) }
	a, b := write("a.csv", "alloc,a,1000,0\nalloc,b,1000,0\nalloc,w,500,1\n"), write("b.csv", "alloc,a,1000,0\nalloc,w,4000,1\nalloc,x,4000,1\n")
	otherRank := write("c.csv", "alloc,a,2100,3\n")
	for want, args := range map[int64][]string{
		7500: {a, b}, -7500: {b, a}, -1000: {a, b, "--device", "0"}, 6000: {a, b, "--device", "0,cuda:1"}, -1500: {a, a, "--device", "0,1"}, 100: {a, otherRank},
	} {
		if got := runJSON[diffResult](t, append([]string{"diff"}, args...)...).PeakRequestedDelta; got != want {
			t.Errorf("%v: got %d, want %d", args, got, want)
		}
	}
	wantText(t, runOK(t, "diff", a, otherRank), "two different devices: device 0 of A with device 3 of B")
	wantError(t, []string{"diff", a, b, "--device", "0,"}, "is no device")
}

func TestDiffErrors(t *testing.T) {
	a := testfiles.Write(t, "a.csv", promptFrees)
	wantError(t, []string{"diff", a}, "diff takes A B")
	wantError(t, []string{"diff", "-", "-"}, "only one")
	wantError(t, []string{"diff", a, "absent.csv"}, "absent.csv")
}

type diffResult struct {
	PeakRequestedDelta int64 `json:"peak_requested_delta_bytes"`
	Summary            []string
	Causes             []struct {
		Cause diff.Name
		Bytes int64
	}
	Experiment struct {
		Share *float64 `json:"share"`
	}
}

// wantCause checks a pair of real runs that differ in one logging line, both ways round.
func wantCause(t *testing.T, quiet, logged string, cause diff.Name, words ...string) {
	t.Helper()
	for _, paths := range [][]string{{quiet, logged}, {logged, quiet}} {
		r := runJSON[diffResult](t, "diff", paths[0], paths[1])
		if len(r.Causes) != 1 || r.Causes[0].Cause != cause || r.Causes[0].Bytes != r.PeakRequestedDelta {
			t.Fatalf("%v: got %+v, want %s alone", paths, r.Causes, cause)
		}
		if share := *r.Experiment.Share; share < 0.95 || share > 1.05 {
			t.Errorf("%v: the experiment reproduces %v of the shift", paths, share)
		}
		wantText(t, strings.Join(r.Summary, " "), words...)
	}
}

func TestWithOutsideDataDiffOfSnapshots(t *testing.T) {
	path := func(name string) string { return testfiles.Shared(t, "recordings/logger/"+name+".pickle.gz") }
	wantCause(t, path("cycle-none"), path("cycle-before"), diff.LateFree,
		"logger_pairs.py:11", "garbage collector", "inferred", "at least 16 times", "logger_pairs.py:25 (forward), by its call of memory_allocated()")
	wantCause(t, path("sync-quiet"), path("sync-logged"), diff.StreamWait, "logger_pairs.py:47")
	wantCause(t, path("retain-quiet"), path("retain-logged"), diff.LateFree, "logger_pairs.py:59", "loss.item()")
	wantText(t, runOK(t, "diff", path("plain-quiet"), path("plain-logged")), "no difference")
	wantText(t, runOK(t, "diff", path("cycle-none-nogc"), path("cycle-both-nogc")), "no difference")
}

func TestDiffOfBundledLoggerPairs(t *testing.T) {
	path := func(name string) string { return testfiles.Path(t, "traces/logger-"+name+".arrow") }
	wantCause(t, path("gc-quiet"), path("gc-logged"), diff.LateFree,
		"logger.py:16", "The garbage collector freed them.", "logger.py:34 (collector), by its call of memory_allocated()")
	wantCause(t, path("sync-quiet"), path("sync-logged"), diff.StreamWait, "logger.py:43")
	wantCause(t, path("retain-quiet"), path("retain-logged"), diff.LateFree, "logger.py:55")
}
