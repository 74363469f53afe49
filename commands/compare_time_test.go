package commands

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

// seesaw needs 60 MiB at once. A pool that has only that much must give one of its two segments back for each request.
var seesaw = "op,id,size,stream\n" + strings.Repeat("alloc,a,41943040,1\nfree,a,,\nalloc,b,62914560,2\nfree,b,,\n", 20)

func TestCompareRanksByTheFastLimit(t *testing.T) {
	args := []string{"compare", testfiles.Write(t, "t.csv", seesaw), "--policy", "direct", "--policy", "caching"}
	rows := runJSON[comparisonOutput](t, args...).Results
	direct, caching := rows[0], rows[1]
	if direct.FastLimitBytes != nil || direct.FastRank != nil || *direct.MinLimitBytes != 60*units.MiB || *direct.AtMinLimit.Slowdown <= 0.01 {
		t.Errorf("direct is never fast: %+v", direct)
	}
	if *caching.FastLimitBytes != 100*units.MiB || *caching.FastRank != 1 || *caching.MinLimitBytes != 60*units.MiB || *caching.FastLimitRatio != 100.0/60 {
		t.Errorf("caching is fast once it holds both segments: %+v", caching)
	}
	if caching.AtFastLimit.DeviceCalls.Total() != 2 || caching.AtMinLimit.DeviceCalls.Total() != 79 || *caching.AtFastLimit.Slowdown != 0 || !caching.Pace.Assumed {
		t.Errorf("each limit has the figures of its own replay: %+v, %+v", caching.AtFastLimit, caching.AtMinLimit)
	}
	budget := fmt.Sprintf("%f%%", 101**caching.AtMinLimit.Slowdown)
	if got := runJSON[comparisonOutput](t, append(args, "--budget", budget)...).Results[1]; *got.FastLimitBytes != 60*units.MiB {
		t.Errorf("within a budget of %s: %+v", budget, got)
	}
}

func TestPyTorchBeatsSlabAndDirectOnARealTraining(t *testing.T) {
	rows := runJSON[comparisonOutput](t, "compare", testfiles.Path(t, "traces/gpt2-snapshot.arrow"), "--policy", "caching", "--policy", "slab", "--policy", "direct").Results
	if *rows[0].FastRank != 1 || rows[1].FastRank != nil || rows[2].FastRank != nil || *rows[2].MinLimitBytes > *rows[0].MinLimitBytes {
		t.Errorf("%+v", rows)
	}
}

func TestNoLimitIsBelowItsBound(t *testing.T) {
	for _, frees := range []string{"recorded", "immediate", "queue=1"} {
		for _, row := range runJSON[comparisonOutput](t, "compare", testfiles.Write(t, "t.csv", heldByAStream), "--frees", frees).Results {
			want := map[string]int64{"recorded": 40, "immediate": 40, "queue=1": 80}[frees] * units.MiB
			if row.LimitBoundBytes != want || *row.MinLimitBytes < want {
				t.Errorf("%s, %s: the bound is %d and the limit %d", frees, row.Policy, row.LimitBoundBytes, *row.MinLimitBytes)
			}
		}
	}
}

func TestLedgersAreTakenAtOneMoment(t *testing.T) {
	rows := runJSON[comparisonOutput](t, "compare", testfiles.Path(t, "traces/resnet18-snapshot.arrow")).Results
	for _, row := range rows {
		if got := row.CommonLedger.InUse + row.CommonLedger.AwaitingFree; got != row.LowerBoundBytes {
			t.Errorf("%s: %d bytes are requested, want the peak, %d", row.Policy, got, row.LowerBoundBytes)
		}
	}
}

func TestIgnoringTheGraphsPoolsIsMarked(t *testing.T) {
	rows := runJSON[comparisonOutput](t, "compare", testfiles.Path(t, "traces/cuda-graphs.arrow"), "--policy", "caching", "--policy", "cupy").Results
	if slices.Contains(rows[0].Flags, "ignores-pools") || !slices.Contains(rows[1].Flags, "ignores-pools") {
		t.Error(rows[0].Flags, rows[1].Flags)
	}
}

func paperArgs(t *testing.T) []string {
	return []string{
		testfiles.Write(t, "a.csv", seesaw), testfiles.Write(t, "b.csv", "op,id,size\nalloc,a,2097152\n"),
		"--policy", "caching", "--policy", "caching:large_segment_size_mb=12", "--policy", "direct",
		"--name", "Ours=caching:large_segment_size_mb:12", "--name", "See & saw=a",
	}
}

func plotted(t *testing.T, args ...string) (svg string, data [][]string) {
	dir := t.TempDir()
	figure, numbers := filepath.Join(dir, "f.svg"), filepath.Join(dir, "f.csv")
	runOK(t, append([]string{"plot"}, append(args, "-o", figure, "--data", numbers)...)...)
	picture, err := os.ReadFile(figure)
	text, dataErr := os.ReadFile(numbers)
	data, csvErr := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil || dataErr != nil || csvErr != nil {
		t.Fatal(err, dataErr, csvErr)
	}
	return string(picture), data
}

func TestBarsShowThePapersTable(t *testing.T) {
	svg, data := plotted(t, append([]string{"bars"}, paperArgs(t)...)...)
	wantText(t, svg, "Ours", "See &amp; saw", "no fast limit")
	if len(data) != 16 || data[14][0] != "geometric mean" || data[14][4] != "3.162278" || data[15][4] != "" {
		t.Errorf("%q", data)
	}
}

func TestTheFrontierFallsToNothingAtTheFastLimit(t *testing.T) {
	path := testfiles.Write(t, "t.csv", seesaw)
	_, data := plotted(t, "frontier", path, "--policy", "caching")
	if data[1][2] != "62914560" || len(data) < 10 {
		t.Fatalf("%q", data)
	}
	for _, row := range data[1:] {
		if limit, _ := units.ParseSize(row[2]); limit >= 100*units.MiB != (row[4] == "0.000000") {
			t.Errorf("%q", row)
		}
	}
	wantError(t, []string{"plot", "frontier", path, "--limit", "1GiB", "--data", "-"}, "it takes none")
	wantError(t, []string{"plot", "frontier", testfiles.Write(t, "empty.csv", "op,id,size\n"), "--data", "-"}, "nothing to draw")
}

func TestAPolicyThatSeesAheadIsMarkedAndNotRanked(t *testing.T) {
	args := []string{"compare", testfiles.Write(t, "t.csv", outgrown), "--policy", "planned", "--policy", "caching"}
	rows := runJSON[comparisonOutput](t, args...).Results
	if oracle := rows[0]; *oracle.FastLimitBytes != 60*units.MiB || oracle.FastRank != nil || !slices.Contains(oracle.Flags, "sees-ahead") || *rows[1].FastRank != 1 {
		t.Errorf("%+v", rows)
	}
}

func TestCompareKeepsTheBoundOfARecordingThatFailed(t *testing.T) {
	inTraces(t)
	args := []string{"compare", "cuda-particles.arrow", "--policy", "caching"}
	if row := runJSON[comparisonOutput](t, args...).Results[0]; row.OOMs != 1 || *row.MinLimitBytes < units.TiB {
		t.Errorf("%+v", row)
	}
	wantTranscript(t, strings.Join(args, " "))
}

// A limit refuses a whole new segment, where the GPU is asked only for the pages that are missing.
func TestExpandableSegmentsAreRankedByTheGPUThatTheyNeed(t *testing.T) {
	const expandable = "caching:expandable_segments=true"
	path := testfiles.Path(t, "traces/large/llama-1b-varying.arrow")
	rows := runJSON[struct {
		Results []struct {
			Fast  int64 `json:"fast_limit_bytes"`
			Cap   int64 `json:"fast_cap_bytes"`
			Rank  int   `json:"fast_rank"`
			Flags []string
		}
	}](t, "compare", path, "--policy", expandable, "--policy", "caching").Results
	if rows[0].Rank != 1 || !slices.Equal(rows[0].Flags, []string{"no-cap"}) || len(rows[1].Flags) > 0 {
		t.Fatalf("the rows are %+v", rows)
	}
	type replayed struct {
		Peak     int64 `json:"peak_reserved_bytes"`
		Returned int64 `json:"returned_bytes"`
	}
	free := runJSON[replayed](t, "replay", path, "--policy", expandable)
	capped := runJSON[replayed](t, "replay", path, "--policy", expandable, "--limit", fmt.Sprint(rows[0].Fast))
	if got := runJSON[replayed](t, "replay", path, "--policy", expandable, "--limit", fmt.Sprint(rows[0].Cap)); got != free {
		t.Errorf("under the cap of %d the replay gives %+v, and with no limit %+v", rows[0].Cap, got, free)
	}
	if rows[0].Fast > free.Peak || capped.Returned <= free.Returned {
		t.Errorf("the fast limit is %d; with no limit the replay gives %+v, and with that one %+v", rows[0].Fast, free, capped)
	}
}
