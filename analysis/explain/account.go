package explain

import (
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/replay"
)

// Account is the explanation of one replay. The names of kinds, causes and advice
// are those of 'allocsim explain --json', which docs/explain.md lists.
//
// Its JSON has the findings under that command's keys, without the notes and the replay's own figures.
// The sentences are there once package words has worded it.
type Account struct {
	Input *replay.Input
	// Result is the replay, and Options repeat it. They may keep recorded failures that the caller's did not.
	Result  *replay.Result
	Options replay.Options

	PeakReserved, PeakAllocated, PeakRequested int64
	// Kinds splits the peak of requested bytes without remainder, and KindPeaks has the most that each kind ever held.
	Kinds, KindPeaks map[string]int64
	// Largest are the buffers that are live at the peak of requested bytes, by falling bytes.
	Largest []Buffers
	// Ledger is at Query.At.
	Ledger replay.Ledger
	// Breakdown is nil unless Query.By asks for one.
	Breakdown *Usage
	// Failures are the requests that ran out of memory, up to the first 10,000.
	Failures []Failure
	// Notes say what was inferred or assumed.
	Notes []string

	wholeAccount
}

type wholeAccount = whole.Holder[explanation.Account]

// Buffers are live allocations of one size that one operation made from one line.
type Buffers struct {
	// Bytes is that of all Count buffers together.
	Bytes, Count int64
	// Site is the line that called the framework.
	Site      Site
	Operation string
}

// Failure is the verdict on a request that ran out of memory.
type Failure struct {
	// Event is the request's row in the trace, or -1 if only a text tells of it.
	Event int64
	Site  Site
	// Cause is why it failed, such as "fragmentation", and Advice the first thing to do, such as "change_setting".
	Cause, Advice string
}

// AddLogged adds what the log that held the trace says besides. Its dumps speak for the
// recorded run, so they stand in only where a replay of that run has no verdict of its own.
func (a *Account) AddLogged(reading *Reading) {
	all, log := whole.Of(a), whole.Of(reading)
	if all.Descriptions = log.Descriptions; all.Unchanged && log.Count > 0 && all.Count == all.Causes[oom.Unknown] {
		all.Findings, a.Failures = log.Findings, reading.Failures
	}
}

// Kinds returns the keys of [Account.Kinds] in the order in which they are shown.
func Kinds() (names []string) {
	for _, kind := range kinds.All {
		names = append(names, kind.String())
	}
	return names
}

func accountOf(all *explanation.Account) *Account {
	a := &Account{
		Input: all.Input, Result: all.Result, Options: all.Options,
		PeakReserved: all.PeakReserved, PeakAllocated: all.PeakAllocated, PeakRequested: all.PeakRequested,
		Kinds: byName(all.Kinds), KindPeaks: byName(all.KindPeaks), Ledger: all.Ledger, Failures: failuresOf(all.Findings), Notes: all.Notes,
	}
	if all.Breakdown != nil {
		a.Breakdown = usageOf(all.Breakdown)
	}
	for _, b := range all.Largest {
		a.Largest = append(a.Largest, Buffers{b.Bytes, b.Count, b.Site, b.Operation})
	}
	return whole.Behind(a, all)
}

func byName(byKind map[kinds.Kind]int64) map[string]int64 {
	named := map[string]int64{}
	for kind, bytes := range byKind {
		named[kind.String()] = bytes
	}
	return named
}

func failuresOf(found *oom.Findings) (failures []Failure) {
	for _, f := range found.Failures {
		event := int64(-1)
		if f.Event != nil {
			event = *f.Event
		}
		failures = append(failures, Failure{event, f.Site, string(f.Cause), string(f.Advice)})
	}
	return failures
}
