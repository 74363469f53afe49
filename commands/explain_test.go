package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/golden"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

// TestTheManualsExamples runs each command of the pages, and looks for the output shown below it.
func TestTheManualsExamples(t *testing.T) {
	t.Chdir(testfiles.Path(t, "."))
	var examples []string
	for name, least := range map[string]int{
		"README.md": 3, "docs/explain.md": 5, "docs/changes.md": 1, "docs/compare.md": 1, "docs/diff.md": 1, "docs/plan.md": 1,
		"docs/scale.md": 1, "docs/tune.md": 1,
	} {
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		found := strings.Split(strings.ReplaceAll(string(page), "\r", ""), "\n$ allocsim ")[1:]
		if examples = append(examples, found...); len(found) < least {
			t.Fatalf("%s has %d commands", name, len(found))
		}
	}
	for _, example := range examples {
		example, _, _ = strings.Cut(example, "\n```")
		command, shown, _ := strings.Cut(example, "\n")
		output := runOK(t, strings.Fields(command)...)
		for part := range strings.SplitSeq(shown, "...") {
			wantText(t, output, strings.Join(strings.Fields(part), " "))
		}
	}
}

type explained struct {
	PeakReserved int64 `json:"peak_reserved_bytes"`
	OOMs         int64
	Ledger       map[string]int64 `json:"ledger"`
	At           struct {
		Event    int64
		Reserved int64 `json:"reserved_bytes"`
	}
	Failures []struct {
		Cause string
		Event int64
	}
	Remedies struct {
		Changes []struct{ Flags string }
	}
	Descriptions []struct {
		Tail int64 `json:"unsplit_tail_bytes"`
	}
	Activation *int64 `json:"activation_bytes"`
}

func (e explained) ledgerSum() (sum int64) {
	for _, bytes := range e.Ledger {
		sum += bytes
	}
	return sum
}

func TestExplainLedgerIsThePeakOfReplay(t *testing.T) {
	for _, name := range []string{"cuda-graphs.arrow", "side-streams.arrow", "jax-training.arrow", "cuda-particles.arrow", "dispose-loop.csv"} {
		for _, flags := range [][]string{nil, {"--policy", "slab"}, {"--from", "100", "--to", "200"}} {
			args := append([]string{testfiles.Path(t, "traces/"+name)}, flags...)
			got, want := runJSON[explained](t, append([]string{"explain"}, args...)...), runJSON[explained](t, append([]string{"replay"}, args...)...)
			if got.PeakReserved != want.PeakReserved || got.ledgerSum() != want.PeakReserved {
				t.Errorf("%v: a peak of %d and a ledger of %d, want %d", args, got.PeakReserved, got.ledgerSum(), want.PeakReserved)
			}
		}
	}
}

const holeTrace = "op,id,size\nalloc,a,4864\nalloc,b,256\nfree,a,\nalloc,c,3073\n"

func TestExplainAt(t *testing.T) {
	path := testfiles.Write(t, "hole.csv", holeTrace)
	if got := runJSON[explained](t, "explain", path, "--policy", "bfc", "--at", "3"); got.Ledger["rounding"] != 255 || got.Ledger["unsplit_tails"] != 1536 || got.ledgerSum() != got.At.Reserved {
		t.Errorf("%+v", got)
	}
	if got := runJSON[explained](t, "explain", path, "--at", "peak-requested"); got.At.Event != 1 || got.Ledger["in_use"] != 5120 {
		t.Errorf("%+v", got)
	}
}

func TestExplainedRemedyHoldsInAReplay(t *testing.T) {
	args := []string{testfiles.Path(t, "traces/gpt2-snapshot.arrow"), "--limit", "7GiB"}
	got := runJSON[explained](t, append([]string{"explain"}, args...)...)
	replayed := runJSON[struct{ OOMs int }](t, append(append([]string{"replay"}, args...), strings.Fields(got.Remedies.Changes[0].Flags)...)...)
	if len(got.Failures) == 0 || replayed.OOMs != 0 {
		t.Errorf("%d failures, and %d with %+v", len(got.Failures), replayed.OOMs, got.Remedies.Changes[0])
	}
}

func TestExplainSaysWhatATraceLacks(t *testing.T) {
	inTempFolder(t, map[string]string{"hole.csv": holeTrace, "empty.csv": "op,id,size\n", "quiet.log": "[I] [TRT] Loaded engine size: 13 MiB\n"})
	wantTranscript(t, "explain hole.csv --by layer", "explain hole.csv --by site", "explain hole.csv --by stream", "explain hole.csv --by size", "explain hole.csv --by kind",
		"explain empty.csv", "explain empty.csv --limit 1GiB", "explain quiet.log")
}

func TestExplainReadsPastedText(t *testing.T) {
	got := runWithStdin(t, "Allocator (evil\x1b[2J\x07) ran out of memory trying to allocate 1.0KiB\nLimit: 2048\nInUse: 2000\n", "explain", "-")
	if golden.Check(t, "control-characters", got.stdout); strings.ContainsAny(got.stdout, "\x1b\x07") {
		t.Errorf("%q", got.stdout)
	}
}

func TestExplainSplitsTheBlocksOfALogThatIsATrace(t *testing.T) {
	log := `I __LOG_MEMORY__ MemoryLogTensorAllocation { step_id: 1 kernel_name: "k" tensor { allocation_description { requested_bytes: 3073 ` +
		`allocated_bytes: 4864 allocator_name: "GPU_0_bfc" allocation_id: 1 ptr: 4096 } } }` + "\n"
	if got := runJSON[explained](t, "explain", testfiles.Write(t, "tf.log", log)); len(got.Descriptions) != 1 || got.Descriptions[0].Tail != 1536 || got.PeakReserved == 0 {
		t.Errorf("%+v", got)
	}
}

func TestExplainRefuses(t *testing.T) {
	path, message := testfiles.Write(t, "hole.csv", holeTrace), testfiles.Path(t, "docs/examples/oom.txt")
	for want, args := range map[string][]string{
		"not one of layer":           {path, "--by", "colour"},
		"not one of peak-reserved":   {path, "--at", "peak"},
		"has no event 9":             {path, "--at", "9"},
		"lies outside":               {path, "--at", "0", "--from", "2"},
		"--top must be at least 1":   {path, "--top", "0"},
		"--limit needs a trace":      {message, "--limit", "1G"},
		"--by site needs a trace":    {message, "--by", "site"},
		"is not a size":              {"--size", "many"},
		"an out-of-memory message":   {testfiles.Write(t, "notes.txt", "all is well")},
		"free of id \"x\", which is": {testfiles.Write(t, "bad.csv", "op,id,size\nfree,x,\n")},
	} {
		wantError(t, append([]string{"explain"}, args...), want)
	}
}

func TestWithOutsideDataExplainPublicLogs(t *testing.T) {
	folder := testfiles.Shared(t, "public")
	for name, want := range map[string]string{"tf2-a100-3gib.log": "fragmentation", "tf2-a100-conv.log": "capacity", "tf2-windows-2020.log": "capacity"} {
		if got := runJSON[explained](t, "explain", filepath.Join(folder, "tf-bfc-oom", name)); len(got.Failures) != 1 || got.Failures[0].Cause != want {
			t.Errorf("%s: %+v", name, got.Failures)
		}
	}
	for name, want := range map[string]int64{"trt8.2-mnist": 2409473, "trt8.6-mnist": 1004032, "trt8-python-several-builds": 75497476, "trt10.16-mnist": 2007552} {
		if got := runJSON[explained](t, "explain", filepath.Join(folder, "trtexec", name+".log.gz")); got.Activation == nil || *got.Activation != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestALineToPasteDoesNotNameStandardInput(t *testing.T) {
	wantText(t, runWithStdin(t, "id,lower,upper,size\na,0,2,4\nb,1,3,4\n", "explain", "-").stdout, "allocsim plan your_problem.csv")
}

// Reading a large snapshot again as text would take a minute.
func TestABrokenSnapshotIsNotReadAgainAsALog(t *testing.T) {
	const line = `I __LOG_MEMORY__ MemoryLogTensorAllocation { tensor { allocation_description { requested_bytes: 3073 allocated_bytes: 3328 allocator_name: "GPU_0_bfc" } } }`
	wantError(t, []string{"explain", testfiles.Write(t, "cut.pickle", "\x80\x04\x8e\x00\x10\x00\x00\x00\x00\x00\x00\n"+line+"\n")}, "cut.pickle")
}
