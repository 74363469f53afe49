package commands

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

type scaleOutput struct {
	Requested int64 `json:"peak_requested_bytes"`
	Reserved  int64 `json:"peak_reserved_bytes"`
	OOMs      int64 `json:"ooms"`
	Largest   int64 `json:"largest"`
	Fits      *bool `json:"fits"`
}

// onSmallRuns returns a command line with the bundled runs between its first words and its flags.
func onSmallRuns(t *testing.T, command []string, flags ...string) []string {
	for _, name := range []string{"batch2", "batch4", "batch6"} {
		command = append(command, testfiles.Path(t, "traces/scale/"+name+".arrow"))
	}
	return slices.Concat(command, []string{"--param", "batch=2,4,6"}, flags)
}

func scaleLine(t *testing.T, flags ...string) []string {
	return onSmallRuns(t, []string{"scale"}, flags...)
}

func TestScaleWritesAnOrdinaryTrace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "b32.arrow")
	real := runJSON[scaleOutput](t, "replay", testfiles.Path(t, "traces/scale/batch32.arrow"))
	predicted := runJSON[scaleOutput](t, scaleLine(t, "--to", "batch=32", "-o", path)...)
	if replayed := runJSON[scaleOutput](t, "replay", path); replayed != real || predicted.Reserved != real.Reserved || predicted.Requested != real.Requested {
		t.Errorf("predicted %+v, replayed %+v, real %+v", predicted, replayed, real)
	}
	for _, command := range []string{"explain", "tune", "compare"} {
		wantText(t, runOK(t, command, path), "predicted for batch=32")
	}
}

func TestScaleWritesTheGPUThatWasAskedAbout(t *testing.T) {
	path := filepath.Join(t.TempDir(), "b64.arrow")
	predicted := runJSON[scaleOutput](t, scaleLine(t, "--to", "batch=64", "--device-memory", "24GiB", "-o", path)...)
	if replayed := runJSON[scaleOutput](t, "replay", path); predicted.OOMs == 0 || replayed.OOMs != predicted.OOMs {
		t.Errorf("predicted %+v, replayed %+v", predicted, replayed)
	}
}

func TestScaleBeyondTheRecordedGPUIsNotCutOff(t *testing.T) {
	if got := runJSON[scaleOutput](t, scaleLine(t, "--to", "batch=1000")...); got.OOMs > 0 || got.Reserved < 300<<30 || *got.Fits {
		t.Errorf("got %+v", got)
	}
}

func TestScaleLargest(t *testing.T) {
	if got := runJSON[scaleOutput](t, scaleLine(t, "--largest", "batch", "--limit", "8GiB")...); got.Largest != 19 || got.OOMs > 0 {
		t.Errorf("got %+v", got)
	}
	if got := runJSON[scaleOutput](t, scaleLine(t, "--to", "batch=20", "--limit", "8GiB")...); got.OOMs == 0 || *got.Fits {
		t.Errorf("one more: %+v", got)
	}
	wantText(t, runOK(t, scaleLine(t, "--largest", "batch", "--device-memory", "24GiB")...),
		"The largest batch that fits a GPU of 24.00 GiB is 57.", "The CUDA context and libraries took 742.00 MiB", "paged", "train.py:")
	wantText(t, runOK(t, scaleLine(t, "--largest", "batch", "--limit", "100MiB")...), "No batch fits a limit of 100.00 MiB")
}

func TestScaleOffersRunOnlyToAPyTorchProgram(t *testing.T) {
	for framework, offered := range map[string]bool{"pytorch": true, "cupy": false} {
		line := []string{"scale", "--param", "batch=2,4,6", "--largest", "batch", "--limit", "1GiB", "--policy", "caching"}
		for _, batch := range []int64{2, 4, 6} {
			p := programtest.New(t)
			p.Meta().Framework = framework
			p.Free("", p.Alloc(batch*10*units.MiB, "a.py:1:first"))
			p.Alloc(2*units.MiB, "a.py:2:pin")
			p.Alloc(batch*20*units.MiB, "a.py:3:second")
			line = append(line, writeProgram(t, p))
		}
		if text := runOK(t, line...); strings.Contains(text, "allocsim run") != offered {
			t.Errorf("%s: %s", framework, text)
		}
	}
}

func TestScaleFigure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "batch.svg")
	runOK(t, scaleLine(t, "--largest", "batch", "--limit", "8GiB", "--plot", path)...)
	drawn, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(drawn), "Peak memory against batch", "limit, 8.00 GiB", "measured", "batch=19")
	wantText(t, runOK(t, onSmallRuns(t, []string{"plot", "scale"}, "--to", "batch=32", "--data", "-")...),
		"measured,2,1341905944,1742733312", "predicted,2,1341905944,1742733312", "predicted,32,")
}

func TestScaleErrors(t *testing.T) {
	wantError(t, scaleLine(t), "--to batch=N, or --largest batch")
	wantError(t, scaleLine(t, "--to", "size=3"), `no parameter "size"`)
	wantError(t, scaleLine(t, "--to", "batch=3.5"), "whole number")
	wantError(t, scaleLine(t, "--to", "batch=3", "--to", "batch=4"), "given twice")
	wantError(t, scaleLine(t, "--to", "batch=3", "--largest", "batch"), "cannot search")
	wantError(t, scaleLine(t, "--largest", "batch", "--limit", "none"), "--device-memory SIZE")
	wantError(t, scaleLine(t, "--largest", "batch", "--device-memory", "1MiB"), "has no room")
	wantError(t, scaleLine(t, "--to", "batch=3", "--steps", "2"), "these arguments are traces")
	wantError(t, scaleLine(t, "--to", "batch=3", "-o", testfiles.Path(t, "traces/scale/batch2.arrow")), "will not be overwritten")
	wantError(t, []string{"scale", "a.arrow", "--to", "batch=3"}, "--param batch=2,4,6")
	wantError(t, []string{"scale", "--param", "batch=2,4", "--to", "batch=9", "--", "python", "train.py", "{batch}"}, "too few runs")
	wantError(t, []string{"scale", "--param", "batch=2,4,6", "--to", "batch=9", "--", "go", "version"}, "has no {batch}")
}
