package words

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/internal/difference"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/internal/units"
)

// DiffGate says whether the requested peak grew by more than is allowed, and if so at which line.
func DiffGate(report *diff.Report, allowed int64) Finding {
	r := whole.Of(report)
	switch {
	case !r.Exceeds(allowed) && r.PeakRequestedDelta <= 0:
		return Finding{Text: fmt.Sprintf("Passed: the requested peak did not grow (%s is allowed).", units.Bytes(allowed))}
	case !r.Exceeds(allowed):
		return Finding{Text: fmt.Sprintf("Passed: the requested peak grew by no more than the %s allowed.", units.Bytes(allowed))}
	case r.PeakRequestedDelta <= allowed:
		return Finding{Text: "FAILED: B ran out of memory, and A did not."}
	}
	text := fmt.Sprintf("FAILED: the requested peak grew by more than the %s allowed", units.Bytes(allowed))
	if main := r.MainCause().MainSites(); len(main) > 0 && changedPlace(main[0]) != "" {
		text += ", most of all at " + changedPlace(main[0])
	}
	return Finding{Text: text + "."}
}

// verdict has what moved, its main cause and one thing to do.
func (r diffWords) verdict() []Finding {
	verdict := findings(joinSentences(r.failures(), r.headline(), r.doubt(), r.reservedChange(), r.allocatorsDiffer()))
	if c := r.MainCause(); c != nil {
		verdict = append(verdict, Finding{Text: explainCause(c, r.isPyTorch()).gist, Topic: causeTopic(c)})
	}
	return append(verdict, findings(r.action())...)
}

// failures comes first, because a run that did not get what it asked for has too low a peak.
func (r diffWords) failures() string {
	describe := func(run string, f *difference.Failures) string {
		if f == nil {
			return ""
		}
		text := fmt.Sprintf("%s ran out of memory %s, asking for up to %s", run, howOften(int(f.Count)), units.Bytes(f.Bytes))
		if f.Site.Known() {
			text += " at " + f.Site.String()
		}
		return text + "."
	}
	if text := joinSentences(describe("A", r.A.Failures), describe("B", r.B.Failures)); text != "" {
		return text + " A failed request adds to no peak."
	}
	return ""
}

func (r diffWords) reservedChange() string {
	if r.SamePeaks() {
		return ""
	}
	return fmt.Sprintf("Peak reserved %s.", movement(r.PeakReservedDelta))
}

func (r diffWords) allocatorsDiffer() string {
	if a, b := r.A.Replay.Settings.Policy.String(), r.B.Replay.Settings.Policy.String(); a != b {
		return fmt.Sprintf("The allocators differ: A ran under %s and B under %s.", a, b)
	}
	return ""
}

func (r diffWords) action() string {
	c, negligible := r.MainCause(), max(r.A.PeakRequested, r.B.PeakRequested)/100
	switch {
	case r.B.Failures != nil:
		return "What to do: run 'allocsim explain' on B, which says why it ran out of memory."
	case r.A.Failures != nil:
		return "What to do: B ran without a failure. To judge its peak, compare it with another run that had none."
	case c != nil && magnitude(c.Bytes) >= negligible:
		action := explainCause(c, r.isPyTorch()).action
		if c.Bytes < 0 {
			action = "B already needs less. To mend A, " + strings.ToLower(action[:1]) + action[1:]
		}
		return "What to do: " + action
	case magnitude(r.PeakReservedDelta) > negligible:
		return r.allocatorAdvice()
	case !r.SamePeaks():
		return "The change is under 1% of the peak."
	}
	return ""
}

// allocatorAdvice is for runs that ask for much the same peak and reserve different amounts.
func (r diffWords) allocatorAdvice() string {
	more, less := "B", "A"
	if r.PeakReservedDelta < 0 {
		more, less = less, more
	}
	if r.allocatorsDiffer() != "" {
		return fmt.Sprintf("What to do: run %s with the allocator settings of %s.", more, less)
	}
	return fmt.Sprintf("What to do: the difference is in how the allocator laid out the requests, so run 'allocsim tune' on %s.", more)
}
