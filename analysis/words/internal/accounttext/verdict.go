// Package accounttext words the account of one replay: its verdict, and the sections that bear on it.
package accounttext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/remedy"
	"github.com/allocsim/allocsim/analysis/words/internal/changetext"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// Verdict returns the opening paragraphs, a line to paste that the last of them announces, and the paragraphs that follow that line.
func Verdict(a *explain.Account) (opening []section.Finding, paste string, closing []section.Finding) {
	add := func(f section.Finding) {
		if f.Text != "" {
			opening = append(opening, f)
		}
	}
	if a.Predicted != "" {
		add(section.Finding{Text: fmt.Sprintf("This run was not recorded, but predicted for %s.", a.Predicted)})
	}
	peak := section.Finding{Text: peakText(&a.Peak), Topic: section.Kinds, Event: &a.Peak.At.Row}
	if f := a.First; f != nil {
		verdict := section.Finding{Text: fitText(a), Topic: section.Failure, Event: f.Event}
		if TellsOfFailure(a) {
			verdict.Text, closing = section.Join(verdict.Text, oomtext.Headline(&a.Verdicts, a.WentOn)), []section.Finding{peak}
		} else {
			verdict.Text = section.Join(verdict.Text, peak.Text)
		}
		add(verdict)
		todo, line := oomtext.Advice(f, a.Remedies)
		if cure := changetext.Cure(a.Cure); cure.Text != "" {
			add(cure)
			todo, line = oomtext.Alternative(f, a.Remedies)
		}
		add(changetext.MoreGPUs(a.Cure))
		advice := section.Finding{Text: section.Join(todo, workspaceText(&a.Peak)), Topic: section.Remedy, Event: f.Event}
		if f.Advice == oom.FreeSooner && f.Awaiting == 0 {
			advice.Topic = section.Garbage
		}
		add(advice)
		return opening, line, append(changeFindings(a), closing...)
	}
	add(section.Finding{Text: fitText(a), Topic: section.Ledger, Event: &a.Result.PeakReserved.Row})
	if len(opening) == 0 && a.Standing > explain.NoHistory {
		peak.Text += " Nothing ran out of memory."
	}
	add(peak)
	add(habitOf(a))
	pool, paste := poolText(a)
	add(section.Finding{Text: section.Join(pool, workspaceText(&a.Peak)), Topic: section.Ledger, Event: &a.Result.PeakReserved.Row})
	return opening, paste, changeFindings(a)
}

// changeFindings lists what each change to the program would save, or says why the trace cannot tell.
func changeFindings(a *explain.Account) []section.Finding {
	var unstated int64
	if a.Fit == nil && a.Needed != nil {
		unstated = *a.Needed
	}
	var found []section.Finding
	switch each := changetext.Each(&a.Prices, unstated); {
	case a.WholeRun != "":
		found = []section.Finding{changetext.WholeRun(a.WholeRun)}
	case each.Text != "":
		found = []section.Finding{each, changetext.Limits(&a.Prices)}
	case a.First != nil:
		found = []section.Finding{changetext.None(&a.Prices), changetext.Limits(&a.Prices)}
	}
	return slices.DeleteFunc(found, func(f section.Finding) bool { return f.Text == "" })
}

// TellsOfFailure reports whether the verdict names the request that failed. In a what-if, that request is only evidence.
func TellsOfFailure(a *explain.Account) bool {
	return a.Fit == nil || a.First != nil && a.First.Evidence.Recorded
}

func fitText(a *explain.Account) string {
	var s section.Section
	if from := a.Result.Settings.From; from > 0 && a.Fit != nil {
		s.Say("The run before event %s counts too.", units.Count(from))
	}
	if a.Standing == explain.Unmodelled && a.Fit != nil {
		s.Say("NVIDIA's pool has no model, so this is what %s would do.", a.Result.Settings.Policy)
	}
	if a.NowFit > 0 {
		s.Say("This replay serves %s that failed in the recording.", units.Plural(a.NowFit, "request"))
	}
	return section.Join(oomtext.Fit(a.Fit), s.Paragraph())
}

// habitOf returns the advice of the first finding that has some.
func habitOf(a *explain.Account) section.Finding {
	for _, f := range a.Findings {
		if f.Matters() && f.Advice().Text != "" {
			advice := f.Advice()
			advice.Event = cmp.Or(advice.Event, &a.Peak.At.Row)
			return advice
		}
	}
	return section.Finding{}
}

var reasons = map[excess.Reason]string{
	excess.Inherited:    "it had grown that far before the recording began",
	excess.Preallocated: "it takes its whole limit at the start",
	excess.Rounding:     "it hands out blocks larger than their requests",
	excess.PrivatePools: "private pools, such as those of CUDA graphs, keep their memory to themselves",
	excess.Streams:      "each stream keeps a cache of its own",
	excess.LargeSteps:   "it grows in large steps",
	excess.Outgrown:     "requests grew, and each larger one needed a new segment",
	excess.Holes:        "freed blocks left holes that later requests did not fit",
}

var frameworkNames = map[string]string{"pytorch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow", "cupy": "CuPy"}

// poolText says why the pool is larger than the peak, and what to set.
func poolText(a *explain.Account) (paragraph, paste string) {
	if a.Standing == explain.Empty {
		return "", ""
	}
	var s section.Section
	held := fmt.Sprintf("Under %s, the pool holds %s", a.Result.Settings.Policy, units.Bytes(a.PeakReserved))
	if name := frameworkNames[a.Framework]; name != "" {
		held = name + " held " + units.Bytes(a.PeakReserved)
	}
	switch a.Standing {
	case explain.NoHistory:
		s.Say("%s, with %s in wholly free segments that emptying the cache would give back.", held, units.Bytes(a.Ledger.FreeSegments))
		s.Say("The trace is one moment of the heap with no history, so no setting can be tried on it. To record one:")
	case explain.Placement:
		s.Say("This file is a placement problem, and that peak is its lower bound. To place its buffers:")
	case explain.Unmodelled:
		s.Say("The run used NVIDIA's own pool (cudaMallocAsync), which has no model here, so how much that pool held is not replayed.")
	case explain.NoPool:
		s.Say("These are requests to the driver, so there is no pool to tune.")
	case explain.Lean:
		s.Say("%s for that, so nothing needs changing in the allocator.", held)
	case explain.Slow:
		s.Say("%s for that, and loses an estimated %s in time by giving memory back and taking it again.", held, section.Slowdown(a.Slowdown))
	default:
		s.Say("%s for that, because %s.", held, reasons[a.Excess])
	}
	if none := a.Remedies != nil && len(a.Remedies.Changes) == 0; none && a.Standing == explain.Wasteful {
		s.Say("No single setting would save much, so leave the allocator as it is.")
	} else if none && a.Standing == explain.Slow {
		s.Say("No single setting avoids that; 'allocsim compare' shows the limit that each policy needs for full speed.")
	}
	if r := a.Remedies.Of(remedy.Setting); r != nil {
		s.Say("%s", section.Join(fmt.Sprintf("With %s it holds %s%s.", r.Line, units.Bytes(r.PeakReserved), oomtext.Price(r)), strings.Join(r.Needs, " ")))
	}
	if r := a.Remedies.Of(remedy.Allocator); r != nil {
		gain := "it holds " + units.Bytes(r.PeakReserved) + oomtext.Price(r)
		if r.ForSpeed {
			gain = oomtext.Faster(r)
		}
		s.Say("With allocsim's %s allocator %s:", r.Options.Policy.Name, gain)
		return s.Paragraph(), r.Line
	}
	return s.Paragraph(), a.Command
}

// workspaceText is empty unless scratch memory is the largest kind.
func workspaceText(p *explain.Peak) string {
	if p.Workspaces == 0 {
		return ""
	}
	return fmt.Sprintf("Workspaces take %s; CUDNN_CONV_WSCAP_DBG caps each of cuDNN's, in MiB.", units.Bytes(p.Workspaces))
}
