package words

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// growingSites is the number of call sites that are listed for each way of growing.
const growingSites = 4

func (p scaleWords) allocatorsTable(s *scaling.Search) Section {
	t := Section{Title: "By allocator", Columns: []string{"allocator", ">largest " + s.Parameter}}
	t.Row(s.Current.Settings.Policy.String()+" (current)", fmt.Sprint(s.Current.Value))
	if s.Tuned != nil {
		t.Row(s.Tuned.Settings.Policy.String(), fmt.Sprint(s.Tuned.Value))
	} else if s.Current.Value < s.Ceiling {
		t.Say("No other setting of the current allocator was found to fit more.")
	}
	if s.Paged != nil {
		t.Row(s.Paged.Settings.Policy.String(), fmt.Sprint(s.Paged.Value))
	}
	t.Row("the tensors alone", fmt.Sprint(s.Ceiling))
	return t
}

func (p scaleWords) growthTable() Section {
	t := Section{Title: "What grows", Topic: section.Growth, Columns: []string{"grows with", ">at the peak", ">share", ">for each unit"}}
	t.Say("These are the buffers in use at the peak of the run with %s.", p.values(""))
	for _, g := range p.Growth {
		if p.isWorthNaming(g) {
			p.addGrowth(&t, g)
		}
	}
	return t
}

// isWorthNaming leaves out a way of growing that has under a thousandth of the peak.
func (p scaleWords) isWorthNaming(g scaling.Growth) bool {
	return g.Bytes >= p.Result.PeakInUse.InUse/1000
}

func (p scaleWords) addGrowth(t *Section, g scaling.Growth) {
	peak := p.Result.PeakInUse.InUse
	title, perUnit := "nothing (fixed)", ""
	if len(g.Powers) > 0 {
		if title, perUnit = p.product(g), units.Bytes(int64(math.Round(g.PerUnit))); g.PerUnit < 10 {
			perUnit = fmt.Sprintf("%.2g B", g.PerUnit)
		}
	}
	t.Row(title, units.Bytes(g.Bytes), units.Percent(g.Bytes, peak), perUnit)
	for _, site := range g.Sites[:min(len(g.Sites), growingSites)] {
		if site.Site.Known() && site.Bytes >= peak/100 {
			t.Row("  "+site.Site.String(), units.Bytes(site.Bytes), units.Percent(site.Bytes, peak), "")
		}
	}
}

// product returns text such as "batch × length²".
func (p scaleWords) product(g scaling.Growth) string {
	var factors []string
	for _, parameter := range p.Model.Parameters {
		switch power := g.Powers[parameter.Name]; {
		case power > 4:
			factors = append(factors, fmt.Sprintf("%s^%d", parameter.Name, power))
		case power > 0:
			factors = append(factors, parameter.Name+[]string{1: "", 2: "²", 3: "³", 4: "⁴"}[power])
		}
	}
	return strings.Join(factors, " × ")
}

func (p scaleWords) searchNotes(s *scaling.Search) (notes []string) {
	if s.Current.CheckedFrom > s.Multiple {
		every := s.Parameter
		if s.Multiple > 1 {
			every = fmt.Sprintf("multiple of %d", s.Multiple)
		}
		notes = append(notes, fmt.Sprintf("Every %s from %d to %d was replayed, and a sample of the smaller ones.", every, s.Current.CheckedFrom, s.Current.Value+s.Multiple))
	}
	return notes
}

func (p scaleWords) notes() []string {
	m := p.Model
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	switch b := p.Budget; {
	case b == nil || b.DeviceMemory == 0:
	case b.Measured:
		note("The CUDA context and libraries took %s in the measured runs. That leaves the allocator %s.", units.Bytes(b.Outside), units.Bytes(b.Bytes))
	default:
		note("The traces do not say what the CUDA context and libraries took. A typical %s is assumed, which leaves the allocator %s.", units.Bytes(b.Outside), units.Bytes(b.Bytes))
	}
	switch {
	case m.Steps == 1:
		note("Warning: the runs have only one optimizer step. The optimizer makes its state in that step, so the second usually peaks higher: record three.")
	case m.Shortened:
		note("The prediction covers the first %s, which all runs have. Whatever comes later, such as an evaluation, is left out.", units.Plural(m.Steps, "step"))
	}
	if p.Fits && p.Bounded != nil && p.Bounded.OOMs > 0 {
		note("With %s, the workspaces of %s do not fit. PyTorch then picks a kernel that needs less, which may be slower. A replay counts these as OOMs.",
			p.values(""), units.Plural(p.Bounded.OOMs, "convolution"))
	}
	if p.Bounded != nil && p.Bounded.Settings.Policy.String() != p.Result.Settings.Policy.String() {
		note("The pool takes its whole limit at the start, so peak reserved is given for one that grows on demand, under %s.", p.Result.Settings.Policy)
	}
	note("The laws are taken to hold beyond the measured values. Padding or a cap, such as a sliding window, that none of the runs reaches is not foreseen.")
	if m.WaitsForStreams {
		note("Some frees wait for a stream. They are taken to wait as they did in the largest run, but the host may get further ahead of a GPU that has more to do.")
	}
	return slices.Concat(notes, p.notesOnOnes(), p.notesOfRuns())
}

func (p scaleWords) notesOnOnes() (notes []string) {
	for _, parameter := range p.Model.Parameters {
		run := slices.Index(parameter.Values, 1)
		switch {
		case slices.Max(parameter.Values) == 1:
		case slices.Contains(p.Model.LeftOut, run):
			notes = append(notes, fmt.Sprintf("%s was left out, since a %s of 1 often takes other code paths and the other runs are enough.", p.Model.Runs[run].Trace.Name, parameter.Name))
		case run >= 0:
			notes = append(notes, fmt.Sprintf("Warning: a %s of 1 often takes other code paths than a larger one. Runs from 2 up predict better.", parameter.Name))
		case p.At[parameter.Name] == 1:
			notes = append(notes, fmt.Sprintf("A %s of 1 often takes other code paths, which the measured runs do not show.", parameter.Name))
		}
	}
	return notes
}

// notesOfRuns gives what the largest run and the predicted replay say of themselves.
func (p scaleWords) notesOfRuns() (notes []string) {
	base := p.Model.Runs[p.Model.Base]
	for _, note := range base.Notes {
		notes = append(notes, base.Trace.Name+": "+note)
	}
	return append(notes, p.Result.Notes...)
}
