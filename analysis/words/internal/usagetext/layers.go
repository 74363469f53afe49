package usagetext

import (
	"cmp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// LayerSection draws the tree of layers, with its top heaviest nodes spelled out.
func (u Text) LayerSection(top int) section.Section {
	s := section.Section{Title: "Live bytes by layer", Topic: section.Layers, HasTotal: true}
	switch u.Layers.Basis {
	case usage.NoBasis:
		s.Say("The trace has neither scopes nor stacks, so its layers are unknown. 'allocsim capture' records both; 'allocsim explain --by size' needs neither.")
		return s
	case usage.Frames:
		s.Say("The trace has no module scopes, so this tree falls back to stack frames; 'allocsim capture' records a PyTorch model's layers.")
		if slices.ContainsFunc(u.Sites, func(g usage.Group) bool { return !g.Site.Known() }) {
			s.Say("PyTorch's backward pass has no Python frames, so it may be among the requests with no stack.")
		}
	case usage.Ranges:
		s.Say("The trace has neither module scopes nor stacks, so this tree follows its ranges and ops.")
	}
	s.Say("At %s, %s was live.", When(u.At), units.Bytes(u.Total.Live.Requested))
	if path, layer := heaviestLayer(u.Layers); layer != nil {
		s.Say("The layer that held the most by itself was %s, with %s (%s).", path, units.Bytes(layer.Own().Requested), units.Percent(layer.Own().Requested, u.Total.Live.Requested))
	}
	s.Say("A row includes the rows indented below it. Own peak is the most that it held at any time, transient the most that one call " +
		"needed beyond what it left behind, and waste the rounding and unsplit tails of its live blocks.")
	s.Columns = []string{">Live", ">Share", ">Own peak", ">Transient", ">Waste", "Layer"}
	drawing := treeDrawing{&s, u.Total.Live.Requested, layersToShow(u.Layers, top), u.Layers.Basis}
	for _, pass := range u.Layers.Passes {
		drawing.draw(pass, 0)
	}
	drawing.row(0, "total", u.Total.Live, units.Bytes(u.Total.OwnPeak), "")
	return s
}

// heaviestLayer returns the layer, of either pass, with the most live bytes of its own.
func heaviestLayer(l *usage.Layers) (name string, heaviest *usage.Layer) {
	var visit func(pass string, layer *usage.Layer, path []string)
	visit = func(pass string, layer *usage.Layer, path []string) {
		if path = append(path, layer.Name); l.Basis != usage.Modules {
			path = path[max(0, len(path)-2):]
		}
		if layer.Own().Requested > 0 && (heaviest == nil || layer.Own().Requested > heaviest.Own().Requested) {
			name, heaviest = joinPath(l.Basis, path)+" in the "+pass+" pass", layer
		}
		for _, child := range layer.Children {
			visit(pass, child, path)
		}
	}
	for _, pass := range l.Passes {
		for _, layer := range pass.Children {
			if pass.Name != usage.Outside {
				visit(pass.Name, layer, nil)
			}
		}
	}
	return name, heaviest
}

// layersToShow picks the nodes to draw: the passes, then always the heaviest child of a node already
// picked. A node weighs its live bytes, and a little for its own peak, so that an idle pass still shows.
func layersToShow(l *usage.Layers, top int) map[*usage.Layer]bool {
	const peakDiscount = 4
	weight := func(layer *usage.Layer) int64 { return max(layer.Live.Requested, layer.OwnPeak/peakDiscount) }
	shown := map[*usage.Layer]bool{}
	var candidates, opened []*usage.Layer
	for _, pass := range l.Passes {
		candidates = append(candidates, pass.Children...)
	}
	for len(candidates) > 0 && top > 0 {
		next := slices.MaxFunc(candidates, func(a, b *usage.Layer) int { return cmp.Compare(weight(a), weight(b)) })
		candidates = slices.DeleteFunc(candidates, func(layer *usage.Layer) bool { return layer == next })
		if !slices.ContainsFunc(opened, func(other *usage.Layer) bool { return resembles(next, other) }) {
			candidates, opened = append(candidates, next.Children...), append(opened, next)
		}
		if shown[next] = true; !passesThrough(next) {
			top--
		}
	}
	return shown
}

// resembles holds for the numbered blocks of a model, such as h.0 and h.1, if they are of
// about one size: the inside of one stands for all.
func resembles(l, other *usage.Layer) bool {
	const digits = "0123456789"
	near := func(a, b int64) bool { return 10*max(a-b, b-a) <= max(a, b) }
	return l.Name != other.Name && strings.TrimRight(l.Name, digits) == strings.TrimRight(other.Name, digits) &&
		len(l.Children) == len(other.Children) && len(l.Children) > 1 && near(l.Live.Requested, other.Live.Requested) && near(l.OwnPeak, other.OwnPeak)
}

// passesThrough reports whether the layer does nothing but call one other.
func passesThrough(l *usage.Layer) bool {
	return len(l.Children) == 1 && l.Children[0].Figures == l.Figures
}

// joinPath names a chain of nodes. Frames are long, so only the two ends of theirs are given.
func joinPath(b usage.Basis, path []string) string {
	if b == usage.Modules || len(path) == 1 {
		return strings.Join(path, ".")
	}
	return path[0] + " > " + path[len(path)-1]
}

type treeDrawing struct {
	*section.Section
	total int64
	shown map[*usage.Layer]bool
	basis usage.Basis
}

func (d treeDrawing) row(depth int, name string, live usage.Blocks, ownPeak, transient string) {
	d.Row(units.Bytes(live.Requested), units.Percent(live.Requested, d.total), ownPeak, transient, units.Bytes(live.Waste()), strings.Repeat("  ", depth)+name)
}

func (d treeDrawing) draw(layer *usage.Layer, depth int) {
	path := []string{layer.Name}
	for depth > 0 && passesThrough(layer) {
		layer = layer.Children[0]
		path = append(path, layer.Name)
	}
	d.row(depth, joinPath(d.basis, path), layer.Live, units.Bytes(layer.OwnPeak), units.Bytes(layer.Transient))
	var rest usage.Blocks
	var hidden int
	for _, child := range layer.Children {
		if d.shown[child] {
			d.draw(child, depth+1)
		} else {
			rest.Add(child.Live, 1)
			hidden++
		}
	}
	if hidden == len(layer.Children) {
		return
	}
	if rest.Count > 0 {
		d.row(depth+1, "("+units.Plural(hidden, "other")+")", rest, "", "")
	}
	if own := layer.Own(); own.Count > 0 {
		d.row(depth+1, "(itself)", own, "", "")
	}
}
