// Package explain says what the peak of a replay is made of, and why a request ran out of memory.
package explain

import (
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/replay"
)

// The ways to break down live bytes.
const (
	ByKind   = "kind"
	ByLayer  = "layer"
	BySite   = "site"
	BySize   = "size"
	ByStream = "stream"
)

// Point names a moment of a replay.
type Point struct {
	// Name is one of the three peaks, or Event.
	Name string
	// Row is the event after which an Event point lies.
	Row int64
}

// The names of a [Point].
const (
	PeakReserved  = usage.PeakReserved
	PeakRequested = usage.PeakRequested
	PeakAllocated = usage.PeakAllocated
	Event         = usage.Event
)

// Query says what to explain. The zero value asks for an overview.
type Query struct {
	// At is the moment of the ledger and of the breakdown. For the ledger it defaults to the fullest
	// moment at the peak of reserved bytes, and for the breakdown to the peak of requested bytes.
	At Point
	// By asks for a breakdown too. Each has all the groups, and this is the one that package words shows.
	By string
}

// Trace explains a replay. It replays further only if a request fails, the pool wastes much, or the options bound the memory.
func Trace(ctx context.Context, in *replay.Input, options replay.Options, query Query) (*Account, error) {
	if !slices.Contains([]string{"", ByKind, ByLayer, BySite, BySize, ByStream}, query.By) {
		return nil, fmt.Errorf("there is no breakdown by %q", query.By)
	}
	all, err := explainRun(ctx, in, options, explanation.Query{At: usage.Point(query.At), By: query.By})
	if err != nil {
		return nil, err
	}
	return accountOf(all), nil
}
