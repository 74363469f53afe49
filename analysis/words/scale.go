package words

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/analysis/scale"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// A range that stays within this share of its figure is not worth printing.
const negligibleRange = 0.005

// Scale words the prediction of one run.
func Scale(prediction *scale.Prediction) Answer {
	p := scaleWords{whole.Of(prediction)}
	return Answer{Verdict: findings(joinSentences(p.fitVerdict(), p.peaks()), p.unaligned(), p.doubt(), p.grows()), Sections: []Section{p.growthTable()}, Notes: p.notes()}
}

// Largest words the search for the largest value of a parameter that fits.
func Largest(search *scale.Search) Answer {
	s := whole.Of(search)
	p := scaleWords{s.Prediction}
	growth := p.growthTable()
	growth.Say("%s", p.inexactShare())
	answer := Answer{
		Verdict:  findings(joinSentences(p.largest(s), p.largestRange(s)), p.onlyMultiples(s), p.unaligned(), p.alternatives(s)),
		Sections: []Section{p.allocatorsTable(s), growth},
		Notes:    append(p.searchNotes(s), p.notes()...),
	}
	if s.Tuned != nil {
		answer.Paste, answer.Notes = setting.Line(s.Tuned.Settings), append(setting.Needs(s.Tuned.Settings), answer.Notes...)
	}
	return answer
}

type scaleWords struct{ *scaling.Prediction }

// values returns text such as "batch=8, length=512", without the parameter of that name.
func (p scaleWords) values(without string) string {
	var parts []string
	for _, parameter := range p.Model.Parameters {
		if parameter.Name != without {
			parts = append(parts, fmt.Sprintf("%s=%d", parameter.Name, p.At[parameter.Name]))
		}
	}
	return strings.Join(parts, ", ")
}

// room follows "fits".
func (p scaleWords) room() string {
	switch b := p.Budget; {
	case b.DeviceMemory == 0 && b.Recorded:
		return "the recorded limit of " + units.Bytes(b.Bytes)
	case b.DeviceMemory == 0:
		return "a limit of " + units.Bytes(b.Bytes)
	case b.Recorded:
		return "the recorded GPU of " + units.Bytes(b.DeviceMemory)
	default:
		return "a GPU of " + units.Bytes(b.DeviceMemory)
	}
}

func (p scaleWords) fitVerdict() string {
	if p.Budget == nil {
		return ""
	}
	run, inUse, spare := "The run with "+p.values(""), p.Result.PeakInUse.InUse, p.Budget.Bytes-p.Result.PeakReserved.Reserved
	switch {
	case p.Fits && len(p.Unaligned) > 0:
		return fmt.Sprintf("%s fits %s as predicted, but it may need more than the measured runs show.", run, p.room())
	case p.CloseCall && p.Fits:
		return fmt.Sprintf("%s probably fits %s, but it is too close to be sure.", run, p.room())
	case p.CloseCall:
		return fmt.Sprintf("%s probably does not fit %s, but it is too close to be sure.", run, p.room())
	case p.Fits && spare >= 0:
		return fmt.Sprintf("%s fits %s, with %s to spare.", run, p.room(), units.Bytes(spare))
	case p.Fits:
		return fmt.Sprintf("%s fits %s, since the allocator gives back cached memory when it runs short.", run, p.room())
	case inUse > p.Budget.Bytes:
		return fmt.Sprintf("%s does not fit %s: its tensors alone need %s more.", run, p.room(), units.Bytes(inUse-p.Budget.Bytes))
	}
	return fmt.Sprintf("%s does not fit %s. Its tensors would: write the trace with -o, and 'allocsim tune' on it looks for a setting that fits.", run, p.room())
}

func (p scaleWords) peaks() string {
	subject := "It"
	if p.Budget == nil {
		subject = "The run with " + p.values("")
	}
	return fmt.Sprintf("%s peaks at %s requested and, where memory is plentiful, %s reserved.",
		subject, units.Bytes(p.Result.PeakRequested.Requested), units.Bytes(p.Result.PeakReserved.Reserved))
}

func rangeMatters(r scaling.Range, figure int64) bool {
	return float64(max(r.High-figure, figure-r.Low)) > negligibleRange*float64(figure)
}

func (p scaleWords) inexactShare() string {
	if p.Inexact == 0 {
		return "Every buffer at the peak follows an exact law in the measured runs."
	}
	return fmt.Sprintf("Of the peak, %s (%s) follows no exact law.", units.Bytes(p.Inexact), units.Percent(p.Inexact, p.Result.PeakInUse.InUse))
}

// doubt says how far the peaks can be trusted.
func (p scaleWords) doubt() string {
	text := p.inexactShare()
	between := func(r scaling.Range) string {
		return fmt.Sprintf("between %s and %s", units.Bytes(r.Low), units.Bytes(r.High))
	}
	if rangeMatters(p.Reserved, p.Result.PeakReserved.Reserved) {
		text += " " + p.causeOfDoubt() + ", so expect peak reserved " + between(p.Reserved)
		if rangeMatters(p.Requested, p.Result.PeakRequested.Requested) {
			text += ", and peak requested " + between(p.Requested)
		}
		text += "."
	}
	return joinSentences(text, p.trial())
}

func (p scaleWords) causeOfDoubt() string {
	switch {
	case p.Model.Compiled:
		return "For other sizes torch.compile generates other code"
	case p.Model.CountsVary:
		return "The number of some requests changes from run to run"
	case p.Reserved.Low == p.Reserved.High:
		return "A large run may have a few buffers that no small one shows"
	case p.Inexact == 0:
		return "Workspaces and other buffers that come before or after the peak cannot be foreseen exactly"
	}
	return "Some sizes, such as those of workspaces, cannot be foreseen exactly"
}

func (p scaleWords) trial() string {
	t := p.Model.Trial
	if t == nil {
		return ""
	}
	name := p.Model.Runs[t.Run].Trace.Name
	if t.PredictedRequested == t.RealRequested && t.PredictedReserved == t.RealReserved {
		return fmt.Sprintf("As a test, %s was predicted from the other runs, and both peaks were right to the byte.", name)
	}
	miss := func(predicted, measured int64) string {
		return fmt.Sprintf("%+.2f%%", 100*float64(predicted-measured)/float64(max(1, measured)))
	}
	return fmt.Sprintf("As a test, %s was predicted from the other runs: peak requested was off by %s, and peak reserved by %s.",
		name, miss(t.PredictedRequested, t.RealRequested), miss(t.PredictedReserved, t.RealReserved))
}

func (p scaleWords) grows() string {
	var parts []string
	for _, g := range p.Growth {
		switch {
		case !p.isWorthNaming(g):
		case len(g.Powers) == 0:
			parts = append(parts, units.Bytes(g.Bytes)+" is fixed")
		default:
			parts = append(parts, fmt.Sprintf("%s grows with %s", units.Bytes(g.Bytes), p.product(g)))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf("At the peak, %s.", section.List(parts))
}

func (p scaleWords) largest(s *scaling.Search) string {
	with := ""
	if others := p.values(s.Parameter); others != "" {
		with = " with " + others
	}
	if s.Current.Value == 0 {
		return fmt.Sprintf("No %s fits %s%s: even %s=1 asks for %s at its peak.", s.Parameter, p.room(), with, s.Parameter, units.Bytes(p.Result.PeakRequested.Requested))
	}
	among := ""
	if s.Multiple > 1 {
		among = fmt.Sprintf(", among multiples of %d", s.Multiple)
	}
	return fmt.Sprintf("The largest %s that fits %s%s is %d%s. That run peaks at %s requested.",
		s.Parameter, p.room(), with, s.Current.Value, among, units.Bytes(p.Bounded.PeakRequested.Requested))
}

func (p scaleWords) largestRange(s *scaling.Search) string {
	if s.Range.Low == s.Range.High {
		return p.trial()
	}
	text := fmt.Sprintf("%s, so the true answer is estimated to lie between %d and %d.", p.causeOfDoubt(), s.Range.Low, s.Range.High)
	return joinSentences(text, p.trial())
}

// alternatives says what other allocators would buy.
func (p scaleWords) alternatives(s *scaling.Search) string {
	no := "No"
	if s.Range.High > s.Current.Value {
		no = "By the same estimate, no"
	}
	if s.Multiple > 1 {
		no = fmt.Sprintf("Among multiples of %d, no", s.Multiple)
	}
	if s.Ceiling == s.Current.Value {
		return fmt.Sprintf("%s allocator or setting fits more: at %s=%d the tensors alone are too large.", no, s.Parameter, s.Ceiling+s.Multiple)
	}
	var paged, tuned string
	best := s.Current.Value
	if s.Tuned != nil {
		best, tuned = s.Tuned.Value, fmt.Sprintf("With this setting, the largest is %d:", s.Tuned.Value)
	}
	if s.Paged != nil && s.Paged.Value > best {
		paged = fmt.Sprintf("Under 'allocsim run --policy paged', the largest is %d.", s.Paged.Value)
	}
	return joinSentences(fmt.Sprintf("%s allocator could fit more than %d.", no, s.Ceiling), paged, tuned)
}
