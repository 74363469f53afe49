package scaling_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/analysis/scale"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

func wantExact(t *testing.T, p *scaling.Prediction, real *replay.Input) {
	t.Helper()
	want := must(real.Run(t.Context(), replay.Options{}))
	if got := p.Result; got.PeakRequested != want.PeakRequested || got.PeakReserved != want.PeakReserved || got.DeviceCalls != want.DeviceCalls {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if p.Reserved.Low != p.Reserved.High || p.Inexact != 0 {
		t.Errorf("an exact prediction has the range %v, and %d inexact bytes", p.Reserved, p.Inexact)
	}
}

func worded(p *scaling.Prediction) words.Answer {
	return words.Scale(whole.Behind(&scale.Prediction{}, p))
}

func wordedSearch(s *scaling.Search) words.Answer {
	return words.Largest(whole.Behind(&scale.Search{}, s))
}

func wantWords(t *testing.T, answer words.Answer, parts ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(answer.String()), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, answer)
		}
	}
}

func TestPredictionIsTheRealRun(t *testing.T) {
	bare := plain
	bare.noStacks = true
	for _, n := range []network{plain, bare} {
		m := must(n.fit(t, 6, 2, 4))
		for _, batch := range []int64{3, 6, 201} {
			wantExact(t, predict(t, m, scaling.Values{"batch": batch}, replay.Options{}), n.run(t, batch, 256))
		}
	}
}

func TestTwoParametersAndWhatGrows(t *testing.T) {
	parameters := must(scaling.Design([]scaling.Parameter{{Name: "batch", Values: []int64{2, 4, 6}}, {Name: "length", Values: []int64{128, 256, 384}}}))
	var runs []*replay.Input
	for i, batch := range parameters[0].Values {
		runs = append(runs, plain.run(t, batch, parameters[1].Values[i]))
	}
	if len(runs) != 5 {
		t.Fatalf("the design is %v", parameters)
	}
	p := predict(t, must(scaling.Fit(t.Context(), runs, parameters)), scaling.Values{"batch": 9, "length": 4000}, replay.Options{})
	wantExact(t, p, plain.run(t, 9, 4000))
	var sum int64
	for _, g := range p.Growth {
		sum += g.Bytes
	}
	fixed, quadratic := p.Growth[0], p.Growth[len(p.Growth)-1]
	if sum != p.Result.PeakInUse.InUse || fixed.Bytes != 54<<20 || quadratic.PerUnit != 7*16 || quadratic.Sites[0].Site.Function != "train_softmax" {
		t.Errorf("got %+v", p.Growth)
	}
	wantWords(t, worded(p), "54.00 MiB is fixed", "grows with batch × length²")
}

func TestWorkspacesGiveARangeThatHolds(t *testing.T) {
	for _, noStacks := range []bool{false, true} {
		n := network{layers: 12, steps: 2, script: "train", workspaces: true, noStacks: noStacks}
		p := predict(t, must(n.fit(t, 2, 4, 6)), scaling.Values{"batch": 64}, replay.Options{})
		real := must(n.run(t, 64, 256).Run(t.Context(), replay.Options{}))
		if reserved := real.PeakReserved.Reserved; p.Result.PeakRequested.Requested != real.PeakRequested.Requested || reserved < p.Reserved.Low || reserved > p.Reserved.High {
			t.Errorf("got %+v in %v, want %+v", p.Result, p.Reserved, real)
		}
		wantWords(t, worded(p), "expect peak reserved between")
	}
}

// Every batch is really run here. Under the last limit one batch fails and the next fits.
func TestLargestIsBelowTheFirstFailure(t *testing.T) {
	m := must(plain.fit(t, 2, 4, 6))
	var real []*replay.Input
	for batch := range int64(60) {
		real = append(real, plain.run(t, batch+1, 256))
	}
	firstFailure := func(options replay.Options) (index int, nextFits bool) {
		fails := func(run *replay.Input) bool { return must(run.Run(t.Context(), options)).OOMs > 0 }
		index = slices.IndexFunc(real, fails)
		return index, !fails(real[index+1])
	}
	withGap := int64(100 << 20)
	for ; ; withGap += 2 << 20 {
		if _, nextFits := firstFailure(replay.Options{Limit: withGap}); nextFits {
			break
		}
	}
	for _, limit := range []int64{40 << 20, 150 << 20, 600 << 20, withGap} {
		search := must(m.Largest(t.Context(), "batch", nil, replay.Options{Limit: limit}))
		for _, found := range []*scaling.Largest{&search.Current, search.Tuned, search.Paged} {
			if found == nil {
				continue
			}
			if want, _ := firstFailure(replay.Options{Policy: found.Settings.Policy, Limit: limit}); found.Value != int64(want) || found.Value > search.Ceiling {
				t.Errorf("%s under %d: got %d with a ceiling of %d, want %d", found.Settings.Policy, limit, found.Value, search.Ceiling, want)
			}
		}
		_ = search.Prediction.Close()
	}
}

func TestACardLosesItsContext(t *testing.T) {
	m := must(plain.fit(t, 2, 4, 6))
	if _, err := m.Largest(t.Context(), "batch", nil, replay.Options{}); !errors.Is(err, scaling.ErrNoBudget) {
		t.Errorf("without a limit: %v", err)
	}
	p := predict(t, m, scaling.Values{"batch": 100}, replay.Options{DeviceMemory: 2 << 30, Policy: must(policies.Parse("direct"))})
	wantWords(t, worded(p), "does not fit a GPU of 2.00 GiB: its tensors alone need", "A typical 768.00 MiB is assumed, which leaves the allocator 1.25 GiB")
}

func TestASpareRunIsPredictedFirst(t *testing.T) {
	if m := must(plain.fit(t, 2, 4, 6)); m.Trial != nil {
		t.Errorf("three runs gave the trial %+v", m.Trial)
	}
	wantWords(t, worded(predict(t, must(plain.fit(t, 2, 4, 16, 6)), scaling.Values{"batch": 64}, replay.Options{})), "right to the byte")
	// The large run has a layer that no small one shows.
	runs := []*replay.Input{plain.run(t, 2, 256), plain.run(t, 4, 256), network{layers: 7, steps: 3, script: "train"}.run(t, 40, 256), plain.run(t, 6, 256)}
	m := must(scaling.Fit(t.Context(), runs, []scaling.Parameter{{Name: "batch", Values: []int64{2, 4, 40, 6}}}))
	p := predict(t, m, scaling.Values{"batch": 400}, replay.Options{})
	if m.Trial.Run != 2 || m.Trial.RealRequested != runs[2].Track.PeakRequestedBytes || p.Requested.High < p.Result.PeakRequested.Requested*108/100 {
		t.Errorf("got %+v and the range %v", m.Trial, p.Requested)
	}
	wantWords(t, worded(p), "peak requested was off by -1")
}

func TestABatchOfOne(t *testing.T) {
	wantWords(t, worded(predict(t, must(plain.fit(t, 1, 2, 3)), scaling.Values{"batch": 8}, replay.Options{})), "Warning: a batch of 1")
	other := plain
	other.script = "special"
	runs := []*replay.Input{other.run(t, 1, 256), plain.run(t, 2, 256), plain.run(t, 3, 256), plain.run(t, 4, 256)}
	p := predict(t, must(scaling.Fit(t.Context(), runs, []scaling.Parameter{{Name: "batch", Values: []int64{1, 2, 3, 4}}})), scaling.Values{"batch": 8}, replay.Options{})
	wantExact(t, p, plain.run(t, 8, 256))
	wantWords(t, worded(p), "was left out")
}

func TestRunsAreCutToTheSameSteps(t *testing.T) {
	var runs []*replay.Input
	for _, batch := range []int64{2, 4, 6} {
		runs = append(runs, network{layers: 6, steps: 2 + int(batch), script: "train"}.run(t, batch, 256))
	}
	p := predict(t, must(scaling.Fit(t.Context(), runs, []scaling.Parameter{{Name: "batch", Values: []int64{2, 4, 6}}})), scaling.Values{"batch": 30}, replay.Options{})
	wantExact(t, p, network{layers: 6, steps: 4, script: "train"}.run(t, 30, 256))
	wantWords(t, worded(p), "covers the first 4 steps")
}

// unmarked repeats a step that stays below the peak, and marks none.
func unmarked(t *testing.T, steps int) *replay.Input {
	p := programtest.New(t)
	p.Free("", p.Alloc(1<<30, "a.py:1:prompt"))
	for range steps {
		p.Free("", p.Alloc(1<<20, "a.py:2:token"), p.Alloc(1<<20, "a.py:3:logits"))
	}
	return selected(t, p.Trace())
}

// Each of these is a sliver of the small runs, and most of the large one.
func TestSmallBuffersThatGrowFastAreNotPassedOver(t *testing.T) {
	for name, add := range map[string]func(p *programtest.Program, n int64){
		"no law": func(p *programtest.Program, n int64) { p.Alloc(64*n*((n+6)/7)+n*n%97, "a.py:2:f") },
		"a loop": func(p *programtest.Program, n int64) {
			for range n / 16 {
				p.Alloc(256*n, "a.py:2:f")
			}
		},
	} {
		var runs []*replay.Input
		values := []int64{32, 64, 96}
		for _, n := range values {
			p := programtest.New(t)
			p.Alloc(n<<16, "a.py:1:g")
			add(p, n)
			runs = append(runs, selected(t, p.Trace()))
		}
		m := must(scaling.Fit(t.Context(), runs, []scaling.Parameter{{Name: "n", Values: values}}))
		if _, err := m.Predict(t.Context(), scaling.Values{"n": 16384}, replay.Options{}); !strings.Contains(fmt.Sprint(err), "no prediction") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	changed := func(change func(*network)) network {
		n := plain
		change(&n)
		return n
	}
	each := func(n network) []*replay.Input {
		return []*replay.Input{n.run(t, 2, 256), n.run(t, 4, 256), n.run(t, 6, 256)}
	}
	batch := func(values ...int64) []scaling.Parameter { return []scaling.Parameter{{Name: "batch", Values: values}} }
	good := each(plain)
	with := func(n network) []*replay.Input { return []*replay.Input{good[0], n.run(t, 4, 256), good[2]} }
	for _, c := range []struct {
		cause      string
		runs       []*replay.Input
		parameters []scaling.Parameter
	}{
		{"not runs of the same program", with(changed(func(n *network) { n.script = "other" })), batch(2, 4, 6)},
		{"only some of the runs make", []*replay.Input{changed(func(n *network) { n.layers = 2 }).run(t, 2, 256), good[1], good[2]}, batch(2, 4, 6)},
		{"too few runs", good[:2], batch(2, 4)},
		{"too few runs", good, batch(2, 4, 4)},
		{"2 values for 3 runs", good, batch(2, 4)},
		{"between 1 and", good, batch(0, 4, 6)},
		{"change together", good, append(batch(2, 4, 6), scaling.Parameter{Name: "length", Values: []int64{8, 32, 72}})},
		{"in the order of the files", good, batch(4, 2, 6)},
		{"batch changed nothing", each(changed(func(n *network) { n.ignoresBatch = true })), batch(2, 4, 6)},
		{"follow the data", each(changed(func(n *network) { n.variesLengths = true })), batch(2, 4, 6)},
		{"follow the data", each(changed(func(n *network) { n.variesLengths, n.noStacks = true, true })), batch(2, 4, 6)},
		{"whose number changes", each(changed(func(n *network) { n.loopsOverSamples = true })), batch(2, 4, 6)},
		{"changes the number of requests", []*replay.Input{unmarked(t, 2), unmarked(t, 4), unmarked(t, 6)}, batch(2, 4, 6)},
		{"has no requests", []*replay.Input{good[0], good[1], selected(t, programtest.New(t).Trace())}, batch(2, 4, 6)},
	} {
		if _, err := scaling.Fit(t.Context(), c.runs, c.parameters); !strings.Contains(fmt.Sprint(err), c.cause) {
			t.Errorf("got %v, want %q", err, c.cause)
		}
	}
	m := must(scaling.Fit(t.Context(), good, append(batch(2, 4, 6), scaling.Parameter{Name: "length", Values: []int64{256, 256, 256}})))
	for cause, at := range map[string]scaling.Values{"256 in every run": {"length": 512}, "no parameter": {"side": 1}, "too much to replay": {"batch": 1 << 30}, "between 1 and": {"batch": -1}} {
		if _, err := m.Predict(t.Context(), at, replay.Options{}); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
