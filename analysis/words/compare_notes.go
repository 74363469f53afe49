package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

var flagMeanings = map[compare.Flag]string{
	compare.OutOfMemory: "under this limit, requests failed and were skipped, so the peak is that of less work.",
	compare.NeverFits:   "no limit lets the trace run: a request is too large. The row is not ranked.",
	compare.CrossStream: "this policy hands a freed block to another stream, which others here never do. Merging the streams compares like with like.",
	compare.Waits: "the min limit is below the peak of requested bytes. Short of memory, the policy waits for the GPU, which completes frees that " +
		"streams held up. The slowdown includes an estimate of those waits.",
	compare.RecordedHeap: "the trace starts in mid-run, and this row starts from the recorded heap with all its holes. Other rows start from an empty one.",
	compare.NoModel:      "this policy runs only on a GPU, so its figures are those of its first run there. It has no limits, ledger or rank.",
	compare.IgnoresPools: "this policy reused or gave back memory of a private pool that was still in use. That would corrupt a real CUDA graph, so its figures are too low.",
	compare.NoCap: "the fast limit is the room that a GPU must have if no limit is set. A limit or memory fraction must be higher, " +
		"because PyTorch tests it against more than expandable segments take.",
	compare.SeesAhead: "this policy sees the whole trace before the first request, which no real allocator can. It shows what is possible, and is not ranked.",
}

// notes returns what a reader of the tables should know: what the flags mean, and
// how far each trace can be trusted. A note that holds only in part says where.
func (w comparing) notes() []string {
	var flags []compare.Flag
	var byTrace remarks
	for _, group := range w.Groups {
		for _, row := range group.Rows {
			flags = append(flags, row.Flags...)
		}
		name := w.labels.Traces[group.Input]
		if byTrace.add(name, slices.Concat(paceNotes(group.Pace), group.Input.Notes, w.boundNotes(group), windowCaveats(group.Options))); w.hasRows {
			byTrace.add(name, slices.Concat(stepTimeNotes(group), w.rowNotes(group)))
		}
	}
	notes := []string{w.conditions(), estimateNote(w.Groups[0].Rows[0].Result)}
	for _, flag := range slices.Compact(slices.Sorted(slices.Values(flags))) {
		if w.hasRows {
			notes = append(notes, fmt.Sprintf("%s: %s", flag, flagMeanings[flag]))
		}
	}
	if m := w.Groups[0].Rows[0].Measured; m != nil {
		notes = append(notes, fmt.Sprintf("Measured on GPU %d, %s, driver %s: medians of %s, ± the furthest from them. The GPU was idle; with kernels "+
			"running, frees wait for them. NVML's peak leaves out the context.", m.Runs[0].Index, m.Runs[0].Name, m.Runs[0].DriverVersion, units.Plural(m.Repeats, "run")))
	}
	return append(notes, byTrace.sentences()...)
}

func estimateNote(result *replay.Result) string {
	return fmt.Sprintf("Times are estimates, from the cost of each driver call on %s. A slowdown is the time spent giving memory back, "+
		"taking it again and waiting for the GPU, over the time of the steps after the first, at the pace of a steady one.", result.Costs.GPU)
}

// boundNotes says which figures keep the memory of a recording that ran out of it, unless the verdict does.
func (w comparing) boundNotes(g compare.Group) []string {
	if g.FailedIn == 0 || w.Measure == "" || w.SkipSearch {
		return nil
	}
	return []string{fmt.Sprintf("The recorded run ran out of memory. Peaks, times and ledgers are for %s of memory; "+
		"the fast and min limits lift that bound, to say what the run would need.", units.Bytes(g.FailedIn))}
}

// paceNotes states the fallback for a trace that lacks steps or times.
func paceNotes(pace compare.Pace) (notes []string) {
	if pace.ByFlushes {
		return nil
	}
	if pace.From == 0 {
		notes = append(notes, "The trace marks no first step with requests after it, so a slowdown is taken over the whole run, start-up included.")
	}
	if pace.Assumed {
		notes = append(notes, fmt.Sprintf("The trace has no times, so a slowdown assumes one request every %d µs, as in GPT-2 training.", budget.AssumedRequestTime.Microseconds()))
	}
	return notes
}

func stepTimeNotes(g compare.Group) []string {
	if g.Pace.StepTime == 0 || g.StepTime != 0 {
		return nil
	}
	return []string{fmt.Sprintf("A steady step of the recording took %s. If the program is faster without capture, give its time to 'allocsim compare --step-time'.",
		millisecondsText(g.Pace.StepTime.Nanoseconds()))}
}

func (w comparing) rowNotes(g compare.Group) []string {
	var byPolicy remarks
	for _, row := range g.Rows {
		byPolicy.add(w.fullName(row), slices.Concat(row.Result.Notes, limitCaveats(row.Smallest)))
		if row.Measured != nil {
			byPolicy.add(w.fullName(row), row.Measured.Notes)
		}
	}
	notes := append(byPolicy.sentences(), g.Trust...)
	if g.Devices > 1 {
		notes = append(notes, "The limits hold for every GPU of the trace. A row with an OOM shows the GPU that failed.")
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
func limitCaveats(f compare.Threshold) (notes []string) {
	if !f.Found() {
		return nil
	}
	if over := f.Result.PeakReserved.Reserved - f.Limit; over > 0 {
		notes = append(notes, fmt.Sprintf("The allocator's own test of the limit lets it reserve %s more than its min limit.", units.Bytes(over)))
	}
	if total := f.Result.Settings.DeviceMemory; total > 0 && f.Limit > total {
		notes = append(notes, fmt.Sprintf("The min limit is above the %s that the GPU had. A request that failed in the recording counts too.", units.Bytes(total)))
	}
	return notes
}

func windowCaveats(options replay.Options) []string {
	if options.From == 0 {
		return nil
	}
	return []string{"The limits and their bound count from the first event, since a run that fails there never reaches the later ones."}
}
