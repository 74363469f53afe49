package diff

import (
	"context"

	"github.com/allocsim/allocsim/replay"
)

// Account leads from one run's requested peak to its allocated and reserved peaks.
// The parts are measured at the moment of the requested peak.
type Account struct {
	PeakRequested int64 `json:"peak_requested_bytes"`
	PeakAllocated int64 `json:"peak_allocated_bytes"`
	PeakReserved  int64 `json:"peak_reserved_bytes"`
	// ToAllocated and ToReserved add up to that peak less the requested one.
	ToAllocated []Part `json:"to_allocated"`
	ToReserved  []Part `json:"to_reserved"`

	// Replay is the replay that the figures come from.
	Replay *replay.Result `json:"-"`
}

// Part is one term of an account. Every account has the same terms in the same order.
type Part struct {
	Name  string `json:"part"`
	Bytes int64  `json:"bytes"`
	title string
}

func accountFor(ctx context.Context, input *replay.Input, options replay.Options, peak int64) (Account, error) {
	result, at, ledger, err := replayPast(ctx, input, options, peak)
	if err == nil && result.PeakRequested.Requested != peak {
		// A request failed that did not in the recording, or the reverse.
		result, at, ledger, err = replayPast(ctx, input, options, result.PeakRequested.Requested)
	}
	if err != nil {
		return Account{}, err
	}
	allocated, reserved := result.PeakAllocated.Allocated, result.PeakReserved.Reserved
	failed := Part{"failed_requests", at.Requested - peak, "failed requests"}
	return Account{
		PeakRequested: peak, PeakAllocated: allocated, PeakReserved: reserved, Replay: result,
		ToAllocated: []Part{
			failed,
			{"awaiting_free", -ledger.AwaitingFree, "awaiting free"},
			{"rounding_and_tails", at.Allocated - at.InUse, "rounding and tails"},
			{"other_moment", allocated - at.Allocated, "more at another moment"},
		},
		ToReserved: []Part{
			failed,
			{"rounding", ledger.Rounding, "rounding"},
			{"unsplit_tails", ledger.UnsplitTails, "unsplit tails"},
			{"fragmentation", ledger.FreeInSegments, "fragmentation"},
			{"free_segments", ledger.FreeSegments, "wholly free segments"},
			{"other_moment", reserved - at.Reserved, "more at another moment"},
		},
	}, nil
}

// replayPast replays a run and takes its ledger when it first has so many bytes requested.
func replayPast(ctx context.Context, input *replay.Input, options replay.Options, requested int64) (result *replay.Result, at replay.Totals, ledger replay.Ledger, err error) {
	reached := false
	options.Observe = func(step *replay.Step) error {
		if !reached && step.Requested == requested {
			reached, at, ledger = true, step.Totals, step.Ledger()
		}
		return nil
	}
	result, err = input.Run(ctx, options)
	return result, at, ledger, err
}
