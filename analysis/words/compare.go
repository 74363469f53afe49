package words

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// Compare words a comparison of policies. Rows come by rank if byRank is set, and else in the plan's order.
func Compare(ctx context.Context, c *compare.Comparison, byRank bool) Answer {
	ranking := Section{Title: "Ranking", Sentences: []string{rankingLegend}}
	ranking.Columns, ranking.Rows = rankingTable(c, byRank).Cells()
	answer, names := Answer{Sections: []Section{ranking}, Notes: comparisonNotes(ctx, c)}, traceNames(c)
	for _, group := range c.Groups {
		name := cmp.Or(names[group.Input], filepath.Base(group.Input.Trace.Name))
		answer.Verdict = append(answer.Verdict, Finding{Text: winnersOf(group, name)})
	}
	return answer
}

// CompareHeading gives the settings that all rows share.
func CompareHeading(c *compare.Comparison) string {
	first, last := c.Groups[0], c.Groups[len(c.Groups)-1]
	o, track := first.Options, first.Input.Track
	parts := []string{fmt.Sprintf("Compared on %s, %s requests of device %d", first.Input.Trace.Name, track.Level, track.Device)}
	if first.Input != last.Input {
		traces := slices.CompactFunc(slices.Clone(c.Groups), func(a, b compare.Group) bool { return a.Input == b.Input })
		parts = []string{"Compared on " + units.Plural(len(traces), "trace")}
	}
	if o.MergeStreams {
		parts = append(parts, "streams merged")
	}
	parts = append(parts, "frees "+o.Frees.String())
	if o.From != 0 || o.To != 0 {
		parts = append(parts, "counting only the chosen events")
	}
	return strings.Join(parts, ", ") + "."
}

func winnersOf(g compare.Group, trace string) string {
	place := "On " + trace
	if g.Limit > 0 {
		place += " under a limit of " + units.Bytes(g.Limit)
	}
	var names []string
	var smallest int64
	for _, row := range g.Rows {
		if row.Rank == 1 {
			names, smallest = append(names, row.Policy.String()), row.Smallest.Limit
		}
	}
	if len(names) == 0 {
		return place + ", no policy can be ranked."
	}
	return fmt.Sprintf("%s, the smallest limit found is %s, with %s. The lower bound is %s.", place, units.Bytes(smallest), section.List(names), units.Bytes(g.RunBound))
}

var flagMeanings = map[compare.Flag]string{
	compare.OutOfMemory: "requests failed and were skipped, so the peak is that of less work and the row is not ranked.",
	compare.NeverFits:   "no limit lets the trace run: a request is too large, or the device's memory too small. The row is not ranked.",
	compare.CrossStream: "this policy hands a freed block to another stream, which others here never do; --streams merge compares like with like.",
	compare.Waits: "the smallest limit is below the lower bound. Short of memory, the policy waits for the GPU, which completes frees that " +
		"streams held up. That costs time, which a replay does not show; --frees immediate takes such frees out of the comparison.",
	compare.RecordedHeap: "the trace starts in mid-run, and this row starts from the recorded heap with all its holes. Other rows start from an empty one.",
	compare.NoModel:      "this policy runs only on a GPU, so its figures are those of its first run there. It has no smallest limit, ledger or rank.",
}

// comparisonNotes returns what a reader of the table should know: what the flags mean, and
// how far each trace can be trusted. A note that holds only in part says where.
func comparisonNotes(ctx context.Context, c *compare.Comparison) []string {
	var flags []compare.Flag
	var byTrace remarks
	names := traceNames(c)
	for _, group := range c.Groups {
		for _, row := range group.Rows {
			flags = append(flags, row.Flags...)
		}
		byTrace.add(names[group.Input], groupNotes(ctx, group))
	}
	var notes []string
	for _, flag := range slices.Compact(slices.Sorted(slices.Values(flags))) {
		notes = append(notes, fmt.Sprintf("%s: %s", flag, flagMeanings[flag]))
	}
	if m := c.Groups[0].Rows[0].Measured; m != nil {
		notes = append(notes, fmt.Sprintf("Measured on GPU %d, %s, driver %s: medians of %s, ± the furthest from them. The GPU was idle; with kernels "+
			"running, frees wait for them. NVML's peak leaves out the context.", m.Runs[0].Index, m.Runs[0].Name, m.Runs[0].DriverVersion, units.Plural(m.Repeats, "run")))
	}
	return append(notes, byTrace.sentences()...)
}

func groupNotes(ctx context.Context, g compare.Group) []string {
	var byPolicy remarks
	var whatIf *replay.Result
	for _, row := range g.Rows {
		byPolicy.add(row.Policy.String(), slices.Concat(row.Result.Notes, limitCaveats(row.Smallest)))
		if row.Measured != nil {
			byPolicy.add(row.Policy.String(), row.Measured.Notes)
		}
		// A row that reuses blocks across streams has a flag to say so.
		if row.Result.AddressSource != replay.FromRecording && (whatIf == nil || whatIf.Settings.Policy.CrossStream) {
			whatIf = row.Result
		}
	}
	notes := slices.Concat(g.Input.Notes, windowCaveats(g.Options), byPolicy.sentences())
	if whatIf != nil {
		notes = append(notes, g.Input.Trust(ctx, whatIf)...)
	}
	return notes
}

// remarks gathers notes by whom they are about, so that each is said once.
type remarks struct {
	subjects, notes []string
	about           map[string][]string
}

func (r *remarks) add(subject string, notes []string) {
	if r.about == nil {
		r.about = map[string][]string{}
	}
	r.subjects = appendNew(r.subjects, subject)
	for _, note := range notes {
		r.notes, r.about[note] = appendNew(r.notes, note), appendNew(r.about[note], subject)
	}
}

func (r *remarks) sentences() []string {
	sentences := slices.Clone(r.notes)
	for i, note := range r.notes {
		if subjects := r.about[note]; len(subjects) < len(r.subjects) {
			sentences[i] = fmt.Sprintf("%s (For %s.)", note, strings.Join(subjects, "; "))
		}
	}
	return sentences
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// limitCaveats returns what makes the limit other than it seems.
func limitCaveats(f compare.Fit) (notes []string) {
	if !f.Found() {
		return nil
	}
	if over := f.Result.PeakReserved.Reserved - f.Limit; over > 0 {
		notes = append(notes, fmt.Sprintf("The allocator's own test of the limit lets it reserve %s more than its smallest limit.", units.Bytes(over)))
	}
	if total := f.Result.Settings.DeviceMemory; total > 0 && f.Limit > total {
		notes = append(notes, fmt.Sprintf("The smallest limit is above the %s that the GPU had. A request that failed in the recording counts too.", units.Bytes(total)))
	}
	return notes
}

func windowCaveats(options replay.Options) []string {
	if options.From == 0 {
		return nil
	}
	return []string{"The smallest limit and its bound count from the first event, since a run that fails there never reaches the later ones."}
}
