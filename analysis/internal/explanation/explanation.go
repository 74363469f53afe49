// Package explanation has all that can be said of one trace, of several ranks, or of a text.
// Package explain makes the [Account] of a trace, and gives the part of it that is promised.
package explanation

import (
	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/replay"
)

// Query is explain.Query, which describes it.
type Query struct {
	At usage.Point
	By string
}

// Account is the explanation of one replay.
type Account struct {
	// Answer is the verdict, which package words fills in.
	Answer []string `json:"answer"`

	Input *replay.Input `json:"-"`
	// Unchanged says that the options ask for the run as it was recorded.
	Unchanged bool           `json:"-"`
	Query     Query          `json:"-"`
	Result    *replay.Result `json:"-"`
	// Options are those that gave the Result.
	Options replay.Options `json:"-"`
	// Notes are those of the input and the replay: what was inferred or assumed.
	Notes []string `json:"-"`

	PeakReserved  int64 `json:"peak_reserved_bytes"`
	PeakAllocated int64 `json:"peak_allocated_bytes"`
	PeakRequested int64 `json:"peak_requested_bytes"`
	// Kinds splits the peak of requested bytes without remainder, and KindPeaks has the most that each kind ever held.
	Kinds     map[kinds.Kind]int64 `json:"kinds"`
	KindPeaks map[kinds.Kind]int64 `json:"kind_peaks"`
	// KindsGuessed are those that rest on stacks or sizes, and not on recorded scopes.
	KindsGuessed []kinds.Kind `json:"kinds_guessed"`
	// Largest are the buffers that are live at the peak of requested bytes.
	Largest []usage.Buffers `json:"largest"`
	// Peak is the usage at the peak of requested bytes, and Usage that at Query.At.
	Peak *usage.Usage `json:"-"`
	// Excess says why the pool held more than was requested, and Savings what would make it hold less.
	Excess  excess.Reason   `json:"excess_reason,omitempty"`
	Savings setting.Savings `json:"-"`
	// Slowdown is the estimated share of time that the policy loses by giving memory back and taking it again.
	Slowdown float64 `json:"estimated_slowdown"`
	// PolicyGiven says that the options name a policy.
	PolicyGiven bool `json:"-"`
	// Classes has the kind of each allocation.
	Classes *kinds.Classes `json:"-"`
	// Unbounded is the account of the same run with enough memory. It is nil unless requests failed in the replay alone, since the peak is then that of less work.
	Unbounded *Account `json:"-"`
	// Fit is nil unless the options give a limit or the size of the device.
	Fit *Fit `json:"fit,omitempty"`
	*usage.Usage
	*oom.Findings
	*habits.Habits
	Outside *oom.Outside `json:"outside_pool,omitempty"`
	// Descriptions are those of a log that the trace was read from.
	Descriptions blocksize.Splits `json:"descriptions,omitempty"`
	// Breakdown is the usage at the moment that Query.By is about.
	By        string       `json:"by,omitempty"`
	Breakdown *usage.Usage `json:"breakdown,omitempty"`
}

// Slow reports whether the estimated slowdown is one that a user would notice.
func (a *Account) Slow() bool { return a.Slowdown > setting.Noticeable }

// Fit says how a run stands against the memory that the options give it.
type Fit struct {
	// Memory is the limit or the device, whichever leaves the pool less.
	Memory int64 `json:"memory_bytes"`
	// Needed is the smallest limit found to serve the run, or 0 if there is none.
	Needed int64 `json:"needed_bytes"`
	// Outside is what the recorded process held beyond its pool. It is 0 unless Memory is the device's.
	Outside int64 `json:"outside_pool_bytes"`
	// Spare is Memory less the other two, and negative if the run needs more.
	Spare int64 `json:"spare_bytes"`
}
