package oomtext

import (
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// OutsideSection says what a cap does and does not cover.
func OutsideSection(o *oom.Outside) section.Section {
	s := section.Section{Title: "Outside the pool", HasTotal: true, Columns: []string{"", ">Size", ">Bytes", ">Share"}}
	row := func(name string, bytes int64) {
		s.Row(name, units.Bytes(bytes), units.Count(bytes), units.Percent(bytes, o.Process))
	}
	s.Say("As recorded, the process held up to %s of the device (event %d).", units.Bytes(o.Process), o.Event)
	switch {
	case !o.HasPool:
		row("allocations from the driver", o.Libraries)
	case o.Limit != nil:
		s.Say("The cap of %s covers only the pool, which held %s; the other %s lay outside it.", units.Bytes(*o.Limit), units.Bytes(o.Pool), units.Bytes(o.Process-o.Pool))
	default:
		s.Say("Of that, %s lay outside the pool, where a memory fraction does not reach.", units.Bytes(o.Process-o.Pool))
	}
	if o.HasPool {
		row("the pool", o.Pool)
		row("other libraries' allocations", o.Libraries)
	}
	if o.Context != nil {
		row("the context and loaded code", *o.Context)
	} else {
		s.Say("The context comes on top: the trace has no readings from NVML to size it by.")
	}
	row("the process", o.Process)
	if o.PinnedHost > 0 {
		s.Say("Pinned host memory, which is no part of the device, peaked at %s.", units.Bytes(o.PinnedHost))
	} else {
		s.Say("It pinned no host memory.")
	}
	return s
}
