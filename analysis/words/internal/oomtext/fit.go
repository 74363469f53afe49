package oomtext

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/analysis/internal/remedy"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// Fit says whether a run fits its budget, and what is to spare or missing. It is empty for nil.
func Fit(f *budget.Fit) string {
	if f == nil {
		return ""
	}
	var s section.Section
	memory, missing := units.Bytes(f.Memory), units.Bytes(-f.Spare)
	switch {
	case f.Fits:
		s.Say("The run fits in %s, with %s to spare.", memory, units.Bytes(f.Spare))
	case f.OnlyAsRecorded:
		s.Say("The run did not fit in %s. A replay from an empty heap does, so it cannot show how much more is needed.", memory)
	case f.Needed == 0:
		s.Say("The run does not fit in %s, and no amount of memory is enough.", memory)
	case f.FitsIn > 0:
		s.Say("The run does not fit in %s, and needs %s more. It happens to fit in %s, where its blocks land differently.", memory, missing, units.Bytes(f.FitsIn))
	default:
		had := map[budget.Constraint]string{budget.Limit: "its limit of %s", budget.Device: "the %s that the GPU has", budget.Recording: "the %s that it had"}[f.SetBy]
		s.Say("The run needs %s%s, which is %s more than "+had+".", atLeastIf(f.AtLeast), units.Bytes(f.Enough()), missing, memory)
	}
	if f.Outside > 0 && f.OutsideAssumed {
		s.Say("That assumes %s for the CUDA context and libraries, which the trace did not measure.", units.Bytes(f.Outside))
	} else if f.Outside > 0 {
		s.Say("That counts %s for the CUDA context and libraries.", units.Bytes(f.Outside))
	}
	return section.Join(s.Paragraph(), doubts(f))
}

func atLeastIf(cutShort bool) string {
	if cutShort {
		return "at least "
	}
	return ""
}

// doubts says what makes a fit less sure than its figures.
func doubts(f *budget.Fit) string {
	var s section.Section
	if f.FailsUpTo > 0 {
		s.Say("More memory is not always enough: it fails with some sizes up to %s.", units.Bytes(f.FailsUpTo))
	}
	return section.Join(s.Paragraph(), Borderline(f.Borderline))
}

// Borderline says what a run may need if the driver's addresses decide whether it fits. It is empty for nil.
func Borderline(r *budget.Range) string {
	if r == nil {
		return ""
	}
	return fmt.Sprintf("This is borderline: the run needs from %s to %s, depending on the addresses that the driver gives it. Plan for the higher figure.", units.Bytes(r.Low), units.Bytes(r.High))
}

// Cure says that a run fits with a remedy. The phrase names that, and begins the sentence.
func Cure(r *remedy.Remedy, phrase string) string {
	if r.Fit == nil {
		return section.Join(phrase+" no request fails"+Price(r)+".", strings.Join(r.Needs, " "))
	}
	text := fmt.Sprintf("%s it fits, with %s to spare%s", phrase, units.Bytes(r.Fit.Spare), Price(r))
	if rest := section.Join(doubts(r.Fit), strings.Join(r.Needs, " ")); rest != "" {
		return text + ". " + rest
	}
	return text + ":"
}

// Capped says that a run fits under a lower limit. It ends by announcing the remedy's line, if that has one.
func Capped(r *remedy.Remedy) string {
	text := fmt.Sprintf("It does fit if the pool is capped at %s", exactLimit(r))
	if r.Line == "" {
		return text + Price(r) + ". That hangs on where its blocks land, so leave more room if you can."
	}
	return section.Join(text+" and has the setting below"+Price(r)+".", strings.Join(r.Needs, " "))
}

// exactLimit gives a remedy's limit for reading, and then as it has to be set.
func exactLimit(r *remedy.Remedy) string {
	return fmt.Sprintf("%s (exactly %s)", units.Bytes(r.Options.Limit), units.Exact(r.Options.Limit))
}

// Flushing stands for a slowdown where the trace is emulated, and so has no times.
const Flushing = "loses time by giving memory back and taking it again"

// Price ends a sentence on a change that would slow the program down.
func Price(r *remedy.Remedy) string {
	switch estimate := ", though it is an estimated " + section.Slowdown(r.Slowdown) + " slower"; {
	case r.Slow && r.StreamsWait:
		return estimate + ", and can be slower still because its streams wait for each other"
	case r.Slow:
		return estimate
	case r.Flushes:
		return ", though it " + Flushing
	case r.StreamsWait:
		return ", though it can be slower because its streams wait for each other"
	}
	return ""
}

// Faster is the clause for a change that is advised for the time that it saves.
func Faster(r *remedy.Remedy) string {
	text := "the estimated slowdown falls to " + section.Slowdown(r.Slowdown)
	if r.StreamsWait {
		text += ", though it can be more because the streams wait for each other"
	}
	return text
}

// NoSetting says why no setting makes a run fit.
func NoSetting(prospect remedy.Prospect, floor, pool int64, tried int) string {
	switch {
	case prospect == remedy.TooLarge && pool <= 0:
		return "No allocator setting can help, since the context and libraries alone fill the GPU."
	case prospect == remedy.TooLarge:
		return fmt.Sprintf("No allocator setting can help: the buffers in use at one time take %s, and the pool may take only %s.", units.Bytes(floor), units.Bytes(pool))
	case prospect == remedy.TooFull:
		return "An allocator setting would only put the failure off: the program's own buffers had all but filled the memory when the recording ended."
	case prospect == remedy.Unproven:
		return "The failure does not recur when the run is replayed from an empty heap, so no replay can show which setting avoids it."
	case tried == 0:
		return "The allocator has no settings to try."
	}
	return fmt.Sprintf("None of the %s tried makes it fit, although the buffers in use at one time take only %s.", units.Plural(tried, "allocator setting"), units.Bytes(floor))
}

// Change names a remedy in a few words.
func Change(r *remedy.Remedy) string {
	limit := "a limit of " + units.Bytes(r.Options.Limit)
	return map[remedy.Kind]string{
		remedy.HigherLimit: limit, remedy.LowerLimit: strings.TrimSuffix(limit+" with "+r.Line, " with "), remedy.Setting: r.Line, remedy.LimitAndSetting: limit + " with " + r.Line, remedy.Allocator: strings.Split(r.Line, " -- ")[0],
		remedy.PromptFrees: "completing each free at once", remedy.OneStream: "using one stream",
	}[r.Kind]
}

// RemedySection lists the remedies for a failure, if there are more than the one that is advised.
func RemedySection(r *remedy.Remedies) (s section.Section) {
	if r == nil || len(r.Changes) == 0 || len(r.Changes) == 1 && r.Of(remedy.OneStream) == nil {
		return s
	}
	s = section.Section{Title: "What makes it fit", Columns: []string{"Change", ">Peak reserved", ">Slowdown"}}
	for i := range r.Changes {
		s.Row(Change(&r.Changes[i]), units.Bytes(r.Changes[i].PeakReserved), section.Slowdown(r.Changes[i].Slowdown))
	}
	return s
}
