package replay

import "github.com/allocsim/allocsim/trace"

// noLimit is more than any policy can reserve, and small enough to add sizes to.
const noLimit = 1 << 61

// LimitRange is the limits from Lowest to Highest, inclusive.
type LimitRange struct{ Lowest, Highest int64 }

// Contains reports whether a limit lies in the range.
func (r LimitRange) Contains(limit int64) bool { return r.Lowest <= limit && limit <= r.Highest }

// allows is the policy's Env.Allows. It narrows the range of limits that would have given the same answers.
func (e *engine) allows(reserved int64) bool {
	if e.limit > 0 && reserved > e.limit {
		e.sameLimits.Highest = min(e.sameLimits.Highest, reserved-1)
		return false
	}
	e.sameLimits.Lowest = max(e.sameLimits.Lowest, reserved)
	return true
}

// limitsLikeThis returns the limits under which the replay would have gone exactly as it did.
func (r *run) limitsLikeThis() LimitRange {
	s, in := r.Settings, r.in
	only := LimitRange{s.Limit, s.Limit}
	if s.Policy.LimitOnlyRefuses == nil || !s.Policy.LimitOnlyRefuses(s.Policy) || r.AddressSource != FromModel ||
		in.Trace.Count(trace.SetLimit) > 0 && s.ownLimit || r.lastOptions != "" || s.capacity > s.DeviceMemory {
		return only
	}
	same := r.sameLimits
	if s.DeviceMemory > 0 && r.options.DeviceMemory == 0 {
		same.Highest = min(same.Highest, s.DeviceMemory) // a higher limit stands for a larger GPU
	}
	// Under the recorded limit a replay follows the recording and the program's changes of limit.
	if recorded := in.recordedLimit(); recorded > 0 && same.Contains(recorded) {
		switch {
		case s.Limit == 0 || s.Limit > recorded:
			same.Lowest = recorded + 1
		case s.Limit < recorded:
			same.Highest = recorded - 1
		default:
			return only
		}
	}
	return same
}
