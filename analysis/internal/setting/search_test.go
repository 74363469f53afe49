package setting

import (
	"testing"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

func TestASettingThatFailsBeforeTheWindowSavesNothing(t *testing.T) {
	// Rounding up to a power of two's divisions makes the first request too large for the limit, and gains nothing.
	p := programtest.New(t)
	p.Alloc(1026*units.MiB, "")
	p.Alloc(units.MiB, "")
	p.Alloc(units.MiB, "")
	input, err := replay.Select(t.Context(), p.Trace(), replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	options := replay.Options{Limit: 1060 * units.MiB, From: 2}
	current, err := input.Run(t.Context(), options)
	if err != nil || current.OOMs > 0 {
		t.Fatal(current, err)
	}
	savings, err := Search(t.Context(), input, options, current, fit.Pace{Assumed: true})
	if err != nil || savings.Setting != nil {
		t.Errorf("it offers %+v (%v)", savings.Setting, err)
	}
}
