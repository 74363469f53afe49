package diff

import (
	"fmt"
	"math"
	"strings"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

// A cause below this part of the largest is left to the tables.
const minorCause = 20

func (r *Report) write(framework string) {
	r.Summary = []string{sentences(r.headline(), r.doubt())}
	var advice []string
	for i := range r.Causes {
		c := &r.Causes[i]
		c.Explanation, c.Advice = c.explain(framework == "pytorch")
		if abs(c.Bytes) >= abs(r.Causes[0].Bytes)/minorCause {
			r.Summary, advice = append(r.Summary, c.Explanation), append(advice, c.Advice)
		}
	}
	if text := sentences(r.carriedOn(), r.Experiment.verdict(r.PeakReservedDelta, r.Pairing)); text != "" {
		r.Summary = append(r.Summary, text)
	}
	if len(advice) > 0 {
		r.Summary = append(r.Summary, "What to do: "+sentences(advice...))
	}
}

func (r *Report) note(a, b *side) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if p := r.Pairing; p.OnlyA+p.OnlyB > 0 {
		note("Allocations paired: %s. Only in A: %s. Only in B: %s.", units.Count(p.Paired), units.Count(p.OnlyA), units.Count(p.OnlyB))
	}
	if r.Parting != nil && !a.HasStacks() {
		note("Without stacks in both traces, allocations are paired by order and size alone.")
	}
	if levelA, levelB := a.Input.Track.Level, b.Input.Track.Level; levelA != levelB {
		note("A has the %s's requests and B the %s's, which are not alike; --level picks one for both.", levelA, levelB)
	}
	if failedA, failedB := a.Input.Track.Count(trace.OOM), b.Input.Track.Count(trace.OOM); failedA+failedB > 0 {
		note("Requests that failed in the recording, %s in A and %s in B, are not compared, and add to no requested peak.", units.Count(failedA), units.Count(failedB))
	}
	if oomsA, oomsB := r.A.Replay.OOMs, r.B.Replay.OOMs; oomsA+oomsB > 0 {
		note("The replay of A has %s and that of B %s. A request that fails adds to no allocated or reserved peak.", units.Plural(oomsA, "OOM"), units.Count(oomsB))
	}
}

// doubt qualifies the headline's split.
func (r *Report) doubt() string {
	switch {
	case !r.Pairing.Uncertain || len(r.Causes) == 0:
		return ""
	case r.Pairing.littleInCommon():
		return "The runs have little in common, so the split between the causes is uncertain."
	}
	return "The split between the causes is uncertain: without stacks, a request that only one run makes can be mistaken for its neighbour."
}

func sentences(all ...string) string {
	var some []string
	for _, sentence := range all {
		if sentence != "" {
			some = append(some, sentence)
		}
	}
	return strings.Join(some, " ")
}

func (r *Report) samePeaks() bool {
	return r.PeakRequestedDelta == 0 && r.PeakAllocatedDelta == 0 && r.PeakReservedDelta == 0
}

func (r *Report) headline() string {
	peak := units.Bytes(r.A.PeakRequested)
	switch {
	case r.Parting == nil && r.samePeaks():
		return fmt.Sprintf("There is no difference: both runs make the same %s, free them at the same points and peak at %s requested.",
			units.Plural(r.Pairing.Paired, "request"), peak)
	case r.Parting == nil:
		return fmt.Sprintf("Both runs make the same %s, free them at the same points and peak at %s requested.", units.Plural(r.Pairing.Paired, "request"), peak)
	case len(r.Causes) == 0:
		return fmt.Sprintf("There is no difference in peak requested memory, which is %s in both runs, although they are not alike. They first part %s.", peak, r.Parting)
	}
	moved := fmt.Sprintf("Peak requested memory %s, from %s in A to %s in B", movement(r.PeakRequestedDelta), peak, units.Bytes(r.B.PeakRequested))
	if len(r.Causes) == 1 {
		return fmt.Sprintf("%s, all of it because of %s.", moved, r.Causes[0].Title)
	}
	var parts []string
	for _, c := range r.Causes {
		parts = append(parts, fmt.Sprintf("%s from %s", signed(c.Bytes), c.Title))
	}
	if r.PeakRequestedDelta == 0 {
		moved = fmt.Sprintf("Peak requested memory is %s in both runs, but only because changes cancel out", peak)
	}
	return fmt.Sprintf("%s: %s.", moved, section.List(parts))
}

// String returns the place and what happens there, to follow "they part".
func (p *Parting) String() string {
	return fmt.Sprintf("at event %s of A and %s of B, where %s", units.Count(p.EventA), units.Count(p.EventB), p.What)
}

// carriedOn says what became of the allocated and reserved peaks.
func (r *Report) carriedOn() string {
	if r.samePeaks() {
		return ""
	}
	text := fmt.Sprintf("Peak allocated %s and peak reserved %s.", movement(r.PeakAllocatedDelta), movement(r.PeakReservedDelta))
	if part := largestChange(r.A.ToAllocated, r.B.ToAllocated); part.Name == "awaiting_free" && 2*abs(part.Bytes) > abs(r.PeakRequestedDelta) {
		text += " Allocated leaves out the bytes that await free."
	}
	if own := r.PeakReservedDelta - r.PeakRequestedDelta; abs(own) > abs(r.PeakReservedDelta)/minorCause {
		part := largestChange(r.A.ToReserved, r.B.ToReserved)
		text += fmt.Sprintf(" What the allocator reserves beyond the requested peak %s; the largest part of that is \"%s\" (%s).", movement(own), part.title, signed(part.Bytes))
	}
	if a, b := r.A.Replay.Settings.Policy.String(), r.B.Replay.Settings.Policy.String(); a != b {
		text += fmt.Sprintf(" The allocators differ: A ran under %s and B under %s.", a, b)
	}
	return text
}

func largestChange(a, b []Part) (largest Part) {
	for i, part := range b {
		if part.Bytes -= a[i].Bytes; abs(part.Bytes) > abs(largest.Bytes) {
			largest = part
		}
	}
	return largest
}

func (e *Experiment) verdict(shift int64, pairing Pairing) string {
	const tolerance = 0.05
	if e == nil {
		return ""
	}
	text := fmt.Sprintf("replayed with B's free times, A reserves %s instead of %s", units.Bytes(e.PeakReserved), units.Bytes(e.Baseline))
	switch {
	case e.Reproduced == 0:
		text = "Replayed with B's free times, A reserves as much as before."
	case e.Share == nil:
		text = fmt.Sprintf("In an experiment, %s.", text)
	case *e.Share < 0:
		text = fmt.Sprintf("Free times do not explain that: %s.", text)
	case math.Abs(*e.Share-1) <= tolerance:
		text = fmt.Sprintf("An experiment confirms the cause: %s, which is %s of the shift.", text, units.Percent(e.Reproduced, shift))
	default:
		text = fmt.Sprintf("In an experiment, %s, which is %s of the shift.", text, units.Percent(e.Reproduced, shift))
	}
	if pairing.OnlyA > pairing.Paired/minorCause {
		text += fmt.Sprintf(" The %s that only A makes had no other free times to take.", units.Plural(pairing.OnlyA, "request"))
	}
	if e.NewOOMs > 0 {
		text += fmt.Sprintf(" It then has %s more, and would have needed more than that.", units.Plural(e.NewOOMs, "OOM"))
	}
	return text
}

func movement(delta int64) string {
	switch {
	case delta > 0:
		return "rose by " + units.Bytes(delta)
	case delta < 0:
		return "fell by " + units.Bytes(-delta)
	}
	return "did not move"
}

func signed(bytes int64) string {
	if bytes > 0 {
		return "+" + units.Bytes(bytes)
	}
	return units.Bytes(bytes)
}

// mean writes an average with no more digits than matter.
func mean(value float64) string {
	if value < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
	}
	return units.Count(int64(math.Round(value)))
}
