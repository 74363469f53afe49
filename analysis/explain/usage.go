package explain

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/replay"
)

// Usage is the heap at one moment, and what each group of allocations did over the whole replay.
type Usage struct {
	At     Point
	Ledger replay.Ledger
	// Total covers all allocations, and each list of groups adds up to it.
	Total Group
	// Sites and Streams come by falling live bytes, and Sizes by rising size.
	Kinds, Sites, Sizes, Streams []Group
	// Layers are the roots of the tree of layers: Forward, Backward and Outside, where they have allocations.
	Layers []Group
	// LayerBasis says what the nodes of that tree are: Modules, "frames", "ranges" or NoBasis.
	LayerBasis string
}

// The names of the roots of the tree of layers.
const (
	Forward  = usage.Forward
	Backward = usage.Backward
	Outside  = usage.Outside
)

// The tree of layers follows Modules if the trace names them. With NoBasis it has no layers at all.
const (
	Modules = string(usage.Modules)
	NoBasis = string(usage.NoBasis)
)

// Group is the allocations of one kind, call site, size class, stream or layer.
type Group struct {
	Name string
	// Live is the group at the chosen moment, in use or awaiting free. All is every allocation that it made.
	Live, All Blocks
	// OwnPeak is the most requested bytes that the group had at any one time.
	OwnPeak int64
	// UpTo is the largest request of a size class.
	UpTo int64
	// Transient is the most that one call of a layer held at its height, beyond what it left behind.
	Transient int64
	// Children are the layers within a layer, by falling live bytes. Its figures include theirs.
	Children []Group
}

// Blocks sums up some allocations. Alignment overhead is their Rounding.
type Blocks struct{ Count, Requested, Rounding, UnsplitTails int64 }

// UsageAt replays the input once more, to give its usage at a point of the replay that gave the result.
func UsageAt(ctx context.Context, in *replay.Input, options replay.Options, result *replay.Result, point Point) (*Usage, error) {
	u, err := usage.At(ctx, in, options, result, usage.Point(point))
	if err != nil {
		return nil, err
	}
	return usageOf(u), nil
}

// StreamName names a stream as a [Usage] does.
func StreamName(stream uint64) string { return usage.StreamName(stream) }

func usageOf(u *usage.Usage) *Usage {
	return &Usage{
		At: Point{u.At.Point, u.At.Row}, Ledger: u.Ledger, Total: groupOf("", u.Total),
		Kinds: groupsOf(u.ByKind), Sites: groupsOf(u.Sites), Sizes: groupsOf(u.Sizes), Streams: groupsOf(u.Streams),
		Layers: layersOf(u.Layers.Passes), LayerBasis: string(u.Layers.Basis),
	}
}

func groupOf(name string, f usage.Figures) Group {
	return Group{Name: name, Live: Blocks(f.Live), All: Blocks(f.All), OwnPeak: f.OwnPeak}
}

func groupsOf(all []usage.Group) (groups []Group) {
	for _, g := range all {
		group := groupOf(g.Name, g.Figures)
		group.UpTo = g.UpTo
		groups = append(groups, group)
	}
	return groups
}

func layersOf(layers []*usage.Layer) (groups []Group) {
	for _, l := range layers {
		group := groupOf(l.Name, l.Figures)
		group.Transient, group.Children = l.Transient, layersOf(l.Children)
		groups = append(groups, group)
	}
	return groups
}
