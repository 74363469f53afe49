package report

import (
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/plots/internal/figures"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace/formats"
)

func TestTheExplorerShowsTheReplayThatWasExplained(t *testing.T) {
	recorded, err := formats.Open(t.Context(), testfiles.Path(t, "replay/testdata/churn1-limit.pickle.gz"), formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = recorded.Close() }()
	input, err := replay.Select(t.Context(), recorded, replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	s := &study{Request: Request{Subjects: []figures.Subject{{Input: input}}}}
	if err := s.analyse(t.Context()); err != nil {
		t.Fatal(err)
	}
	shown := s.replaysOf(s.runs[0])[0]
	got, err := input.Run(t.Context(), shown.Options)
	if want := shown.Result; err != nil || got.OOMs != want.OOMs || got.DeviceCalls != want.DeviceCalls || got.PeakReserved != want.PeakReserved {
		t.Errorf("the explorer replays %+v (%v), but the account is of %+v", got, err, want)
	}
}
