package setting

import (
	"testing"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

func savingsOf(t *testing.T, p *programtest.Program, options replay.Options) Savings {
	t.Helper()
	input, err := replay.Select(t.Context(), p.Trace(), replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	current, err := input.Run(t.Context(), options)
	if err != nil || current.OOMs > 0 {
		t.Fatal(current, err)
	}
	savings, err := Search(t.Context(), input, options, current, fit.Pace{Assumed: true})
	if err != nil {
		t.Fatal(err)
	}
	return savings
}

func TestASettingThatFailsBeforeTheWindowSavesNothing(t *testing.T) {
	// Rounding up to a power of two's divisions makes the first request too large for the limit, and gains nothing.
	p := programtest.New(t)
	p.Alloc(1026*units.MiB, "")
	p.Alloc(units.MiB, "")
	p.Alloc(units.MiB, "")
	if got := savingsOf(t, p, replay.Options{Limit: 1060 * units.MiB, From: 2}).Setting; got != nil {
		t.Errorf("it offers %+v", got)
	}
}

func TestAFailureThatTheRunHadBeforeTheWindowRulesOutNoSetting(t *testing.T) {
	p := programtest.New(t)
	p.Add(trace.Event{Kind: trace.OOM, Size: 9 * units.GiB}, "")
	p.Free("", p.Alloc(400*units.MiB, ""))
	p.Alloc(600*units.MiB, "")
	if got := savingsOf(t, p, replay.Options{Limit: 2 * units.GiB, From: 1}).Setting; got == nil || got.PeakReserved != 600*units.MiB {
		t.Errorf("it offers %+v, want expandable segments and 600 MiB", got)
	}
}
