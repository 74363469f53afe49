package explain

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/replay"
)

func openTraining(t *testing.T) *replay.Input {
	t.Helper()
	return programtest.Open(t, testfiles.Path(t, "traces/cnn-training.arrow"))
}

func TestEveryBreakdownAddsUpToThePeak(t *testing.T) {
	input := openTraining(t)
	for _, by := range []string{ByKind, ByLayer, BySite, BySize, ByStream} {
		account, err := Trace(t.Context(), input, replay.Options{}, Query{By: by})
		if err != nil {
			t.Fatal(err)
		}
		var sum int64
		u := account.Breakdown
		for _, group := range map[string][]Group{ByKind: u.Kinds, ByLayer: u.Layers, BySite: u.Sites, BySize: u.Sizes, ByStream: u.Streams}[by] {
			sum += group.Live.Requested
		}
		if sum != account.PeakRequested {
			t.Errorf("by %s: %d bytes of %d", by, sum, account.PeakRequested)
		}
	}
	if _, err := Trace(t.Context(), input, replay.Options{}, Query{By: "colour"}); err == nil {
		t.Error("an unknown breakdown was accepted")
	}
}

func TestFailuresHaveTheirVerdicts(t *testing.T) {
	account, err := Trace(t.Context(), openTraining(t), replay.Options{Limit: 1 << 30}, Query{})
	if err != nil || len(account.Failures) == 0 {
		t.Fatalf("got %+v, %v", account, err)
	}
	if f := account.Failures[0]; f.Cause != "limit" || f.Advice != "raise_limit" || f.Event == 0 || f.Site.File == "" {
		t.Errorf("got %+v", f)
	}
}

func TestTheJSONOfAnAccountHasMoreThanItsFields(t *testing.T) {
	account, err := Trace(t.Context(), openTraining(t), replay.Options{}, Query{})
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(account)
	if err != nil || !bytes.Contains(text, []byte(`"kinds_guessed":`)) {
		t.Errorf("got %.200s, %v", text, err)
	}
}
