package accounttext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

var kindNames = map[kinds.Kind]string{
	kinds.Parameters: "parameters", kinds.Gradients: "gradients", kinds.Optimizer: "optimizer state", kinds.Activations: "activations",
	kinds.Temporaries: "temporaries", kinds.Workspaces: "workspaces", kinds.Other: "other buffers",
}

// peak says what the peak of requested bytes is made of.
func (t text) peak() string {
	var s section.Section
	opening := "The peak is %s."
	if t.Unbounded != nil {
		t, opening = text{t.Unbounded}, "With enough memory the peak is %s."
	}
	if t.PeakRequested == 0 {
		return "The trace has no request for device memory."
	}
	s.Say(opening, units.Bytes(t.PeakRequested))
	if b := t.dominantBuffers(); b != nil {
		s.Say("%s is %s made by %s (%s).", t.howMuch(b.Bytes), buffersText(b), b.Operation, placeText(b))
		t.sayKinds(&s, b)
	} else {
		t.sayKinds(&s, nil)
		t.sayLines(&s)
	}
	if old := t.old(); old == t.PeakRequested {
		s.Say("All of it dates from before the recording, which does not show what it is.")
	} else if 10*old >= t.PeakRequested {
		s.Say("%s dates from before the recording, which does not show what it is.", t.withShare(old))
	}
	return s.Paragraph()
}

func (t text) withShare(bytes int64) string {
	return fmt.Sprintf("%s (%.0f%%)", units.Bytes(bytes), 100*float64(bytes)/float64(t.PeakRequested))
}

func (t text) howMuch(bytes int64) string {
	switch {
	case bytes == t.PeakRequested:
		return "All of it"
	case 2*bytes > t.PeakRequested:
		return "Most of it, " + t.withShare(bytes) + ","
	}
	return "Its largest part, " + t.withShare(bytes) + ","
}

// dominantBuffers returns a few like buffers that make up a third of the peak or more, if there are such.
func (t text) dominantBuffers() *usage.Buffers {
	const few = 8
	if b := t.Largest; len(b) > 0 && 3*b[0].Bytes >= t.PeakRequested && b[0].Count <= few && b[0].Site.Known() && b[0].Operation != "" && b[0].Operation != b[0].Site.Function {
		return &b[0]
	}
	return nil
}

func buffersText(b *usage.Buffers) string {
	what := "one buffer"
	if b.Count > 1 {
		what = fmt.Sprintf("%d buffers of %s", b.Count, units.Bytes(b.Size))
	}
	if b.DType != "" {
		what += ", " + shapeText(b) + ","
	}
	return what
}

func shapeText(b *usage.Buffers) string { return trace.Tensor{DType: b.DType, Shape: b.Shape}.String() }

// line is a site without its function.
func line(site sites.Site) string {
	if site.File != "" && site.Line > 0 {
		site.Function = ""
	}
	return site.String()
}

func placeText(b *usage.Buffers) string {
	switch {
	case b.Old:
		return usage.BeforeRecording
	case b.Caller.Known():
		return line(b.Site) + ", from " + line(b.Caller)
	}
	return line(b.Site)
}

// old returns the bytes of the peak that have no stack because they are older than the recording.
func (t text) old() int64 {
	if i := slices.IndexFunc(t.Peak.Sites, func(g usage.Group) bool { return g.Old }); i >= 0 {
		return t.Peak.Sites[i].Live.Requested
	}
	return 0
}

// kindsBySize returns the known kinds that hold a fiftieth of the peak or more, the largest first.
func (t text) kindsBySize() []kinds.Kind {
	large := slices.DeleteFunc(slices.Clone(kinds.All[:]), func(k kinds.Kind) bool { return k == kinds.Other || 50*t.Kinds[k] < t.PeakRequested })
	slices.SortStableFunc(large, func(a, b kinds.Kind) int { return cmp.Compare(t.Kinds[b], t.Kinds[a]) })
	return large
}

// sayKinds lists the largest kinds, less those of the buffers that were just named.
func (t text) sayKinds(s *section.Section, named *usage.Buffers) {
	const most = 4
	var parts []string
	guessed := true
	large := t.kindsBySize()
	if len(large) > 0 && !t.matters(t.Kinds[large[0]]) && named == nil {
		return // the kinds that are known say little of this peak
	}
	for _, kind := range large {
		if len(parts) == most || named != nil && slices.Contains(named.Kinds, kind) {
			continue
		}
		guessed = guessed && slices.Contains(t.KindsGuessed, kind)
		if len(parts) == 0 {
			parts = append(parts, fmt.Sprintf("%s %s %s", kindNames[kind], takes(kind), t.withShare(t.Kinds[kind])))
		} else {
			parts = append(parts, kindNames[kind]+" "+units.Bytes(t.Kinds[kind]))
		}
	}
	switch list := section.List(parts); {
	case list == "":
	case guessed:
		s.Say("By a guess from the stacks, %s.", list)
	default:
		s.Say("%s.", strings.ToUpper(list[:1])+list[1:])
	}
}

func takes(kind kinds.Kind) string {
	if kind == kinds.Optimizer {
		return "takes"
	}
	return "take"
}

// sayLines names the two lines that hold most, or the largest sizes if there are no stacks.
func (t text) sayLines(s *section.Section) {
	lines := slices.DeleteFunc(slices.Clone(t.Peak.Lines), func(l usage.Line) bool { return !l.Site.Known() })
	nodes := slices.DeleteFunc(slices.Clone(lines), func(l usage.Line) bool { return !isNode(l.Site) })
	var inBackward int64
	for _, node := range nodes {
		inBackward += node.Live.Requested
	}
	switch {
	case 2*inBackward > t.PeakRequested:
		s.Say("The backward pass made %s, most of it in %s.", t.withShare(inBackward), section.List(t.firstLines(nodes)))
	case len(lines) > 0 && len(t.firstLines(lines)) > 1:
		s.Say("The lines that hold most are %s.", section.List(t.firstLines(lines)))
	case len(lines) > 0:
		s.Say("The line that holds most is %s.", t.firstLines(lines)[0])
	case len(t.Largest) > 0 && !t.Largest[0].Old:
		b := &t.Largest[0]
		s.Say("%s is %s; the trace has no stacks to say from where.", t.howMuch(b.Bytes), strings.TrimSuffix(buffersText(b), ","))
	}
}

// firstLines names the first line, and the second if that holds a tenth of the peak.
func (t text) firstLines(lines []usage.Line) (names []string) {
	for i, l := range lines[:min(2, len(lines))] {
		if i == 0 || t.matters(l.Live.Requested) {
			names = append(names, fmt.Sprintf("%s (%s)", line(l.Site), units.Bytes(l.Live.Requested)))
		}
	}
	return names
}

func isNode(site sites.Site) bool {
	return site.File == "" && strings.Contains(site.Function, "Backward")
}
