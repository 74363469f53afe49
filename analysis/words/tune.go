package words

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// shownOthers is how many of the losing settings the table has.
const shownOthers = 4

// Tune words the outcome of a search of an allocator's settings.
func Tune(ctx context.Context, advice *tune.Advice) Answer {
	a, tried := tuning{advice}, Section{Title: "Settings tried"}
	tried.Columns, tried.Rows = a.table().Cells()
	tried.Sentences = []string{"Peak reserved, calls, flushes, slowdown and OOMs are " + underLimit(effectiveLimit(a.Current.Result.Settings)) +
		". The fast limit is the smallest with an estimated slowdown of at most " + budgetText(fit.DefaultBudget) + "."}
	answer := Answer{Verdict: findings(a.summary()...), Sections: []Section{tried}, Notes: distinct(a.notes(ctx))}
	if a.Helps() {
		answer.Paste = setting.Line(a.onWholeDevice(a.Best))
	}
	if a.Offered != nil {
		answer.Sections = slices.Insert(answer.Sections, 0, a.offerSection())
	}
	return answer
}

// tuning has the methods that word an Advice.
type tuning struct{ *tune.Advice }

// onWholeDevice returns a trial's settings as the program has to be given them. A fraction is one of the device with its context.
func (a tuning) onWholeDevice(t *tune.Trial) replay.Settings {
	settings := t.Result.Settings
	settings.DeviceMemory += a.Outside
	return settings
}

// TuneNeeds returns sentences on what the line that [Tune] recommends needs in order to work.
func TuneNeeds(a *tune.Advice) []string {
	if !a.Helps() {
		return []string{}
	}
	return setting.Needs(tuning{a}.onWholeDevice(a.Best))
}

// table lists the best setting, the current one and the nearest others.
func (a tuning) table() *table.Table {
	t := table.New("", "setting", ">peak reserved", ">calls", ">flushes", ">slowdown", ">OOMs", ">fast limit")
	add := func(label string, trial *tune.Trial) {
		r, limit := trial.Result, noFigure
		if trial.Fast.Found() {
			limit = units.Bytes(trial.Fast.Limit)
		}
		t.Row(label, trial.Policy.String(), units.Bytes(r.PeakReserved.Reserved), units.Count(r.DeviceCalls.Total()), units.Count(r.Retries),
			slowdownText(trial.Slowdown), units.Count(r.OOMs), limit)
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
	return t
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
func (a tuning) notes(ctx context.Context) []string {
	notes := slices.Concat([]string{estimateNote(a.Current.Result)}, paceNotes(a.Pace), a.Input.Notes, windowCaveats(a.Options), limitCaveats(a.Best.Smallest))
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	_, known := a.Input.RecordedPolicy()
	note(!known && a.Options.Policy.Definition == nil, "The trace does not name its allocator, so %s is assumed; %s names another.", a.Current.Policy.Name, a.Input.Controls.Policy)
	note(a.Helps() && len(a.Others) > 0, "%d settings were tried. Peak reserved counts most and then the fast limit, and of near ties the simplest wins. "+
		"The fast limit was searched only for those that could win.", len(a.Others)+1)
	note(a.Baseline != a.Current, "Only the current setting can be replayed on the recorded heap and addresses. Replayed like the others it does "+
		"better, so savings are counted from that baseline.")
	note(a.Waits, "A smallest limit below the %s requested comes from waiting for the GPU, which completes "+
		"frees that streams held up. That costs time, so it is not counted as a saving.", units.Bytes(a.RunBound))
	note(a.Helps() && a.Best.Result.Settings.Limit == 0 && a.Best.Result.PeakReserved.Reserved >= a.Baseline.Result.PeakReserved.Reserved,
		"The saving shows only when memory is short, as under a memory fraction.")
	if len(a.Refused) > 0 {
		first := a.Refused[0]
		note(true, "%s could not be replayed, such as %s (%s).", units.Plural(len(a.Refused), "setting"), first.Policy,
			strings.TrimPrefix(first.Cause.Error(), fmt.Sprintf("policy %s: ", first.Policy)))
	}
	whatIf := a.Best
	if !a.Helps() && len(a.Others) > 0 {
		whatIf = a.Others[0]
	}
	return slices.Concat(notes, whatIf.Result.Notes, a.Input.Trust(ctx, whatIf.Result))
}
