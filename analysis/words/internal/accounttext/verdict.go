// Package accounttext words the account of one replay: its verdict, and the sections that bear on it.
package accounttext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/collector"
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

type text struct{ *explanation.Account }

// Paragraph is one part of a verdict.
type Paragraph struct {
	Text  string
	Topic section.Topic
	Event *int64
}

// Verdict returns the opening paragraphs, and a command that the last of them announces, if it does.
func Verdict(a *explanation.Account) (paragraphs []Paragraph, command string) {
	t := text{a}
	add := func(text string, topic section.Topic, event *int64) {
		if text != "" {
			paragraphs = append(paragraphs, Paragraph{text, topic, event})
		}
	}
	peak := func() { add(t.peak(), section.Kinds, &a.Peak.At.Row) }
	if predicted := a.Input.Trace.Meta.Predicted; predicted != "" {
		add(fmt.Sprintf("This run was not recorded, but predicted for %s.", predicted), "", nil)
	}
	if a.Count > 0 {
		what, todo, command := oomtext.Verdict(a.Findings, t.target())
		first := oomtext.First(a.Findings)
		add(join(t.fit(), what), section.Failure, first.Event)
		if first.Advice == oom.UseLess {
			todo = join(todo, t.howToUseLess())
		}
		if command != "" {
			peak() // before the advice, which the command has to follow
		}
		if add(todo, section.Failure, first.Event); command == "" {
			peak()
		}
		return paragraphs, command
	}
	add(join(t.fit(), t.nowFit()), section.Ledger, &a.Result.PeakReserved.Row)
	if peak(); a.Fit == nil && a.NowFit == 0 && a.Input.Track.Count(trace.Alloc) > 0 {
		paragraphs[len(paragraphs)-1].Text += " Nothing ran out of memory."
	}
	habit, topic, event := t.habit()
	add(habit, topic, event)
	pool, command := t.pool(habit == "")
	add(pool, section.Ledger, &a.Result.PeakReserved.Row)
	return paragraphs, command
}

// target tells a program that ran under one of our policies, which PyTorch's own settings do not reach.
func (t text) target() policies.Target {
	target := t.Input.Target
	if own, known := t.Input.RecordedPolicy(); known && own.Paste == nil && target.Framework == "pytorch" && t.Input.Track.Level == trace.PoolLevel {
		target.Framework = oomtext.UnderRun
	}
	return target
}

func join(sentences ...string) string {
	return strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " ")
}

func (t text) fit() string {
	f := t.Fit
	if f == nil {
		return ""
	}
	memory, short := units.Bytes(f.Memory), units.Bytes(-f.Spare)
	if f.Outside > 0 {
		memory += ", counting " + units.Bytes(f.Outside) + " for the context and libraries"
	}
	var s section.Section
	switch {
	case t.Count > 0 && f.Spare >= 0, f.Needed == 0 && t.PeakReserved > 0:
		s.Say("The run does not fit in %s.", memory)
	case t.Count > 0 && t.Input.Track.Count(trace.OOM) > 0:
		s.Say("The run needs at least %s more than %s.", short, memory)
	case t.Count > 0 || f.Needed > f.Memory:
		s.Say("The run needs %s more than %s.", short, memory)
	case f.Spare < 0:
		s.Say("The run needs %s more than %s: its pool fits, but not beside the %s that the context and libraries took.", short, units.Bytes(f.Memory), units.Bytes(f.Outside))
	case f.Outside > 0:
		s.Say("The run fits in %s, with %s to spare beside the %s that the context and libraries took.", units.Bytes(f.Memory), units.Bytes(f.Spare), units.Bytes(f.Outside))
	default:
		s.Say("The run fits in %s, with %s to spare.", memory, units.Bytes(f.Spare))
	}
	if from := t.Result.Settings.From; from > 0 {
		s.Say("That counts the run before event %s too.", units.Count(from))
	}
	if t.unmodelled() {
		s.Say("NVIDIA's pool has no model, so this is what %s would do.", t.Result.Settings.Policy)
	}
	return s.Paragraph()
}

// unmodelled holds if another policy stands in for the recorded one, and the user did not ask for that.
func (t text) unmodelled() bool { return t.Input.Unmodelled != nil && !t.PolicyGiven }

func (t text) nowFit() string {
	if t.NowFit == 0 {
		return ""
	}
	return fmt.Sprintf("This replay serves %s that failed in the recording.", units.Plural(t.NowFit, "request"))
}

// matters holds for a tenth of the peak or more.
func (t text) matters(bytes int64) bool { return bytes > 0 && 10*bytes >= t.PeakRequested }

func (t text) awaitingMatters() bool {
	return t.matters(t.Awaiting.PeakRequested - t.Awaiting.PeakInUse)
}

// garbage returns the call site that leaves most to the garbage collector while the program runs, if that matters.
func (t text) garbage() *collector.Site {
	var most *collector.Site
	var total int64
	for i := range t.Collector.Sites {
		site := &t.Collector.Sites[i]
		if total += site.MostMidRun; most == nil || site.MostMidRun > most.MostMidRun {
			most = site
		}
	}
	if !t.matters(total) {
		return nil
	}
	return most
}

// growing returns the call site that grows most, if growth matters. A run may be short, so a hundredth of the peak a step counts too.
func (t text) growing() *habits.GrowingSite {
	var total, perPeriod int64
	for _, site := range t.Growth.Sites {
		total, perPeriod = total+site.Last-site.First, perPeriod+site.PerPeriod
	}
	if t.matters(total) || t.Growth.BySteps && t.matters(10*perPeriod) {
		return &t.Growth.Sites[0]
	}
	return nil
}

// mayBeOnePass holds if the trace has too few steps and passes to tell a leak from activations that are being saved.
func (t text) mayBeOnePass() bool {
	return !t.Growth.BySteps && t.Classes.Passes < 2 && t.Input.Target.Framework == "pytorch"
}

// habit tells of the one habit of the program that raises its peak most, and what to do about it.
func (t text) habit() (string, section.Topic, *int64) {
	if t.awaitingMatters() {
		from := ""
		if sites := t.Awaiting.Sites; len(sites) > 0 && sites[0].Site.Known() {
			from = ", most of it from " + line(sites[0].Site)
		}
		return fmt.Sprintf("Up to %s had been freed but was still waiting for a stream or a queue%s. If frees completed at once, the peak would be %s: "+
			"keep the host from running ahead, by waiting once a step for the step before.", units.Bytes(t.Awaiting.Bytes), from, units.Bytes(t.Awaiting.PeakInUse)), section.LateFrees, &t.Awaiting.Event
	}
	if site := t.garbage(); site != nil {
		return fmt.Sprintf("Buffers from %s stay until the garbage collector runs, up to %s at a time. Break the reference cycle that holds them.",
			line(site.Site), units.Bytes(site.MostMidRun)), section.Garbage, &t.Peak.At.Row
	}
	switch site := t.growing(); {
	case site == nil:
		return "", "", nil
	case t.mayBeOnePass():
		return fmt.Sprintf("Memory rises throughout, by %s%s. The trace shows no second pass, so that may be the activations that one forward pass saves; "+
			"record a few steps to rule out a leak.", units.Bytes(site.Last-site.First), at(site.Site)), section.Growth, &t.Peak.At.Row
	case t.Growth.BySteps:
		return fmt.Sprintf("Memory grows by %s each step%s. Unless that is a cache, find what keeps these buffers, such as a stored loss or output.",
			units.Bytes(site.PerPeriod), at(site.Site)), section.Growth, &t.Peak.At.Row
	default:
		return fmt.Sprintf("Memory grows throughout the run, by %s%s. Unless that is a cache, find what keeps these buffers.", units.Bytes(site.Last-site.First), at(site.Site)), section.Growth, &t.Peak.At.Row
	}
}

func at(site sites.Site) string {
	if !site.Known() {
		return ""
	}
	return " at " + line(site)
}
