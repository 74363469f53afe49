package compare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// Notes returns what a reader of the table should know: what the flags mean, and
// how far each trace can be trusted. A note that holds only in part says where.
func (c *Comparison) Notes(ctx context.Context) []string {
	var flags []Flag
	var byTrace remarks
	names := c.traceNames()
	for _, group := range c.Groups {
		for _, row := range group.Rows {
			flags = append(flags, row.Flags...)
		}
		byTrace.add(names[group.Input], group.notes(ctx))
	}
	var notes []string
	for _, flag := range slices.Compact(slices.Sorted(slices.Values(flags))) {
		notes = append(notes, fmt.Sprintf("%s: %s", flag, flag.Meaning()))
	}
	if m := c.Groups[0].Rows[0].Measured; m != nil {
		notes = append(notes, fmt.Sprintf("Measured on GPU %d, %s, driver %s: medians of %s, ± the furthest from them. The GPU was idle; with kernels "+
			"running, frees wait for them. NVML's peak leaves out the context.", m.Runs[0].Index, m.Runs[0].Name, m.Runs[0].DriverVersion, units.Plural(m.Repeats, "run")))
	}
	return append(notes, byTrace.sentences()...)
}

func (g *Group) notes(ctx context.Context) []string {
	var byPolicy remarks
	var whatIf *replay.Result
	for _, row := range g.Rows {
		byPolicy.add(row.Policy.String(), slices.Concat(row.Result.Notes, row.Smallest.Caveats()))
		if row.Measured != nil {
			byPolicy.add(row.Policy.String(), row.Measured.notes)
		}
		// A row that reuses blocks across streams has a flag to say so.
		if row.Result.Addresses != "recorded" && (whatIf == nil || whatIf.Settings.Policy.CrossStream) {
			whatIf = row.Result
		}
	}
	notes := slices.Concat(g.Input.Notes, g.Caveats(), byPolicy.sentences())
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
