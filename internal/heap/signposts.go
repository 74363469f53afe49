package heap

// signpostEvery is how many blocks a search walks past before it leaves a signpost.
const signpostEvery = 12

// A signpost points at a free block, so that a search can start from there. A set's signposts
// form a treap: a search tree by key, which a scattered priority keeps balanced.
type signpost struct {
	key
	ref           Ref
	lower, higher *signpost
}

// seek returns the first block of a ring that is not before a key. The key must lie
// after the given block, and not after the ring's last.
func (h *Heap) seek(s *freeSet, ref Ref, k key) Ref {
	for post := s.signposts; post != nil; {
		if !post.before(k) {
			post = post.lower
			continue
		}
		if binOf(post.size) == binOf(k.size) {
			ref = post.ref
		}
		post = post.higher
	}
	for steps := 1; ; steps++ {
		ref = h.blocks[ref].higher
		b := &h.blocks[ref]
		if !b.key().before(k) {
			return ref
		}
		if steps%signpostEvery == 0 {
			low, high := s.signposts.split(b.key())
			b.signposted, s.signposts = true, low.join(&signpost{key: b.key(), ref: ref}).join(high)
		}
	}
}

// priority is the same in every run. A parent's is the higher.
func (p *signpost) priority() uint32 {
	x := uint32(p.ref) * 0x9E3779B1
	return (x ^ x>>15) * 0x85EBCA6B
}

// split returns the signposts before a key, and the others.
func (p *signpost) split(k key) (low, high *signpost) {
	switch {
	case p == nil:
		return nil, nil
	case p.before(k):
		p.higher, high = p.higher.split(k)
		return p, high
	}
	low, p.lower = p.lower.split(k)
	return low, p
}

// join adds signposts that all come after these.
func (p *signpost) join(high *signpost) *signpost {
	switch {
	case p == nil:
		return high
	case high == nil:
		return p
	case p.priority() > high.priority():
		p.higher = p.higher.join(high)
		return p
	}
	high.lower = p.join(high.lower)
	return high
}

func (p *signpost) without(k key) *signpost {
	switch {
	case p.key == k:
		return p.lower.join(p.higher)
	case p.before(k):
		p.higher = p.higher.without(k)
	default:
		p.lower = p.lower.without(k)
	}
	return p
}

func (p *signpost) clone() *signpost {
	if p == nil {
		return nil
	}
	return &signpost{p.key, p.ref, p.lower.clone(), p.higher.clone()}
}

// dropSignpost is rare, and would slow Take if it were inlined there.
//
//go:noinline
func (s *freeSet) dropSignpost(b *Block) {
	b.signposted, s.signposts = false, s.signposts.without(b.key())
}
