// Package explain puts the analyses together: all that can be said of one trace, or of one report.
package explain

import (
	"cmp"
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/tensorrt"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace/formats/reports"
)

// The ways to break down live bytes.
const (
	ByLayer  = "layer"
	BySite   = "site"
	BySize   = "size"
	ByStream = "stream"
)

// Query says what to explain. The zero value asks for an overview.
type Query struct {
	// At defaults to the peak of reserved bytes. For a breakdown it defaults to
	// that of requested bytes, since a pool may stop growing long before the most is live.
	At usage.Point
	// By asks for one breakdown in place of the overview.
	By string
}

// Account is the explanation of one replay.
type Account struct {
	Result *replay.Result `json:"-"`
	// Notes are those of the input and the replay: what was inferred or assumed.
	Notes []string `json:"-"`

	PeakReserved  int64 `json:"peak_reserved_bytes"`
	PeakAllocated int64 `json:"peak_allocated_bytes"`
	PeakRequested int64 `json:"peak_requested_bytes"`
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

// Trace replays the input once to find its peaks, once to watch it, and further only if a request fails.
func Trace(ctx context.Context, in *replay.Input, options replay.Options, query Query) (*Account, error) {
	result, err := in.Run(ctx, options)
	if err != nil {
		return nil, err
	}
	a := &Account{
		Result: result, By: query.By, Notes: slices.Concat(in.Notes, result.Notes, in.Trust(ctx, result)),
		PeakReserved: result.PeakReserved.Reserved, PeakAllocated: result.PeakAllocated.Allocated, PeakRequested: result.PeakRequested.Requested,
	}
	if err := a.watch(ctx, in, options, cmp.Or(query.At, usage.Point{Name: usage.PeakReserved})); err != nil {
		return nil, err
	}
	if query.By != "" {
		if a.Breakdown, err = usage.At(ctx, in, options, result, cmp.Or(query.At, usage.Point{Name: usage.PeakRequested})); err != nil {
			return nil, err
		}
	}
	a.Outside, err = oom.FindOutside(ctx, in, options)
	return a, err
}

func (a *Account) watch(ctx context.Context, in *replay.Input, options replay.Options, point usage.Point) error {
	at, err := usage.Locate(ctx, in, options, a.Result, point)
	if err != nil {
		return err
	}
	failures, err := oom.NewWatcher(ctx, in, options, a.Result)
	if err != nil {
		return err
	}
	used, kept := usage.NewWatcher(in, options, at, false), habits.NewWatcher(in, options, a.Result)
	options.Fields |= usage.Fields | oom.Fields | habits.Fields
	options.Observe = func(s *replay.Step) error {
		used.Observe(s)
		failures.Observe(s)
		kept.Observe(s)
		return nil
	}
	if _, err := in.Run(ctx, options); err != nil {
		return err
	}
	a.Usage = used.Usage()
	if a.Habits, err = kept.Habits(ctx); err != nil {
		return err
	}
	a.Findings, err = failures.Findings(ctx)
	return err
}

// AddLogged adds what the log that held the trace says besides. Its dumps speak for the
// recorded run, so they stand in only where a replay of that run has no verdict of its own.
func (a *Account) AddLogged(log *Reading, options replay.Options) {
	if a.Descriptions = log.Descriptions; oom.Unchanged(options) && log.Count > 0 && a.Count == a.Causes[oom.Unknown] {
		a.Findings = log.Findings
	}
}

// Reading is the explanation of a text that holds no events.
type Reading struct {
	*oom.Findings
	Descriptions blocksize.Splits `json:"descriptions,omitempty"`
	*tensorrt.Ranking
}

// Report explains all that a text tells of. The policy, if not the zero Spec, is taken to have made the described blocks.
func Report(report *reports.Report, policy policies.Spec) *Reading {
	r := &Reading{Findings: oom.FromText(report.Failures), Descriptions: blocksize.SplitAll(report.Descriptions, policy)}
	if report.TensorRT != nil {
		r.Ranking = tensorrt.Rank(report.TensorRT)
	}
	return r
}

// UsageAt replays the input once more, to give its usage at a point of the replay that gave the result.
func UsageAt(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result, point Point) (*Usage, error) {
	return usage.At(ctx, in, options, result, point)
}

// Size says what blocks a policy can give a request of some size.
func Size(policy policies.Spec, size int64) (SizeRange, error) {
	return blocksize.RangeOf(policy, size)
}
