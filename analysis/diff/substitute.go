package diff

// intoEpoch returns the time in an epoch that is nearest to the given one, so
// that a free moves only as far as the pairs show it to have moved.
func (s *side) intoEpoch(time, epoch int32) int32 {
	first, last := int32(0), s.end()
	if epoch = min(epoch, int32(len(s.paired))); epoch > 0 {
		first = s.paired[epoch-1] + 1
	}
	if int(epoch) < len(s.paired) {
		last = s.paired[epoch]
	}
	return min(max(time, first), last)
}

// wait returns the epochs for which an allocation awaited free.
func (s *side) wait(a *allocation) int32 { return s.epoch[a.done] - s.epoch[a.ask] }

// withOthersAsk returns an allocation's span if its free is asked for when the
// other run asks, and waits for as long as it does in this one.
func (s *side) withOthersAsk(i int32) span {
	a := &s.allocations[i]
	if s.partner[i] == none || s.askedAlike(i) {
		return a.span
	}
	b := &s.other.allocations[s.partner[i]]
	epoch, wait := s.other.epoch[b.ask], s.wait(a)
	if a.doneRow == none {
		// The run's end cut this wait short, so it need not differ from the other's.
		wait = max(wait, s.other.wait(b))
	}
	ask := s.intoEpoch(a.ask, epoch)
	return span{ask, s.intoEpoch(ask+a.done-a.ask, epoch+wait)}
}

// withOthersFree returns an allocation's span if its free also completes when the other run's does.
func (s *side) withOthersFree(i int32) span {
	moved := s.withOthersAsk(i)
	if j := s.partner[i]; j != none {
		moved.done = max(moved.ask, s.intoEpoch(moved.done, s.other.epoch[s.other.allocations[j].done]))
	}
	return moved
}

func (s *side) asRecorded(i int32) span { return s.allocations[i].span }

// stage is one of the four programs that lead from one run to the other.
type stage struct {
	*side
	spanOf func(i int32) span
	// requested holds the bytes just after each allocation, and then those at the end.
	requested []int64
	peak      int64
	peakAt    int32
}

func newStage(s *side, spanOf func(int32) span) *stage {
	st := &stage{side: s, spanOf: spanOf, requested: make([]int64, s.end()+1)}
	var live int64
	for i := range s.end() {
		// Until its time comes, an entry gathers the frees that precede it.
		size := s.allocations[i].size
		st.requested[spanOf(i).done] -= size
		live += st.requested[i] + size
		if st.requested[i] = live; live > st.peak {
			st.peak, st.peakAt = live, i
		}
	}
	st.requested[s.end()] = live
	return st
}

// before returns the bytes requested just before the allocation of a time.
func (st *stage) before(time int32) int64 {
	if time == st.end() {
		return st.requested[time]
	}
	return st.requested[time] - st.allocations[time].size
}

// atPeak returns what an allocation adds to the peak.
func (st *stage) atPeak(i int32) int64 {
	if i <= st.peakAt && st.spanOf(i).done > st.peakAt {
		return st.allocations[i].size
	}
	return 0
}

// substitution turns the run x into y. Step k leads from stage k to stage k+1, and
// is charged to causes[k].
type substitution struct {
	x, y   *side
	stages [len(causes) + 1]*stage
	// sign is -1 if x is the user's B.
	sign int64
}

func substitute(x, y *side, sign int64) *substitution {
	return &substitution{x, y, [...]*stage{
		newStage(x, x.asRecorded), newStage(x, x.withOthersAsk), newStage(x, x.withOthersFree), newStage(y, y.asRecorded),
	}, sign}
}

// inOrder puts values that belong to x and y in the order of A and B.
func inOrder[T any](s *substitution, ofX, ofY T) (a, b T) {
	if s.sign < 0 {
		return ofY, ofX
	}
	return ofX, ofY
}

// eachChange visits the allocations that a cause's step changes; i or j is none for an unpaired one.
func (s *substitution) eachChange(cause Name, visit func(i, j int32)) {
	x, y := s.x, s.y
	eachPosition(x, y, func(i, j int32) {
		var changed bool
		switch {
		case i == none || j == none:
			changed = cause == DifferentRequests
		case cause == LateFree:
			changed = !x.askedAlike(i)
		case cause == StreamWait:
			changed = x.withOthersAsk(i).done != x.withOthersFree(i).done
		default:
			changed = x.allocations[i].size != y.allocations[j].size
		}
		if changed {
			visit(i, j)
		}
	})
}

// eachPosition visits the allocations of both runs in one order, a pair at once.
func eachPosition(x, y *side, visit func(i, j int32)) {
	for i, j := int32(0), int32(0); i < x.end() || j < y.end(); {
		switch {
		case i < x.end() && x.partner[i] == none:
			visit(i, none)
			i++
		case y.partner[j] == none:
			visit(none, j)
			j++
		default:
			visit(i, j)
			i, j = i+1, j+1
		}
	}
}
