package budget

import (
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

type failer interface{ Fatal(...any) }

func must[T any](value T, err error) func(failer) T {
	return func(t failer) T {
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func runOf(t *testing.T, p *programtest.Program, options replay.Options) *Run {
	input := must(replay.Select(t.Context(), p.Trace(), replay.Selection{}))(t)
	return must(NewRun(t.Context(), input, options))(t)
}

func smallest(t *testing.T, w *Run, policy string) Threshold {
	return must(w.Limits(must(policies.Parse(policy))(t)).Smallest(t.Context()))(t)
}

func randomProgram(rt *rapid.T) *programtest.Program {
	p := programtest.New(rt)
	var live []int64
	for _, size := range rapid.SliceOfN(rapid.Int64Range(1, 24*units.MiB), 1, 30).Draw(rt, "sizes") {
		if live = append(live, p.Alloc(size, "")); len(live) > 3 {
			i := rapid.IntRange(0, 3).Draw(rt, "freed")
			p.Free("", live[i])
			live = slices.Delete(live, i, i+1)
		}
	}
	return p
}

func TestWithinReachOfItsLooksTheSearchFindsTheTrueMinimum(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := runOf(t, randomProgram(rt), replay.Options{})
		policy := must(policies.Parse(rapid.SampledFrom([]string{"caching", "caching:expandable_segments=true", "bfc", "cupy", "slab", "direct"}).Draw(rt, "policy")))(rt)
		lowest := units.RoundUp(w.Requested, Step)
		for must(w.Input.Run(t.Context(), replay.Options{Policy: policy, Limit: lowest}))(rt).OOMs > 0 {
			lowest += Step
		}
		if got := must(w.Limits(policy).Smallest(t.Context()))(rt).Limit; got != lowest && got-w.tooSmall() <= maxLooks*Step {
			rt.Fatalf("found %d, but %d is the lowest that fits", got, lowest)
		}
	})
}

func TestAPolicyWithNoCacheNeedsItsPeakUnlessItCanWait(t *testing.T) {
	for _, pending := range []bool{false, true} {
		p := programtest.New(t)
		for range 100 {
			p.Alloc(Step+512, "")
		}
		last, want := p.Alloc(50*Step, ""), int64(300*Step)
		if pending {
			p.Add(trace.Event{Kind: trace.FreeRequested, ID: last}, "")
			want = 250 * Step
		}
		p.Alloc(50*Step, "")
		var tries atomic.Int64
		search := runOf(t, p, replay.Options{}).Limits(must(policies.Parse("direct"))(t))
		search.OnTry = func() { tries.Add(1) }
		if got := must(search.Smallest(t.Context()))(t).Limit; got != want || !pending && tries.Load() > 3 {
			t.Errorf("with a free pending (%t), found %d steps in %d tries, want %d", pending, got/Step, tries.Load(), want/Step)
		}
	}
}

// choosy fails unless it likes its limit.
type choosy struct {
	idealPolicy
	likes bool
}

func (c choosy) Alloc(request policies.Request) (policies.Block, error) {
	if !c.likes {
		return policies.Block{}, device.ErrOutOfMemory
	}
	return c.idealPolicy.Alloc(request)
}

func TestAFitBeneathLimitsThatFailIsFound(t *testing.T) {
	p := programtest.New(t)
	p.Alloc(10*Step, "")
	policy := policies.Spec{Definition: &policies.Definition{Unchecked: true, New: func(env policies.Env) (policies.Policy, error) {
		return choosy{likes: env.Limit == 13*Step || env.Limit >= 50*Step}, nil
	}}}
	if got := must(runOf(t, p, replay.Options{}).Limits(policy).Smallest(t.Context()))(t).Limit; got != 13*Step {
		t.Errorf("found %d steps, want 13", got/Step)
	}
}

func TestAHeapOfManySmallBlocksGetsFewerLooks(t *testing.T) {
	for name, c := range map[string]struct {
		count, size int64
		other       trace.Event
		want        int64
	}{
		"511 blocks":               {count: 511, size: 2 * Step, want: 64},
		"512 blocks":               {count: 512, size: 2 * Step, want: 8},
		"2048 blocks":              {count: 2048, size: 2 * Step, want: 2},
		"many in a few pages":      {count: 5000, size: units.KiB, want: 64},
		"many and a large one":     {count: 5000, size: 2 * Step, other: trace.Event{Kind: trace.Alloc, Size: 100 * Step}, want: 64},
		"many and an older one":    {count: 5000, size: 2 * Step, other: trace.Event{Kind: trace.StartBlock, ID: 1 << 20, Size: 100 * Step}, want: 64},
		"many and one that failed": {count: 5000, size: 2 * Step, other: trace.Event{Kind: trace.OOM, Size: 100 * Step}, want: 64},
	} {
		p := programtest.New(t)
		if c.other.Kind == trace.StartBlock {
			p.Add(c.other, "")
		}
		for range c.count {
			p.Alloc(c.size, "")
		}
		if c.other.Size > 0 && c.other.Kind != trace.StartBlock {
			p.Add(c.other, "")
		}
		w := runOf(t, p, replay.Options{})
		// Nothing near the bound fits, so the search tries every look beneath its first answer.
		first := w.tooSmall() + 200*Step
		policy := policies.Spec{Definition: &policies.Definition{Unchecked: true, New: func(env policies.Env) (policies.Policy, error) {
			return choosy{likes: env.Limit >= first}, nil
		}}}
		var tries atomic.Int64
		search := w.Limits(policy)
		search.OnTry = func() { tries.Add(1) }
		must(search.RoughlyFast(t.Context()))(t)
		withoutLooks := tries.Load()
		found := must(search.Smallest(t.Context()))(t)
		if looks := tries.Load() - 2*withoutLooks; looks != c.want || found.Limit != first {
			t.Errorf("%s: %d looks and the limit %d, want %d and %d", name, looks, found.Limit, c.want, first)
		}
	}
}

func TestLookingDownGoesOnPastAFitAndStopsAfterMisses(t *testing.T) {
	p := programtest.New(t)
	p.Alloc(Step, "")
	policy := policies.Spec{Definition: &policies.Definition{Unchecked: true, New: func(env policies.Env) (policies.Policy, error) {
		return choosy{likes: slices.Contains([]int64{18, 15, 11}, env.Limit/Step)}, nil
	}}}
	search := runOf(t, p, replay.Options{}).Limits(policy)
	if got := must(search.downFromTheTop(t.Context(), Fitting, spreadBetween(Step, 20*Step, maxLooks)))(t).Limit; got != 15*Step {
		t.Errorf("found %d steps, want 15", got/Step)
	}
}

func TestWaitingForTheGPUFitsBelowTheBound(t *testing.T) {
	p := programtest.New(t)
	first := p.Alloc(100*units.MiB, "")
	p.Ask("", first)
	p.Alloc(100*units.MiB, "")
	p.Free("", first)
	w := runOf(t, p, replay.Options{})
	if found := smallest(t, w, "caching"); w.Requested != 200*units.MiB || found.Limit != 100*units.MiB || !w.Waits(found) {
		t.Errorf("bound %d, limit %d, waits %v", w.Requested, found.Limit, w.Waits(found))
	}
}

func TestALimitMustHoldBeforeTheWindowToo(t *testing.T) {
	p := programtest.New(t)
	p.Free("", p.Alloc(100*units.MiB, ""))
	p.Free("", p.Alloc(20*units.MiB, ""))
	p.Alloc(500*units.MiB, "")
	w := runOf(t, p, replay.Options{From: 2, To: 4})
	if got := smallest(t, w, "caching").Limit; w.Requested != 20*units.MiB || w.RequestedFromStart != 100*units.MiB || got != 100*units.MiB {
		t.Errorf("bounds %d and %d, limit %d", w.Requested, w.RequestedFromStart, got)
	}
}

func TestALimitThatThePolicyOverstepsStillFits(t *testing.T) {
	p := programtest.New(t)
	p.Alloc(22*units.MiB, "") // PyTorch tests 22 MiB against the limit, and then maps two pages of 20
	found := smallest(t, runOf(t, p, replay.Options{}), "caching:expandable_segments=true")
	if found.Limit != 22*units.MiB || found.Result.PeakReserved.Reserved != 40*units.MiB {
		t.Errorf("limit %d, peak %d", found.Limit, found.Result.PeakReserved.Reserved)
	}
}

func TestEdges(t *testing.T) {
	for name, c := range map[string]struct {
		event   trace.Event
		options replay.Options
		want    int64
	}{
		"no request":            {trace.Event{Kind: trace.Step}, replay.Options{}, Step},
		"a recorded OOM counts": {trace.Event{Kind: trace.OOM, Size: units.GiB}, replay.Options{}, units.GiB},
		"an absurd request":     {trace.Event{Kind: trace.OOM, Size: 1 << 60}, replay.Options{}, 0},
		"whatever the device":   {trace.Event{Kind: trace.Alloc, Size: 2 * units.GiB}, replay.Options{DeviceMemory: units.GiB}, 2 * units.GiB},
		"a fraction gives way":  {trace.Event{Kind: trace.Alloc, Size: units.GiB}, replay.Options{DeviceMemory: 2 * units.GiB, MemoryFraction: 0.1}, units.GiB},
	} {
		p := programtest.New(t)
		p.Add(c.event, "")
		if got := smallest(t, runOf(t, p, c.options), "caching").Limit; got != c.want {
			t.Errorf("%s: limit %d, want %d", name, got, c.want)
		}
	}
}

func TestLooksRiseStrictlyBetweenTheirEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps, count := rapid.Int64Range(0, 1<<29).Draw(t, "steps"), rapid.Int64Range(0, maxLooks).Draw(t, "count")
		limits := spreadBetween(Step, Step+steps*Step, count)
		all := slices.Concat([]int64{Step}, limits, []int64{Step + max(1, steps)*Step})
		if !slices.IsSorted(all) || len(slices.Compact(all)) != int(max(0, min(count, steps-1)))+2 {
			t.Fatalf("%v", limits)
		}
	})
}
