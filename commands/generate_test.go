package commands

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAGeneratedTraceSaysThatItIsSynthetic(t *testing.T) {
	path := filepath.Join(t.TempDir(), "made.arrow")
	wantText(t, runOK(t, "generate", "--events", "500", "--live", "8", "--min-size", "1MiB", "--max-size", "1MiB", "--lifetimes", "steps", "-o", path),
		"500 events, synthetic, with a peak of 8.00 MiB")
	wantText(t, runOK(t, "compare", path, "--policy", "direct", "--from", "step:2"), "The trace is synthetic", "direct - 8.00 MiB 1.000")
}

func TestGenerateWritesTheSameBytesForTheSameFlags(t *testing.T) {
	made := runOK(t, "generate", "--events", "500", "-o", "-")
	if !strings.HasPrefix(made, "ARROW1") || made != runOK(t, "generate", "--events", "500", "-o", "-") || made == runOK(t, "generate", "--events", "500", "--seed", "2", "-o", "-") {
		t.Error("the flags alone must decide the file")
	}
}

func TestGenerateWarnsThatACSVLosesTheMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "made.csv")
	wantText(t, run(t, "generate", "--events", "50", "-o", path).stderr, "only an Arrow trace keeps the mark")
	if got := runJSON[replayFigures](t, "replay", path); got.Events != 50 {
		t.Errorf("%+v", got)
	}
}

func TestGenerateRefusesBadFlags(t *testing.T) {
	wantError(t, []string{"generate"}, "needs -o FILE")
	wantError(t, []string{"generate", "x.arrow"}, "takes no arguments")
	wantError(t, []string{"generate", "-o", "-", "--max-size", "big"}, "--max-size", "not a size")
}
