package commands

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/repeat"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

type priced struct {
	Answer, Notes []string
	Needed        int64 `json:"needed_bytes"`
	Changes       []struct {
		Change, Cost, How string
		Needed            int64 `json:"needed_bytes"`
		Saves             int64 `json:"saves_bytes"`
	}
	Unpriced string `json:"changes_unpriced"`
	WholeRun string `json:"whole_run_command"`
	Fit      struct {
		Fits    bool
		AtLeast bool  `json:"at_least"`
		Spare   int64 `json:"spare_bytes"`
		Changes []string
		Setting string
		Left    *int64 `json:"spare_with_changes_bytes"`
		Instead struct {
			Changes []string
			Policy  string
		} `json:"on_more_gpus"`
		MoreRanks string `json:"more_ranks_command"`
	}
}

func inRecordings(t *testing.T) { t.Chdir(testfiles.Path(t, "changes/testdata")) }

func explainPriced(t *testing.T, line string) priced {
	t.Helper()
	return runJSON[priced](t, strings.Fields("explain "+line)...)
}

func changeFlags(specs []string) (flags string) {
	for _, spec := range specs {
		flags += " --change " + spec
	}
	return flags
}

func TestEachPriceIsTheNeedOfTheChangedRun(t *testing.T) {
	inRecordings(t)
	for name, want := range map[string]string{
		"llama.arrow": "loss-chunks=8 accumulate=4 checkpoint precision=autocast precision=bfloat16 optimizer=8bit optimizer=sgd shard=8",
		"wide.arrow":  "optimizer=fused precision=bfloat16 optimizer=8bit optimizer=sgd shard=8",
	} {
		got := explainPriced(t, name)
		var specs []string
		for _, c := range got.Changes {
			specs = append(specs, c.Change)
			if need := explainPriced(t, name+" --change "+c.Change).Needed; need != c.Needed || c.Saves != got.Needed-need || 50*c.Saves < got.Needed || c.Cost == "" || c.How == "" {
				t.Errorf("%s needs %d, and %d as changed: %+v", name, got.Needed, need, c)
			}
		}
		if strings.Join(specs, " ") != want {
			t.Errorf("%s lists %q", name, specs)
		}
	}
}

func TestTheCheapestSetFitsAndHasNothingNeedless(t *testing.T) {
	inRecordings(t)
	for line, want := range map[string]string{
		"wide.arrow --device-memory 10GiB":   "optimizer=fused",
		"wide.arrow --limit 7GiB":            "precision=bfloat16",
		"wide.arrow --limit 2GiB":            "checkpoint shard=32",
		"gpt.arrow --device-memory 8GiB":     "loss-chunks=8 accumulate=2",
		"gpt.arrow --limit 4100MiB":          "optimizer=fused loss-chunks=8 accumulate=6 checkpoint=7",
		"llama.arrow --limit 5600MiB":        "loss-chunks=4",
		"convolutional.arrow --limit 700MiB": "accumulate=8",
	} {
		got := explainPriced(t, line).Fit
		if got.Fits || got.Left == nil || strings.Join(got.Changes, " ") != want {
			t.Errorf("%s: %+v", line, got)
			continue
		}
		if got.Setting != "" {
			line += " --policy caching:expandable_segments=true"
		}
		changed := explainPriced(t, line+changeFlags(got.Changes))
		if !changed.Fit.Fits || changed.Fit.Spare != *got.Left || 50**got.Left < changed.Needed {
			t.Errorf("%s leaves %d, but the changed run has %+v", line, *got.Left, changed.Fit)
		}
		// Without any one of them, there is less room than the least sure change asks for.
		for i := range got.Changes {
			fewer := explainPriced(t, line+changeFlags(slices.Delete(slices.Clone(got.Changes), i, i+1)))
			if got.Setting != "" && fewer.Fit.Spare > fewer.Needed/8 {
				t.Errorf("%s has %d to spare without %s", line, fewer.Fit.Spare, got.Changes[i])
			}
		}
	}
}

func TestAnAnswerWithACureIsShort(t *testing.T) {
	inRecordings(t)
	for _, line := range []string{"gpt.arrow --limit 4100MiB", "qwen3-trainer.arrow --limit 6GiB", "wide.arrow --limit 2GiB"} {
		wantShort(t, runOK(t, strings.Fields("explain "+line)...))
	}
}

func TestAShardedRunIsToldHowManyGPUsWouldDo(t *testing.T) {
	inRecordings(t)
	const sharded = "wide.arrow --change shard=2 --change optimizer=fused --limit "
	got := explainPriced(t, sharded+"4500MiB").Fit
	if !slices.Contains(got.Changes, "optimizer=sgd") || !slices.Contains(got.Instead.Changes, "shard=4") {
		t.Fatalf("%+v", got)
	}
	instead := "wide.arrow --change optimizer=fused --limit 4500MiB" + changeFlags(got.Instead.Changes)
	if got.Instead.Policy != "" {
		instead += " --policy " + got.Instead.Policy
	}
	if !explainPriced(t, instead).Fit.Fits {
		t.Errorf("%s does not fit", instead)
	}
	// This one was recorded as the only rank.
	const want = "allocsim capture --emulate h200 --ranks 16 -o emulated.arrow -- python3 fsdp_training.py"
	if got := explainPriced(t, "../../traces/fsdp-training.arrow --limit 500MiB"); got.Fit.MoreRanks != want || !slices.Contains(got.Answer, want) {
		t.Errorf("%+v", got.Fit)
	}
}

func TestDiffTellsCheckpointingFromALateFree(t *testing.T) {
	source := testfiles.Path(t, "changes/testdata/llama.arrow")
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		a, b string
		want bool
	}{{"optimizer=fused", "checkpoint", true}, {"checkpoint", "checkpoint=3", true}, {"checkpoint=3", "accumulate=2", false}} {
		for name, spec := range map[string]string{"a.arrow": c.a, "b.arrow": c.b} {
			runOK(t, "export", source, "--change", spec, "-o", name)
		}
		got := runJSON[struct{ Causes []struct{ Recomputed bool } }](t, "diff", "a.arrow", "b.arrow")
		if got.Causes[0].Recomputed != c.want {
			t.Errorf("%s against %s: %+v", c.a, c.b, got)
		}
	}
}

func TestOnlyAsManyLayersAreCheckpointedAsAreNeeded(t *testing.T) {
	inRecordings(t)
	// With batches of one sample, only checkpointing is left.
	const small = "gpt.arrow --change accumulate=6 --change loss-chunks=8 --change optimizer=fused --policy caching:expandable_segments=true"
	var last int
	for count := 2; count <= 6; count += 2 {
		need := explainPriced(t, fmt.Sprint(small, " --change checkpoint=", count)).Needed
		got := explainPriced(t, fmt.Sprint(small, " --limit ", need+need/25+4*units.MiB)).Fit.Changes
		layers, err := strconv.Atoi(strings.TrimPrefix(strings.Join(got, " "), "checkpoint="))
		if err != nil || layers > count || layers <= last {
			t.Errorf("with room for %d layers: %q", count, got)
		}
		last = layers
	}
}

func TestALongRunIsPricedOnAFewSteps(t *testing.T) {
	short := programtest.Open(t, testfiles.Path(t, "traces/transformer-training.arrow"))
	long, err := repeat.ToLength(t.Context(), short.Trace, 250_000, false)
	if err != nil {
		t.Fatal(err)
	}
	long.Meta.Framework = "pytorch"
	const setting = " --policy caching:expandable_segments=true"
	want, got := explainPriced(t, short.Trace.Name+setting), explainPriced(t, writeTrace(t, long)+setting)
	if len(got.Changes) != len(want.Changes) || !strings.Contains(strings.Join(got.Notes, " "), "priced on the first 3") {
		t.Fatalf("%+v, want %+v", got, want)
	}
	for i, c := range want.Changes {
		// Each round of the long run builds its model anew, and only the first model counts as parameters to shard.
		if off := got.Changes[i].Needed - c.Needed; max(off, -off) > c.Needed/50 && c.Change != "shard=8" {
			t.Errorf("%s needs %d in the long run, and %d in the short one", c.Change, got.Changes[i].Needed, c.Needed)
		}
	}
}

func TestChangesText(t *testing.T) {
	inRecordings(t)
	wantTranscript(t, "explain wide.arrow --device-memory 10GiB", "explain wide.arrow --device-memory 3.5GiB", "explain gpt.arrow --limit 100MiB",
		"explain qwen3-trainer.arrow --limit 6GiB", "explain ../../traces/cnn-training.arrow --limit 2GiB", "explain ../../traces/cnn-training.arrow --limit 3GiB",
		"diff llama.arrow --change checkpoint", "diff wide.arrow --change accumulate=2",
		"replay llama.arrow --change optimizer=fused --change optimizer=sgd", "replay llama.arrow --change checkpoint=all",
		"scale --param batch=2,4,6 --largest batch --emulate h100 --change checkpoint -- python train.py {batch}")
}

func TestEveryCommandThatReplaysTakesChanges(t *testing.T) {
	source := testfiles.Path(t, "changes/testdata/llama.arrow")
	t.Chdir(t.TempDir())
	const flags = " --change checkpoint --change loss-chunks=8"
	type peaks struct {
		Requested int64    `json:"peak_requested_bytes"`
		Reserved  int64    `json:"peak_reserved_bytes"`
		ChangedBy []string `json:"changed_by"`
		Options   struct {
			Outside int64 `json:"outside_pool_bytes"`
		}
	}
	replayed := func(path, flags string) peaks {
		return runJSON[peaks](t, append([]string{"replay", path}, strings.Fields("--device-memory 8GiB"+flags)...)...)
	}
	runOK(t, append([]string{"export", source, "-o", "changed.arrow"}, strings.Fields(flags)...)...)
	before, want, stored := replayed(source, ""), replayed(source, flags), replayed("changed.arrow", "")
	if fmt.Sprint(stored) != fmt.Sprint(want) || want.Options != before.Options || want.Requested > before.Requested*6/10 || len(want.ChangedBy) != 2 {
		t.Errorf("as it was %+v, changed %+v, and stored %+v", before, want, stored)
	}
	for _, command := range []string{"explain", "compare --policy caching --policy bfc", "tune", "plan", "diff", "export -o out.csv", "export -o out.minimalloc.csv", "report --policy caching -o out.html", "plot timeline -o out.svg --data out.data.csv"} {
		words := strings.Fields(command)
		output := runOK(t, slices.Concat(words, []string{source, "--json"}, strings.Fields(flags))...)
		if name := slices.IndexFunc(words, func(word string) bool { return word == "out.html" || word == "out.data.csv" }); name >= 0 {
			file, _ := os.ReadFile(words[name])
			output = string(file)
		}
		if !strings.HasPrefix(command, "export") && !strings.Contains(output, fmt.Sprint(want.Requested)) && !strings.Contains(output, units.Bytes(want.Requested)) {
			t.Errorf("%s does not have the changed peak, %d", command, want.Requested)
		}
	}
	if got := replayed("out.csv", "").Requested; got != want.Requested {
		t.Errorf("the CSV peaks at %d", got)
	}
}

func TestTheReportShowsTheChanges(t *testing.T) {
	page := runOK(t, "report", testfiles.Path(t, "changes/testdata/wide.arrow"), "--device-memory", "10GiB", "--policy", "caching", "-o", "-")
	for _, part := range []string{"Use the fused AdamW", "<code># Among the arguments of torch.optim.AdamW:\nfused=True,</code>", "Shard the model over 8 GPUs", "model.stack.blocks[:8]"} {
		if !strings.Contains(page, part) {
			t.Errorf("the page lacks %q", part)
		}
	}
}

func TestARecordingThatEndsAtAFailurePricesNothing(t *testing.T) {
	in := programtest.Open(t, testfiles.Path(t, "changes/testdata/llama.arrow"))
	out := trace.NewBuilderLike(in.Trace)
	out.Meta.GPUs[0].LimitBytes = 3 * units.GiB
	var held int64
	_ = changes.Program{Trace: in.Trace, Track: in.Track}.Each(t.Context(), trace.AllFields, func(_ int64, e *trace.Event) error {
		if held += e.Size * map[trace.Kind]int64{trace.Alloc: 1, trace.Free: -1}[e.Kind]; held > 3*units.GiB {
			e.Kind = trace.OOM
			_ = out.Add(*e)
			return os.ErrClosed
		}
		return out.Add(*e)
	})
	cut, err := out.Finish()
	if err != nil {
		t.Fatal(err)
	}
	got := explainPriced(t, writeTrace(t, cut))
	if !got.Fit.AtLeast || len(got.Changes)+len(got.Fit.Changes) > 0 || !strings.HasPrefix(got.WholeRun, "allocsim capture --emulate h100 -o emulated.arrow -- python") || !slices.Contains(got.Answer, got.WholeRun) ||
		strings.Contains(strings.Join(got.Answer, " "), "estimated") {
		t.Errorf("%+v", got)
	}
}
