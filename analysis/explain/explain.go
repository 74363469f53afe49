// Package explain puts the analyses together: all that can be said of one trace, or of one report.
package explain

import (
	"context"
	"sync"

	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// The ways to break down live bytes.
const (
	ByKind   = "kind"
	ByLayer  = "layer"
	BySite   = "site"
	BySize   = "size"
	ByStream = "stream"
)

// Query says what to explain. The zero value asks for an overview.
type Query struct {
	// At is the moment of the ledger. It defaults to the fullest moment at the peak of
	// reserved bytes, and for a breakdown to the peak of requested bytes.
	At usage.Point
	// By asks for one breakdown in place of the overview.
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
	// Notes are those of the input and the replay: what was inferred or assumed.
	Notes []string `json:"-"`

	PeakReserved  int64 `json:"peak_reserved_bytes"`
	PeakAllocated int64 `json:"peak_allocated_bytes"`
	PeakRequested int64 `json:"peak_requested_bytes"`
	// Kinds splits the peak of requested bytes without remainder, and KindPeaks has the most that each kind ever held.
	Kinds     map[Kind]int64 `json:"kinds"`
	KindPeaks map[Kind]int64 `json:"kind_peaks"`
	// KindsGuessed are those that rest on stacks or sizes, and not on recorded scopes.
	KindsGuessed []Kind `json:"kinds_guessed"`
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
	// Trains says that the trace has a backward pass.
	Trains bool `json:"-"`
	// Passes counts the times that the model is seen to run.
	Passes int `json:"-"`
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

// explainer holds what the accounts of one input share, so that each is found once.
type explainer struct {
	in      *replay.Input
	classes *kinds.Classes
	// workload is the run without a bound on memory. Most accounts never ask for it.
	workload func() (*fit.Workload, error)
}

// Trace explains a replay. It replays further only if a request fails, the pool wastes much, or the options bound the memory.
func Trace(ctx context.Context, in *replay.Input, options replay.Options, query Query) (*Account, error) {
	result, err := in.Run(ctx, options)
	if err != nil {
		return nil, err
	}
	// A trace that lacks what made a request fail would have it served, and counted as live.
	if keep := result.RepeatedOOMs < result.RecordedOOMs; keep != options.KeepFailures && oom.Unchanged(options) && in.Track.Count(trace.OOM) > 0 {
		options.KeepFailures = keep
		if result, err = in.Run(ctx, options); err != nil {
			return nil, err
		}
	}
	e := &explainer{in: in, workload: sync.OnceValues(func() (*fit.Workload, error) { return fit.NewWorkload(ctx, in, oom.WithoutBound(options)) })}
	if e.classes, err = kinds.Classify(ctx, in.Trace, in.Track); err != nil {
		return nil, err
	}
	a, err := e.account(ctx, options, result, query)
	if err != nil {
		return nil, err
	}
	if result.OOMs > result.RepeatedOOMs && !a.Unchanged {
		a.Unbounded = e.unbounded(ctx, oom.WithoutBound(options))
	}
	if a.Outside, err = oom.FindOutside(ctx, in, options); err != nil {
		return nil, err
	}
	return a, e.advise(ctx, a, options)
}

// unbounded returns nil for a policy that cannot do without a bound.
func (e *explainer) unbounded(ctx context.Context, options replay.Options) *Account {
	if result, err := e.in.Run(ctx, options); err == nil {
		if a, err := e.account(ctx, options, result, Query{}); err == nil && a.Count == 0 {
			return a
		}
	}
	return nil
}

// TakeBreakdown returns the breakdown, and leaves the account as that of an overview.
func (a *Account) TakeBreakdown() (breakdown *Usage) {
	breakdown, a.Breakdown, a.By = a.Breakdown, nil, ""
	return breakdown
}

// AddLogged adds what the log that held the trace says besides. Its dumps speak for the
// recorded run, so they stand in only where a replay of that run has no verdict of its own.
func (a *Account) AddLogged(log *Reading) {
	if a.Descriptions = log.Descriptions; a.Unchanged && log.Count > 0 && a.Count == a.Causes[oom.Unknown] {
		a.Findings = log.Findings
	}
}

// UsageAt replays the input once more, to give its usage at a point of the replay that gave the result.
func UsageAt(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result, point Point) (*Usage, error) {
	return usage.At(ctx, in, options, result, point)
}

// Size says what blocks a policy can give a request of some size.
func Size(policy policies.Spec, size int64) (SizeRange, error) {
	return blocksize.RangeOf(policy, size)
}
