package words

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// shownOthers is how many of the losing settings the table has.
const shownOthers = 4

// Tune words the outcome of a search of an allocator's settings.
func Tune(ctx context.Context, advice *tune.Advice) Answer {
	if advice.Current == nil {
		return Answer{}
	}
	a, tried := tuning{advice}, Section{Title: "Settings tried"}
	tried.Columns, tried.Rows = a.table().Cells()
	figures, fast := "flushes, slowdown", "an estimated slowdown of at most "+budgetText(budget.DefaultFastSlowdown)
	if a.Pace.ByFlushes {
		figures, fast = "flushes", "no flush after the first step, since an emulated trace has no times"
	}
	tried.Say("Peak reserved, calls, %s and OOMs are %s. The fast limit is the smallest with %s; it is searched for only where a setting could be the best.",
		figures, underBudget(a.Current.Result.Settings, a.Fit), fast)
	if slices.ContainsFunc(append(a.shown(), a.Best, a.Current, a.Baseline), func(t *tune.Trial) bool { return t.Fast.Capped != nil }) {
		tried.Say("%s", gpuCounts)
	}
	answer := Answer{Verdict: findings(a.verdict()...), Sections: []Section{tried}, Notes: distinct(a.notes())}
	if a.Helps() {
		answer.Paste = a.Best.Line
	}
	if a.Verdict >= tune.NoOptions && a.Best.Smallest.Found() {
		answer.After = findings(a.lowestLimits(), a.fallback())
	}
	if a.Allocator != nil {
		answer.Sections = slices.Insert(answer.Sections, 0, a.offerSection())
	}
	return answer
}

// tuning has the methods that word an Advice.
type tuning struct{ *tune.Advice }

func underBudget(s replay.Settings, fit *budget.Fit) string {
	if fit != nil && fit.SetBy == budget.Device {
		return "on a GPU of " + units.Bytes(fit.Memory)
	}
	return underLimit(effectiveLimit(s))
}

// table lists the best setting, the current one and the nearest others.
func (a tuning) table() *table.Table {
	var lines []table.Line
	add := func(label string, trial *tune.Trial) {
		r := trial.Result
		line := table.Line{
			"": label, "setting": trial.Policy.String(), ">peak reserved": units.Bytes(r.PeakReserved.Reserved), ">calls": units.Count(r.DeviceCalls.Total()),
			">flushes": units.Count(r.Retries), ">OOMs": units.Count(r.OOMs), ">fast limit": noFigure,
		}
		if !a.Pace.ByFlushes {
			line[">slowdown"] = section.Slowdown(trial.Slowdown)
		}
		if trial.Fast.Found() {
			line[">fast limit"] = units.Bytes(trial.Fast.Limit)
		}
		lines = append(lines, line)
	}
	if a.Helps() {
		add("best", a.Best)
	}
	if add("current", a.Current); a.Baseline != a.Current {
		add("baseline", a.Baseline)
	}
	for _, trial := range a.shown() {
		add("", trial)
	}
	titles := []string{"", "setting", ">peak reserved", ">calls", ">flushes", ">slowdown", ">OOMs", ">fast limit"}
	return table.Of(table.Filled(titles, lines), lines)
}

// shown returns the most promising of the losers, less those that only add an idle option to another.
func (a tuning) shown() []*tune.Trial {
	listed := []*tune.Trial{a.Best, a.Current, a.Baseline}
	known := len(listed)
	for _, t := range a.Others {
		repeats := func(other *tune.Trial) bool {
			return t.Result.PeakReserved == other.Result.PeakReserved && t.Result.DeviceCalls == other.Result.DeviceCalls
		}
		if len(listed) < known+shownOthers && !slices.ContainsFunc(listed, repeats) {
			listed = append(listed, t)
		}
	}
	return listed[known:]
}

// notes returns what a reader should know about the figures.
func (a tuning) notes() []string {
	var s Section
	if !a.Pace.ByFlushes {
		s.Say("%s", estimateNote(a.Current.Result))
	}
	s.Sentences = slices.Concat(s.Sentences, paceNotes(a.Pace), windowCaveats(a.Current.Options), limitCaveats(a.Best.Smallest))
	if a.PolicyAssumed {
		s.Say("The trace does not name its allocator, so %s is assumed; --policy names another.", a.Current.Policy.Name)
	}
	if a.Baseline != a.Current {
		s.Say("Only the current setting can be replayed on the recorded heap. Replayed like the others it does better, so savings are counted from that baseline.")
	}
	if a.Waits {
		s.Say("A smallest limit below the %s requested comes from waiting for the GPU, which completes "+
			"frees that streams held up. That costs time, so it is not counted as a saving.", units.Bytes(a.RequestedFromStart))
	}
	if len(a.Refused) > 0 {
		first := a.Refused[0]
		s.Say("%s could not be replayed, such as %s (%s).", units.Plural(len(a.Refused), "setting"), first.Policy,
			strings.TrimPrefix(first.Cause.Error(), fmt.Sprintf("policy %s: ", first.Policy)))
	}
	return append(s.Sentences, a.Notes...)
}
