package words

import (
	"fmt"
	"math"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// verdict returns the paragraphs that say whether the run fits, and what to set.
func (a tuning) verdict() []string {
	fit := oomtext.Fit(a.Fit)
	if a.BoundUnknown {
		fit = "The recorded run ran out of memory, but the trace does not say how much it had, so these figures lift that bound. " +
			"To see whether a setting would have saved the run, give its memory with --limit."
	}
	if a.Fit != nil && a.Fit.Fits && a.Current.Slow {
		fit += fmt.Sprintf(" It is an estimated %s slower there, because it gives memory back and takes it again.", section.Slowdown(a.Current.Slowdown))
	} else if a.Fit != nil && a.Fit.Fits && a.Current.Flushes {
		fit += " It " + oomtext.Flushing + "."
	}
	const seeExplain = "'allocsim explain' says what holds the memory."
	switch a.Verdict {
	case tune.NoRequests:
		return []string{"No setting helps, as far as this trace shows: it has no requests to judge one by. Record the allocator's history as well as its heap."}
	case tune.Unmodelled:
		return []string{fmt.Sprintf("The run used NVIDIA's own pool (cudaMallocAsync), which has no model, so its settings cannot be tuned. "+
			"The figures below say what %s would do in its place.", a.Current.Policy.Name), fit, strings.Join(a.Best.Needs, " ")}
	case tune.Impossible:
		return []string{fit, "No setting helps. No limit lets the trace run, because a request is larger than any GPU."}
	case tune.Blocked, tune.NoneFits:
		return []string{fit, section.Join(oomtext.NoSetting(a.Prospect, a.Floor, a.Budget.Pool, a.Tried()), a.nearest(), seeExplain)}
	case tune.NoOptions:
		return []string{fit, fmt.Sprintf("No setting helps: %s has none that can be tried here. 'allocsim compare' tries other allocators.", a.Current.Policy.Name)}
	case tune.NoneHelps:
		return []string{fit, a.whyNothingHelps()}
	}
	return []string{fit, a.saving()}
}

func (a tuning) saving() string {
	from, to := a.Baseline, a.Best
	if from.Fails {
		return oomtext.Cure(&to.Remedy, "With this setting")
	}
	var s Section
	switch by := from.PeakReserved - to.PeakReserved; {
	case from.Slow:
		s.Say("With the setting below the slowdown is %s, and peak reserved is %s.", section.Slowdown(to.Slowdown), units.Bytes(to.PeakReserved))
	case from.Flushes && !to.Flushes:
		s.Say("With the setting below it needs no flush after the first step, and peak reserved is %s.", units.Bytes(to.PeakReserved))
	case from.Flushes:
		s.Say("With the setting below it loses less time that way, and peak reserved is %s.", units.Bytes(to.PeakReserved))
	case by > 0:
		s.Say("With the setting below, peak reserved falls from %s to %s, by %s (%s).", units.Bytes(from.PeakReserved), units.Bytes(to.PeakReserved), units.Bytes(by), units.Percent(by, from.PeakReserved))
	default:
		s.Say("The setting below helps only when memory is short. Peak reserved is %s with it, and %s now.", units.Bytes(to.PeakReserved), units.Bytes(from.PeakReserved))
	}
	if s.Say("The program itself asks for %s, which no setting changes.", units.Bytes(a.Requested)); to.Fit != nil {
		s.Say("With the setting there is %s to spare.", units.Bytes(to.Fit.Spare))
	}
	return section.Join(s.Paragraph(), strings.Join(to.Needs, " "))
}

// nearest gives no line to paste, since the run would still fail with it.
func (a tuning) nearest() string {
	t := a.Nearest
	if a.Capped != nil {
		return fmt.Sprintf("But %s fits under a lower limit, %s%s.", a.Capped.Policy, a.limitWithShare(a.Capped.Options.Limit), oomtext.Price(&a.Capped.Remedy))
	}
	if t == nil || t.Fit == nil {
		return ""
	}
	text := fmt.Sprintf("The nearest, %s, still needs %s more", t.Policy, units.Bytes(-t.Fit.Spare))
	if t.Smallest.Slowdown > budget.DefaultFastSlowdown {
		text += ", where it " + a.priceAt(t.Smallest)
	}
	return text + "."
}

// priceAt says what a run loses under a limit that is too low for full speed.
func (a tuning) priceAt(limit budget.Threshold) string {
	if a.Pace.ByFlushes {
		return oomtext.Flushing
	}
	return fmt.Sprintf("is an estimated %s slower", section.Slowdown(limit.Slowdown))
}

func (a tuning) whyNothingHelps() string {
	text := fmt.Sprintf("No setting helps: of %s tried, none is clearly better than the current one.", units.Plural(a.Tried(), "other setting"))
	reserved, unless := a.Baseline.PeakReserved, ""
	if reserved <= a.Requested {
		return text
	}
	if a.WaitingHelps {
		unless = " without waiting for frees to complete"
	}
	return text + fmt.Sprintf(" The program itself asks for %s, so no allocator could save more than %s of the peak reserved%s.",
		units.Bytes(a.Requested), units.Percent(reserved-a.Requested, reserved), unless)
}

// lowestLimits says how far the limit can be lowered, and never names a slow limit without its price.
func (a tuning) lowestLimits() string {
	if a.Fit != nil && a.Fit.SetBy == budget.Device {
		return "" // a limit is tested otherwise than a device, so its figures would seem to contradict the fit
	}
	subject, fast, smallest := "The run", a.Best.Fast, a.Best.Smallest
	if a.Helps() {
		subject = "With that setting the run"
	}
	var s Section
	slowly := fmt.Sprintf("%s, where it %s", a.limitWithShare(smallest.Limit), a.priceAt(smallest))
	switch now := a.Baseline.Fast; {
	case !fast.Found():
		s.Say("%s is fast under no limit. It fits down to %s.", subject, slowly)
	case fast.Capped != nil:
		s.Say("%s keeps its speed on a GPU that leaves it %s. A limit must be higher, because PyTorch tests it against more than expandable segments take: "+
			"at least %s.", subject, units.Bytes(fast.Limit), a.limitWithShare(fast.Capped.Limit))
	case now.Found() && now.Limit != fast.Limit:
		s.Say("%s keeps its speed down to a limit of %s, against %s now.", subject, a.limitWithShare(fast.Limit), units.Bytes(now.Limit))
	default:
		s.Say("%s keeps its speed down to a limit of %s.", subject, a.limitWithShare(fast.Limit))
	}
	if smallest.Limit < fast.AsLimit().Limit {
		s.Say("It still fits down to %s.", slowly)
	}
	if a.FailsUpTo > 0 {
		s.Say("It fails under some limits up to %s and not under others, so stay above that.", units.Bytes(a.FailsUpTo))
	}
	return s.Paragraph()
}

// limitWithShare gives a limit for reading, and then as it would be set.
func (a tuning) limitWithShare(limit int64) string {
	share := ""
	if total := a.Budget.DeviceMemory; total-a.Budget.Outside >= limit {
		share = fmt.Sprintf(", %.3f of the GPU", math.Ceil(1000*float64(limit)/float64(total))/1000)
	} else if total > 0 {
		share = ", more than this GPU leaves"
	}
	return fmt.Sprintf("%s (--limit %s%s)", units.Bytes(limit), units.Exact(limit), share)
}

func (a tuning) fallback() string {
	if t := a.Fallback; t != nil {
		return fmt.Sprintf("If you cannot use that setting, %s reserves %s%s.", t.Line, units.Bytes(t.PeakReserved), oomtext.Price(&t.Remedy))
	}
	return ""
}

func (a tuning) offerSection() Section {
	t, s := a.Allocator, Section{Columns: []string{"", ""}}
	switch price := oomtext.Price(&t.Remedy); {
	case a.Best.Fails:
		s.Say("The run does fit under allocsim's own allocator, %s%s.", t.Policy, price)
	case t.ForSpeed:
		s.Say("Under allocsim's own allocator, %s, %s.", t.Policy, oomtext.Faster(&t.Remedy))
	default:
		s.Say("Under allocsim's own allocator, %s, peak reserved is %s, which is %s less than with the best setting%s.",
			t.Policy, units.Bytes(t.PeakReserved), units.Bytes(a.Best.PeakReserved-t.PeakReserved), price)
	}
	s.Say("It needs no change to the program:")
	s.Row("", t.Line)
	return s
}
