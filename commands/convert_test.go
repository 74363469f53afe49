package commands

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

const twoDevicesCSV = "op,id,size,device,reserved\nalloc,a,100,0,\nalloc,a,3073,1,2097152\nalloc,b,7,1,\nstep,,,1,\nfree,a,,1,\noom,,9000,1,\n"

type infoFigures struct {
	Device, Events, Steps, OOMs int64
	Requested                   int64  `json:"peak_requested_bytes"`
	Reserved                    *int64 `json:"peak_reserved_bytes"`
}

func TestInfoTakesTheDeviceThatFailed(t *testing.T) {
	path := testfiles.Write(t, "two.csv", twoDevicesCSV)
	got := runJSON[infoFigures](t, "info", path)
	if got.Device != 1 || got.Events != 5 || got.Steps != 1 || got.OOMs != 1 || got.Requested != 3080 || *got.Reserved != 2097152 {
		t.Errorf("got %+v", got)
	}
	if replayed := runJSON[infoFigures](t, "replay", path); replayed.Events != got.Events {
		t.Errorf("replay counts %d events and info %d", replayed.Events, got.Events)
	}
	if got := runJSON[infoFigures](t, "info", path, "--device", "0"); got.Events != 1 || got.Steps != 0 || got.Reserved != nil {
		t.Errorf("device 0: %+v", got)
	}
	wantText(t, runOK(t, "info", path), "2 allocations, 1 free, 1 OOM, 1 step", "requested 3.01 KiB 3,080", "allocated not recorded", "which ran out of memory")
}

func TestConversionsKeepThePeak(t *testing.T) {
	dir := t.TempDir()
	arrow := filepath.Join(dir, "run.arrow")
	wantText(t, runOK(t, "import", testfiles.Write(t, "two.csv", twoDevicesCSV), "-o", arrow), "6 rows")
	for name, source := range map[string]string{
		"a.csv": "csv", "a.CSV.gz": "csv", "a.feather": "csv", "a.pickle": "pytorch-snapshot", "a.minimalloc.csv": "minimalloc-csv",
	} {
		path := filepath.Join(dir, name)
		runOK(t, "export", arrow, "-o", path)
		got := runJSON[struct {
			infoFigures
			Meta struct{ Source string }
		}](t, "info", path)
		if got.Requested != 3080 || got.Meta.Source != source {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if got := runWithStdin(t, twoDevicesCSV, "export", "-", "--device", "0", "-o", "-"); got.stdout != "op,id,size,stream\nalloc,a,100,\n" {
		t.Errorf("got %+v", got)
	}
}

func TestConversionErrorsLoseNothing(t *testing.T) {
	good, bad := testfiles.Write(t, "good.csv", twoDevicesCSV), testfiles.Write(t, "bad.csv", "op,id,size\nfree,x,\n")
	old := testfiles.Write(t, "old.arrow", "kept")
	wantError(t, []string{"import", bad, "-o", old}, "bad.csv", "row 2")
	wantError(t, []string{"export", good, "--device", "5", "--format", "csv", "-o", old}, "no device 5")
	wantError(t, []string{"export", good, "-o", good}, "will not be overwritten")
	wantError(t, []string{"import", good}, "-o FILE")
	wantError(t, []string{"import", good, "-o", old + ".csv"}, "allocsim export")
	wantError(t, []string{"export", good, "-o", old + ".xlsx"}, "arrow, csv, minimalloc, perfetto, snapshot")
	host := testfiles.Write(t, "host.csv", "op,id,size,device\nalloc,a,8,cpu\n")
	wantError(t, []string{"export", host, "--format", "snapshot", "-o", old}, "host memory only")
	entries, _ := os.ReadDir(filepath.Dir(old))
	if content, _ := os.ReadFile(old); string(content) != "kept" || len(entries) != 1 {
		t.Errorf("the old output holds %q, beside %v", content, entries)
	}
}

func TestControlCharactersOfAFileStayOffTheTerminal(t *testing.T) {
	profile := `{"deviceProperties":[{"id":0,"name":"\u001b[2J"}],"traceEvents":[{"name":"[memory]","ts":1,"args":{"Device Type":1,"Bytes":512}}]}`
	for _, content := range []string{profile, "op,id,size\nfree,\x1b[2J,\n"} {
		got := runWithStdin(t, content, "info", "-")
		if all := got.stdout + got.stderr; strings.Contains(all, "\x1b") || !strings.Contains(all, `\x1b[2J`) {
			t.Errorf("printed %q", all)
		}
	}
}

func TestExportNamesTheFlagsThatReplayItAsRecorded(t *testing.T) {
	type figures struct {
		OOMs     int64
		Reserved int64 `json:"peak_reserved_bytes"`
	}
	b := trace.NewBuilder()
	b.Meta = trace.Meta{Allocator: "caching", Settings: "expandable_segments:True", GPUs: []trace.GPU{{LimitBytes: 64 << 20, TotalBytes: 1 << 30}}}
	err := errors.Join(b.Add(trace.Event{ID: 1, Size: 30 << 20}), b.Add(trace.Event{Kind: trace.OOM, Size: 50 << 20}))
	built, finishErr := b.Finish()
	var file strings.Builder
	if err := errors.Join(err, finishErr, trace.Write(t.Context(), &file, built)); err != nil {
		t.Fatal(err)
	}
	recorded, exported := testfiles.Write(t, "run.arrow", file.String()), filepath.Join(t.TempDir(), "run.csv")
	_, flags, _ := strings.Cut(runWithStdin(t, "", "export", recorded, "-o", exported).stderr, "as recorded, add ")
	got := runJSON[figures](t, append([]string{"replay", exported}, strings.Fields(flags)...)...)
	if want := (figures{1, 40 << 20}); got != want {
		t.Errorf("with %q the CSV replays to %+v, want %+v", flags, got, want)
	}
}

func TestExportOfTheDriversCallsNamesTheirPolicy(t *testing.T) {
	type figures struct {
		Reserved int64 `json:"peak_reserved_bytes"`
	}
	recorded, exported := testfiles.Path(t, "traces/cuda-particles.arrow"), filepath.Join(t.TempDir(), "run.pickle")
	_, flags, _ := strings.Cut(runWithStdin(t, "", "export", recorded, "-o", exported).stderr, "as recorded, add ")
	flags, _, _ = strings.Cut(flags, "\n")
	if got, want := runJSON[figures](t, append([]string{"replay", exported}, strings.Fields(flags)...)...), runJSON[figures](t, "replay", recorded); got != want {
		t.Errorf("with %q the snapshot replays to %+v, want %+v", flags, got, want)
	}
}

func TestExportSaysWhatTheFormatLeavesOut(t *testing.T) {
	for name, want := range map[string]string{
		"run.pickle": "can differ from the recording, because the snapshot format leaves out: the beginnings and ends of CUDA graphs",
		"run.csv":    "the csv format leaves out: stacks\n",
		"run.arrow":  "",
		"run.json":   "",
	} {
		got := runWithStdin(t, "", "export", testfiles.Path(t, "traces/cuda-graphs.arrow"), "-o", filepath.Join(t.TempDir(), name))
		if !strings.Contains(got.stderr, want) || want == "" && got.stderr != "" {
			t.Errorf("%s: %q", name, got.stderr)
		}
	}
}

// The snapshot ran under a memory fraction that it does not record.
func TestExportDoesNotPromiseOOMsThatItCannotRepeat(t *testing.T) {
	got := runWithStdin(t, "", "export", testfiles.Path(t, "replay/testdata/churn1-limit-maxsplit.pickle.gz"), "-o", filepath.Join(t.TempDir(), "run.csv"))
	wantText(t, got.stderr, "can differ from the recording", "other requests may fail", "with the recorded settings, add --policy caching:max_split_size_mb:64")
}
