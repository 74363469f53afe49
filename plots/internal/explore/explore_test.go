package explore

import (
	"fmt"
	"slices"
	"testing"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/plots/internal/watch"
	"github.com/allocsim/allocsim/policies"
	_ "github.com/allocsim/allocsim/policies/builtin"
	"github.com/allocsim/allocsim/replay"
)

// spikeSource has a large block that lives long, many small ones, and a peak of two events that one tiny block is part of.
func spikeSource(t *testing.T) Source {
	t.Helper()
	p := programtest.New(t)
	p.Alloc(100*units.MiB, "a.py:1:weights")
	for i := range 30_000 {
		if p.Free("", p.Alloc(1000, "a.py:2:small")); i == 12_345 {
			p.Free("", p.Alloc(1, "a.py:3:tiny"), p.Alloc(units.GiB, "a.py:4:spike"))
		}
	}
	input, err := replay.Select(t.Context(), p.Trace(), replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	account, err := explain.Trace(t.Context(), input, replay.Options{}, explain.Query{})
	if err != nil {
		t.Fatal(err)
	}
	source := Source{Input: input, Labeller: explain.NewLabeller(account)}
	for _, name := range []string{"caching", "bfc"} {
		r := Replay{Name: name}
		if r.Options.Policy, err = policies.Parse(name); err != nil {
			t.Fatal(err)
		}
		if r.Result, err = input.Run(t.Context(), r.Options); err != nil {
			t.Fatal(err)
		}
		source.Replays = append(source.Replays, r)
	}
	return source
}

func TestThinningKeepsThePeakAndAllThatIsLiveThen(t *testing.T) {
	source := spikeSource(t)
	r := &recording{Source: source, span: watch.Span{To: source.Input.Trace.Len()}}
	if err := r.choose(t.Context(), Budget{Events: 1000, Blocks: 20}); err != nil {
		t.Fatal(err)
	}
	var sizes []int64
	for _, q := range r.requests {
		if q.size != 1000 {
			sizes = append(sizes, q.size)
		}
	}
	if len(r.requests) != 10 || !slices.Equal(sizes, []int64{100 * units.MiB, 1, units.GiB}) {
		t.Errorf("%d requests are kept, and apart from the small ones they are %v", len(r.requests), sizes)
	}
	if peak := source.Replays[0].Result.PeakRequested.Row; !r.thinned || len(r.moments) > mostThinnedMoments+10 || !slices.Contains(r.moments, peak) {
		t.Errorf("%d moments are kept, and the peak at %d must be among them", len(r.moments), peak)
	}
}

func TestOnlyTheFirstLayoutIsKeptWithoutRoom(t *testing.T) {
	source := spikeSource(t)
	for bytes, want := range map[int]string{1: "1 layouts, thinned false", 1e6: "2 layouts, thinned false"} {
		run, err := Pack(t.Context(), source, Budget{Events: 1e6, Blocks: 1e6, Bytes: bytes})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(len(run.Layouts), " layouts, thinned ", run.Thinned); got != want {
			t.Errorf("in %d bytes: %s", bytes, got)
		}
	}
}
