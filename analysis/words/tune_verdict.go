package words

import (
	"fmt"
	"math"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/internal/units"
)

// summary returns the verdict in paragraphs: whether the run fits, what to set, and how low the limit can go.
func (a tuning) summary() []string {
	switch {
	case a.NothingFits():
		return []string{a.nothingFits()}
	case a.Input.Unmodelled != nil && a.Options.Policy.Definition == nil:
		return []string{fmt.Sprintf("The run used NVIDIA's own pool (cudaMallocAsync), which has no model, so its settings cannot be tuned. "+
			"The figures below say what %s would do in its place.", a.Current.Policy.Name), a.conditions()}
	case !a.Best.Smallest.Found():
		return []string{"No setting helps. No limit lets the trace run: a request is too large, or the device's memory too small."}
	case a.MissesAFailure() && a.Room > 0 && !a.Helps():
		return []string{a.fit()}
	case a.Baseline.Fails && !a.Helps():
		return []string{joinSentences(a.fit(), a.noSettingFits())}
	case !a.Helps():
		return []string{joinSentences(a.fit(), a.whyNothingHelps()), a.lowestLimits(), a.tradeOff()}
	}
	return []string{joinSentences(a.fit(), a.saving()), a.lowestLimits(), a.tradeOff(), a.conditions()}
}

func (a tuning) nothingFits() string {
	text := fmt.Sprintf("The run needs at least %s more than %s. No setting helps: the program itself asks for %s at its peak, so no allocator can make it fit.",
		units.Bytes(a.LimitBound-a.Room), a.available(), units.Bytes(a.LimitBound))
	if smallest := a.Current.Smallest; smallest.Found() {
		text += fmt.Sprintf(" With its current settings it needs %s.", units.Bytes(smallest.Limit))
	}
	return text + " Use less memory; 'allocsim explain' says what holds it."
}

// fit says whether the run fits as it is, if that is in question.
func (a tuning) fit() string {
	t := a.Current
	switch {
	case a.MissesAFailure() && a.Room > 0:
		return fmt.Sprintf("The recorded run ran out of memory in %s, but a replay on the model fits there, so it cannot show which setting "+
			"avoids that failure. 'allocsim explain' says why it failed.", units.Bytes(a.Room))
	case a.MissesAFailure():
		return fmt.Sprintf("The recorded run ran out of memory, but the trace does not say how much it had, so these figures lift that bound. "+
			"To see whether a setting would have saved the run, give its memory with %s.", a.Input.Controls.Limit)
	case a.Room == 0:
		return ""
	case !t.Fails:
		return fmt.Sprintf("The run fits in %s, with %s to spare%s%s.", units.Bytes(a.Room+a.Outside), a.spare(t), a.counting(), priceOf(t))
	case t.Smallest.Limit > a.Room:
		return fmt.Sprintf("The run needs %s more than %s.", units.Bytes(t.Smallest.Limit-a.Room), a.available())
	case t.Smallest.Found():
		return fmt.Sprintf("The run does not fit in %s, although by luck of placement it fits in %s.", a.available(), units.Bytes(t.Smallest.Limit))
	}
	return fmt.Sprintf("The run does not fit in %s.", a.available())
}

func (a tuning) available() string {
	return "the " + units.Bytes(a.Room+a.Outside) + " it has" + a.counting()
}

func (a tuning) counting() string {
	if a.Outside == 0 {
		return ""
	}
	return ", counting " + units.Bytes(a.Outside) + " for the context and other libraries"
}

func (a tuning) spare(t *tune.Trial) string {
	if !t.Smallest.Found() || t.Smallest.Limit >= a.Room {
		return "nothing"
	}
	return units.Bytes(a.Room - t.Smallest.Limit)
}

// priceOf ends a sentence about a run that fits only slowly.
func priceOf(t *tune.Trial) string {
	if !t.Slow {
		return ""
	}
	return fmt.Sprintf(", but it is an estimated %s slower, because it gives memory back and takes it again", slowdownText(t.Slowdown))
}

func (a tuning) saving() string {
	from, to := a.Baseline, a.Best
	const with = "With the setting below"
	switch {
	case from.Fails && a.Room > 0:
		return fmt.Sprintf("%s it fits, with %s to spare%s.", with, a.spare(to), priceOf(to))
	case from.Fails:
		return fmt.Sprintf("%s no request fails, and peak reserved is %s%s.", with, units.Bytes(to.Result.PeakReserved.Reserved), priceOf(to))
	case from.Slow:
		return fmt.Sprintf("%s the slowdown is %s, and there is %s to spare.", with, slowdownText(to.Slowdown), a.spare(to))
	}
	return fmt.Sprintf("%s, peak reserved %s. The program itself asks for %s, which no setting changes.",
		with, sizeChange(from.Result.PeakReserved.Reserved, to.Result.PeakReserved.Reserved), units.Bytes(a.Bound))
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

// noSettingFits names the nearest setting but gives no line to paste, since the run would still fail with it.
func (a tuning) noSettingFits() string {
	text := "No setting helps enough to make it fit."
	if t := a.Nearest; t != nil && a.Room > 0 {
		if t.Smallest.Limit > a.Room {
			text += fmt.Sprintf(" The nearest, %s, still needs %s more", t.Policy, units.Bytes(t.Smallest.Limit-a.Room))
		} else {
			text = fmt.Sprintf("No setting makes it fit as it is, but %s fits under a lower limit, %s", t.Policy, a.limitWithShare(t.Smallest))
		}
		if t.Fast.Limit != t.Smallest.Limit {
			text += fmt.Sprintf(", and is then an estimated %s slower", slowdownText(t.Smallest.Slowdown))
		}
		text += "."
	}
	return text + fmt.Sprintf(" The program itself asks for %s at its peak; 'allocsim explain' says what holds it.", units.Bytes(a.RunBound))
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
	if reserved > a.Bound {
		unless := ""
		if a.WaitingHelps {
			unless = " without waiting for frees to complete"
		}
		return text + fmt.Sprintf(" The program itself asks for %s, so no allocator could save more than %s of the peak reserved%s.",
			units.Bytes(a.Bound), units.Percent(reserved-a.Bound, reserved), unless)
	}
	return text
}

// lowestLimits says how far the limit can be lowered, and never names a slow limit without its price.
func (a tuning) lowestLimits() string {
	// A run can be fast on a device yet slow under a limit of that size, which the allocator tests more strictly.
	if !a.HasRequests || a.Room > 0 && !a.Best.Slow && a.Best.Fast.Limit > a.Room {
		return ""
	}
	subject, fast, smallest := "The run", a.Best.Fast, a.Best.Smallest
	if a.Helps() {
		subject = "With that setting the run"
	}
	const room = " Leave some room, since fitting is partly luck."
	slowly := fmt.Sprintf("%s, where it is an estimated %s slower.", a.limitWithShare(smallest), slowdownText(smallest.Slowdown))
	if !fast.Found() {
		return fmt.Sprintf("%s is fast under no limit. It fits down to %s%s", subject, slowly, room)
	}
	text := fmt.Sprintf("%s keeps its speed down to %s", subject, a.limitWithShare(fast))
	if now := a.Baseline.Fast; a.Helps() && now.Found() && now.Limit != fast.Limit {
		text += ", against " + units.Bytes(now.Limit) + " now"
	}
	if smallest.Limit < fast.Limit {
		return text + ". It still fits down to " + slowly + room
	}
	return text + "." + room
}

// limitWithShare gives a limit for reading, and then as it would be set.
func (a tuning) limitWithShare(f tune.Fit) string {
	share := ""
	if total := a.onWholeDevice(a.Current).DeviceMemory; total-a.Outside >= f.Limit {
		share = fmt.Sprintf(", %.3f of the GPU", math.Ceil(1000*float64(f.Limit)/float64(total))/1000)
	} else if total > 0 {
		share = ", more than this GPU has"
	}
	return fmt.Sprintf("%s (%s %s%s)", units.Bytes(f.Limit), a.Input.Controls.Limit, units.Exact(f.Limit), share)
}

// tradeOff names a setting that lost on peak reserved, but would win where memory is short.
func (a tuning) tradeOff() string {
	t := a.Leanest
	if t == nil || !t.Fast.Found() {
		return ""
	}
	text := fmt.Sprintf("Where memory is short, %s needs less: it keeps its speed down to %s, though here it reserves %s.",
		t.Policy, units.Bytes(t.Fast.Limit), units.Bytes(t.Result.PeakReserved.Reserved))
	if a.Options.Limit == 0 {
		text += fmt.Sprintf(" Tune with %s to weigh the settings under a limit.", a.Input.Controls.Limit)
	}
	return text
}

// conditions says what the line needs, and names a setting that helps without that.
func (a tuning) conditions() string {
	text := strings.Join(TuneNeeds(a.Advice), " ")
	if t := a.Fallback; t != nil {
		return fmt.Sprintf("%s Failing that, %s reserves %s%s.", text, setting.Line(a.onWholeDevice(t)), units.Bytes(t.Result.PeakReserved.Reserved), priceOf(t))
	}
	return text
}

func (a tuning) offerSection() Section {
	t, s := a.Offered, Section{Columns: []string{"", ""}}
	reserved, best := t.Result.PeakReserved.Reserved, a.Best.Result.PeakReserved.Reserved
	switch {
	case a.Best.Fails:
		s.Say("The run does fit under allocsim's own allocator, %s%s.", t.Policy, priceOf(t))
	case a.Best.Slow && !t.Slow:
		s.Say("Under allocsim's own allocator, %s, the run keeps its speed.", t.Policy)
	default:
		s.Say("Under allocsim's own allocator, %s, peak reserved is %s, which is %s less than with any setting%s.",
			t.Policy, units.Bytes(reserved), units.Bytes(best-reserved), priceOf(t))
	}
	s.Say("It needs no change to the program:")
	s.Row("", TuneRunLine(a.Advice))
	return s
}

// TuneRunLine returns the command that runs the program under the advice's Offered, or "" if it has none.
func TuneRunLine(a *tune.Advice) string {
	if a.Offered == nil {
		return ""
	}
	return setting.RunLine(a.Input, a.Offered.Policy)
}
