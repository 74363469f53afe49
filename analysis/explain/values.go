package explain

import (
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/trace"
)

// The values that an [Account] is made of. Their fields are the keys of 'allocsim explain --json'.
type (
	// Point names a moment of a replay: one of the three peaks, or an [Event] and its row.
	Point = usage.Point
	// Moment is a Point as it was found in a replay, with the totals there.
	Moment = usage.Moment
	// Usage is the heap at one moment: its ledger, and the live blocks by call site, size, stream and layer.
	Usage = usage.Usage
	// Group is the allocations of one call site, size class or stream.
	Group = usage.Group
	// Blocks sums up the requested bytes and the waste of some allocations.
	Blocks = usage.Blocks
	// Layer is a node of the tree of layers.
	Layer = usage.Layer
	// Site is one line of a program.
	Site = sites.Site
	// Kind is what an allocation was for. Its String is its key in JSON.
	Kind = kinds.Kind
	// SizeRange is the blocks that a policy can give a request of one size.
	SizeRange = blocksize.Range
)

// The names of a [Point].
const (
	PeakReserved  = usage.PeakReserved
	PeakRequested = usage.PeakRequested
	PeakAllocated = usage.PeakAllocated
	Event         = usage.Event
)

// The names of the roots of the tree of layers.
const (
	Forward  = usage.Forward
	Backward = usage.Backward
	Outside  = usage.Outside
)

// The tree of layers follows Modules if the trace names them. With NoBasis it has no layers at all.
const (
	Modules = usage.Modules
	NoBasis = usage.NoBasis
)

// Kinds returns the kinds in the order in which they are shown.
func Kinds() []Kind { return slices.Clone(kinds.All[:]) }

// StreamName names a stream as a [Usage] does.
func StreamName(stream uint64) string { return usage.StreamName(stream) }

// SiteOf returns the line of the user's program that a stack stands for.
func SiteOf(frames []trace.Frame) Site { return sites.Of(frames) }
