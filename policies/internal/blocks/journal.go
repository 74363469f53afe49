package blocks

import (
	"github.com/allocsim/allocsim/policies"
)

// Journal keeps a policy's changes of segments for replay.Step.ChangedSegments. It keeps
// nothing until it is first read, so a replay that nobody draws pays only for testing On.
type Journal struct {
	// On says that the policy must note its changes.
	On      bool
	lost    bool
	changes []policies.Segment
}

// Took notes a segment that is new, or has a new use.
func (j *Journal) Took(segment policies.Segment) {
	if j.On {
		j.changes = append(j.changes, segment)
	}
}

// GaveBack notes that the segment at an address is gone.
func (j *Journal) GaveBack(addr uint64) {
	j.Took(policies.Segment{Extent: policies.Extent{Addr: addr}})
}

// Lose ends the journal, after a change that it cannot express.
func (j *Journal) Lose() { *j = Journal{lost: j.On || j.lost} }

// Read returns the changes since the last call. The first call returns all the policy's segments.
func (j *Journal) Read(policy policies.Policy) (changed []policies.Segment, known bool) {
	switch {
	case j.lost:
		return nil, false
	case !j.On:
		j.On = true
		return policy.Segments(), true
	}
	changed, j.changes = j.changes, j.changes[:0]
	return changed, true
}
