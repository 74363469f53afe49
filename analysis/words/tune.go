package words

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
)

// shownOthers is how many of the losing settings the table has.
const shownOthers = 4

// Tune words the outcome of a search of an allocator's settings.
func Tune(ctx context.Context, advice *tune.Advice) Answer {
	a, tried := tuning{advice}, Section{Title: "Settings tried"}
	tried.Columns, tried.Rows = a.table().Cells()
	answer := Answer{Verdict: findings(a.summary()...), Sections: []Section{tried}, Notes: a.notes(ctx)}
	if a.Helps() {
		answer.Paste = setting.Line(a.Best.Result.Settings)
	}
	return answer
}

// tuning has the methods that word an Advice.
type tuning struct{ *tune.Advice }

// TuneNeeds returns sentences on what the line that [Tune] recommends needs in order to work.
func TuneNeeds(a *tune.Advice) []string {
	if !a.Helps() {
		return []string{}
	}
	return setting.Needs(a.Best.Result.Settings)
}

// conditions says what the line needs, and names a setting that helps without that.
func (a tuning) conditions() string {
	text := strings.Join(TuneNeeds(a.Advice), " ")
	if t := a.Fallback; t != nil {
		return fmt.Sprintf("%s Failing that, %s reserves %s and runs under --limit %s.",
			text, setting.Line(t.Result.Settings), units.Bytes(t.Result.PeakReserved.Reserved), units.Exact(t.Smallest.Limit))
	}
	return text
}

// summary returns the verdict, in paragraphs.
func (a tuning) summary() []string {
	verdict := a.whyNothingHelps
	if a.Helps() {
		verdict = func() string { return a.saving() + " " + a.cost() }
	}
	return slices.DeleteFunc([]string{verdict(), a.conditions(), a.unknownLimit(), a.smallestLimit(), a.tradeOff()}, func(text string) bool { return text == "" })
}

func (a tuning) unknownLimit() string {
	if !a.Current.Fails || a.Baseline.Fails {
		return ""
	}
	return fmt.Sprintf("The recorded run ran out of memory with a peak of %s reserved, but the trace does not say how much it could have had. "+
		"These figures are for a run that gets all it asks for; to see whether a setting would have saved this one, add --limit SIZE.",
		units.Bytes(a.Current.Result.PeakReserved.Reserved))
}

// tradeOff names a setting that lost on peak reserved, but would win where memory is short.
func (a tuning) tradeOff() string {
	leanest := a.Leanest
	if leanest == nil {
		return ""
	}
	return fmt.Sprintf("Where memory is short, %s needs less: it runs under --limit %s, though here it reserves %s. Tune with a --limit to weigh the settings under it.",
		leanest.Policy, units.Exact(leanest.Smallest.Limit), units.Bytes(leanest.Result.PeakReserved.Reserved))
}

func (a tuning) whyNothingHelps() string {
	if len(a.Current.Policy.Tuning) == 0 {
		return fmt.Sprintf("No setting helps: %s has none to tune. 'allocsim compare' tries other allocators.", a.Current.Policy.Name)
	}
	if !a.HasRequests {
		return "No setting helps, as far as this trace shows: it has no requests to judge one by. Record the allocator's history as well as its heap."
	}
	text := fmt.Sprintf("No setting helps: of %s tried, none is clearly better than the current one.", units.Plural(len(a.Others)+1, "setting"))
	reserved := a.Baseline.Result.PeakReserved.Reserved
	switch {
	case a.Baseline.Fails:
		return text + fmt.Sprintf(" It runs out of memory, and the program itself asks for %s at its peak; 'allocsim explain' says where that goes.", units.Bytes(a.RunBound))
	case reserved > a.Bound:
		unless := ""
		if a.WaitingHelps {
			unless = " without waiting for frees to complete"
		}
		return text + fmt.Sprintf(" The program itself asks for %s, so no allocator could save more than %s of the peak reserved%s.",
			units.Bytes(a.Bound), units.Percent(reserved-a.Bound, reserved), unless)
	}
	return text
}

func (a tuning) saving() string {
	from, to := a.Baseline, a.Best
	limit := "The smallest limit " + sizeChange(from.Smallest.Limit, to.Smallest.Limit) + "."
	switch {
	case to.Fails:
		return "No setting tried avoids running out of memory here, but this one comes nearest. " + limit
	case !from.Smallest.Found():
		return "With it no request fails, whereas the current setting fails under every limit."
	case from.Fails:
		return fmt.Sprintf("With it no request fails, whereas the current setting runs out of memory. Peak reserved is %s. %s", units.Bytes(to.Result.PeakReserved.Reserved), limit)
	}
	return fmt.Sprintf("Peak reserved %s. %s The program itself asks for %s, which no setting changes.",
		sizeChange(from.Result.PeakReserved.Reserved, to.Result.PeakReserved.Reserved), limit, units.Bytes(a.Bound))
}

func sizeChange(from, to int64) string {
	verb := "falls"
	if to == from {
		return "stays at " + units.Bytes(to)
	} else if to > from {
		verb = "rises"
	}
	by := max(from-to, to-from)
	return fmt.Sprintf("%s from %s to %s, by %s (%s)", verb, units.Bytes(from), units.Bytes(to), units.Bytes(by), units.Percent(by, from))
}

func (a tuning) cost() string {
	from, to := a.Baseline.Result, a.Best.Result
	return fmt.Sprintf("The setting takes %s to the device (now %s) and %s (now %s).", units.Plural(to.DeviceCalls.Total(), "call"),
		units.Count(from.DeviceCalls.Total()), forcedFlushes(to.Retries), units.Count(from.Retries))
}

func forcedFlushes(n int64) string {
	if n == 1 {
		return "1 forced flush of the cache"
	}
	return units.Count(n) + " forced flushes of the cache"
}

func (a tuning) smallestLimit() string {
	smallest := a.Best.Smallest
	if !smallest.Found() {
		return "No limit lets the trace run: a request is too large, or the device's memory too small."
	}
	share := ""
	if total := smallest.Result.Settings.DeviceMemory; total > 0 {
		if total < smallest.Limit {
			return fmt.Sprintf("The trace does not fit this GPU: it needs --limit %s.", units.Exact(smallest.Limit))
		}
		share = fmt.Sprintf(", %.3f of the GPU's memory", math.Ceil(1000*float64(smallest.Limit)/float64(total))/1000)
	}
	return fmt.Sprintf("The trace still runs under --limit %s%s, with %s and %s. Leave room above that: fitting is partly luck, and a slightly higher limit can fail.",
		units.Exact(smallest.Limit), share, units.Plural(smallest.Result.DeviceCalls.Total(), "call"), forcedFlushes(smallest.Result.Retries))
}

// table lists the best setting, the current one and the nearest others.
func (a tuning) table() *table.Table {
	t := table.New("", "setting", ">peak reserved", ">min limit", ">calls", ">flushes", ">OOMs")
	add := func(label string, trial *tune.Trial) {
		r, limit := trial.Result, "-"
		if trial.Smallest.Found() {
			limit = units.Bytes(trial.Smallest.Limit)
		}
		t.Row(label, trial.Policy.String(), units.Bytes(r.PeakReserved.Reserved), limit, units.Count(r.DeviceCalls.Total()), units.Count(r.Retries), units.Count(r.OOMs))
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
	notes := slices.Concat(a.Input.Notes, windowCaveats(a.Options), limitCaveats(a.Best.Smallest))
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	_, known := a.Input.RecordedPolicy()
	note(!known && a.Options.Policy.Definition == nil, "The trace does not name its allocator, so %s is assumed; --policy names another.", a.Current.Policy.Name)
	note(a.Helps() && len(a.Others) > 0, "%d settings were tried. Peak reserved and the smallest limit count alike, and of near ties the simplest wins. "+
		"The smallest limit was searched only for those that could win.", len(a.Others)+1)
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
