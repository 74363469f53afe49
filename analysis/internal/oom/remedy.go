package oom

import "github.com/allocsim/allocsim/replay"

// Remedies are what further replays showed.
type Remedies struct {
	// Memory is what each replay had to fit in.
	Memory int64 `json:"memory_bytes"`
	// Outside is what was taken off a whole device for the context and libraries, if that leaves Memory.
	Outside int64 `json:"outside_pool_bytes"`
	// Reproduced counts the failures that recur in such a replay if nothing is changed. Only those can be shown to be avoided.
	Reproduced int `json:"failures_reproduced"`
	Tried      int `json:"changes_tried"`
	// Changes are those that avoid some failure, the best first.
	Changes []Change `json:"changes"`
	// UnlimitedReserved, UnlimitedRequested and UnlimitedInUse are the peaks of a replay with no bound on memory.
	UnlimitedReserved  int64 `json:"unlimited_peak_reserved_bytes"`
	UnlimitedRequested int64 `json:"unlimited_peak_requested_bytes"`
	UnlimitedInUse     int64 `json:"unlimited_peak_in_use_bytes"`
}

// ChangeKind is a way to avoid a failure.
type ChangeKind uint8

// The kinds of change.
const (
	// OtherSetting gives the allocator other options.
	OtherSetting ChangeKind = iota
	NoCap
	OneStream
	PromptFrees
	// OtherPolicy runs the program under a policy of ours.
	OtherPolicy
	// HigherCapAndSetting raises the cap to all that the device leaves the pool, and gives the allocator other options.
	HigherCapAndSetting
)

// Change is one thing done differently, and what a replay made of it. Package words fills in its texts.
type Change struct {
	Kind ChangeKind `json:"-"`
	// Options repeat the replay, and Settings are those of the failing run with the policy that was tried.
	Options  replay.Options  `json:"-"`
	Settings replay.Settings `json:"-"`
	// Change is what to do to the real program, and Flags repeats the replay.
	Change string `json:"change"`
	Flags  string `json:"flags"`
	// Needs are sentences on what the change needs in order to work.
	Needs []string `json:"needs,omitempty"`
	// Line is the command for OtherPolicy.
	Line string `json:"-"`
	// Avoided counts the failures that the replay served, up to its first failure elsewhere, at FailsAt.
	Avoided      int    `json:"failures_avoided"`
	FailsAt      *int64 `json:"new_failure_event"`
	PeakReserved int64  `json:"peak_reserved_bytes"`

	// Slowdown is the estimated share of time that goes to giving memory back and taking it again.
	Slowdown float64 `json:"estimated_slowdown"`

	served   []int64
	failures int64
}

// Cure returns the best change of a kind under which no request fails, or nil. The remedies may be nil.
func (r *Remedies) Cure(kind ChangeKind) *Change {
	for i := 0; r != nil && i < len(r.Changes); i++ {
		if c := &r.Changes[i]; c.Kind == kind && c.Avoided == r.Reproduced && c.FailsAt == nil && c.failures == 0 {
			return c
		}
	}
	return nil
}
