package usage

import (
	"slices"

	"github.com/allocsim/allocsim/replay"
)

// Layers is the tree of what was running when each allocation was made.
type Layers struct {
	Basis Basis `json:"basis"`
	// Passes are the tree's roots: Forward, Backward and Outside, where they have allocations.
	Passes []*Layer `json:"passes"`
}

// Layer is a node of the tree. Its figures include those of its children.
type Layer struct {
	Name string `json:"name"`
	Figures
	// Transient is the most that one call of the layer held at its height, beyond what it left behind.
	Transient int64 `json:"transient_bytes"`
	// Children come by falling live bytes.
	Children []*Layer `json:"children,omitempty"`
}

type layerNode struct {
	tally
	name     string
	parent   *layerNode
	depth    int
	children []*layerNode
	byName   map[string]*layerNode

	// The call under way began at the step callStart. Of its own allocations it holds held bytes, and had callPeak.
	callStart, held, callPeak int64
	transient                 int64
}

func (n *layerNode) child(name string) *layerNode {
	if n.byName[name] == nil {
		if n.byName == nil {
			n.byName = map[string]*layerNode{}
		}
		n.byName[name] = &layerNode{name: name, parent: n, depth: n.depth + 1}
		n.children = append(n.children, n.byName[name])
	}
	return n.byName[name]
}

// layerTree follows the calls of layers by the paths of events, since a trace has no rows for them.
type layerTree struct {
	paths pathFinder
	root  layerNode
	nodes map[pathKey]*layerNode
	// running is the innermost layer whose call is under way, as are those of its ancestors.
	running *layerNode
	// owners has, by Allocation.Index, where and at which step each live allocation was made.
	owners []owner
	// freesHavePaths says that a free without a path lies outside all layers, rather than somewhere unknown.
	freesHavePaths bool
}

type owner struct {
	node *layerNode
	seq  int64
}

func newLayerTree(in *replay.Input) *layerTree {
	t := &layerTree{paths: newPathFinder(in), nodes: map[pathKey]*layerNode{}}
	t.running = &t.root
	return t
}

func (t *layerTree) node(key pathKey) *layerNode {
	node := t.nodes[key]
	if node == nil {
		node = &t.root
		for _, name := range t.paths.path(key) {
			node = node.child(name)
		}
		t.nodes[key] = node
	}
	return node
}

func (t *layerTree) observe(s *replay.Step, counted bool) {
	a := s.Allocation
	switch s.Op {
	case replay.Allocated:
		t.allocate(s, counted)
	case replay.FreeAsked:
		t.letGo(s, counted)
	case replay.Freed:
		t.letGo(s, counted)
		for node := t.owners[a.Index].node; node != nil; node = node.parent {
			node.change(blocksOf(a), -1, counted)
		}
	}
}

func (t *layerTree) allocate(s *replay.Step, counted bool) {
	a := s.Allocation
	leaf := t.node(t.paths.key(a.Stack, a.Scope))
	t.leaveFor(leaf, counted)
	for node := leaf; node != t.running; node = node.parent {
		node.callStart, node.held, node.callPeak = s.Seq, 0, 0
	}
	t.running = leaf
	for a.Index >= len(t.owners) {
		t.owners = append(t.owners, owner{})
	}
	t.owners[a.Index] = owner{leaf, s.Seq}
	for node := leaf; node != nil; node = node.parent {
		node.change(blocksOf(a), +1, counted)
		node.held += a.Request.Size
		node.callPeak = max(node.callPeak, node.held)
	}
}

// letGo takes an allocation from the calls that made it and are still under way.
func (t *layerTree) letGo(s *replay.Step, counted bool) {
	const gone = -1
	a := s.Allocation
	made := &t.owners[a.Index]
	if made.seq == gone {
		return
	}
	key := t.paths.key(s.Event.Stack, s.Event.Scope)
	// PyTorch gives a free the stack of its allocation when it records none for frees.
	if t.freesHavePaths = t.freesHavePaths || key != t.paths.key(a.Stack, a.Scope) && key != (pathKey{}); t.freesHavePaths {
		t.leaveFor(t.node(key), counted)
	}
	for node := commonAncestor(made.node, t.running); node != nil; node = node.parent {
		if node.callStart <= made.seq {
			node.held -= a.Request.Size
		}
	}
	made.seq = gone
}

// leaveFor ends the calls that do not enclose a layer.
func (t *layerTree) leaveFor(layer *layerNode, counted bool) {
	for shared := commonAncestor(layer, t.running); t.running != shared; t.running = t.running.parent {
		if node := t.running; counted {
			node.transient = max(node.transient, node.callPeak-node.held)
		}
	}
}

func commonAncestor(a, b *layerNode) *layerNode {
	for a != b {
		if a.depth < b.depth {
			a, b = b, a
		}
		a = a.parent
	}
	return a
}

func (t *layerTree) take() { t.root.take() }

func (n *layerNode) take() {
	n.Live = n.now
	for _, child := range n.children {
		child.take()
	}
}

func (t *layerTree) result() *Layers {
	t.leaveFor(&t.root, true)
	passes := append([]*Layer{}, t.root.layer().Children...)
	order := []string{Forward, Backward, Outside}
	slices.SortFunc(passes, func(a, b *Layer) int { return slices.Index(order, a.Name) - slices.Index(order, b.Name) })
	return &Layers{t.paths.basis, passes}
}

func (n *layerNode) layer() *Layer {
	layer := &Layer{Name: n.name, Figures: n.figures(), Transient: n.transient}
	for _, child := range n.children {
		if child.figures() != (Figures{}) {
			layer.Children = append(layer.Children, child.layer())
		}
	}
	slices.SortStableFunc(layer.Children, func(a, b *Layer) int { return compareFigures(a.Figures, b.Figures) })
	return layer
}

// Own returns the live blocks that no child made.
func (l *Layer) Own() Blocks {
	own := l.Live
	for _, child := range l.Children {
		own.Add(child.Live, -1)
	}
	return own
}
