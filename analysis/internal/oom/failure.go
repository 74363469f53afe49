// Package oom says why a request ran out of memory, from a replay or from the
// text of a message, and what would have avoided it.
package oom

import "github.com/allocsim/allocsim/analysis/internal/sites"

// Cause is why a request failed: the first of these that holds.
type Cause string

// The causes.
const (
	// Limit: the request would fit the known device but for the user's cap.
	Limit Cause = "limit"
	// Fragmentation: there were enough free bytes, but no hole.
	Fragmentation Cause = "fragmentation"
	// Capacity: there were too few free bytes.
	Capacity Cause = "capacity"
	// Unknown: the evidence cannot decide.
	Unknown Cause = "unknown"
)

// Ground is the observation that decided a cause.
type Ground uint8

// The grounds, by the cause that each decides.
const (
	// Unknown.
	NoRequestSize Ground = iota
	RoomUnderCap
	RoomAndNoCap
	TooCloseToCall
	FreeUnknown
	FreedBeforeDump
	PoolAtMaximum

	// Limit.
	CapRefused
	CapUnrecorded
	CapStated

	// Fragmentation.
	NoHole
	NoHoleInPool
	InPrivatePools

	// Capacity.
	LargerThanDevice
	Overflowed
	TooLittleFree
	TooMuchInUse
	ProgramTooLarge
)

// Remark is a further observation on a failure. Some concern a number of bytes that the evidence does not hold.
type Remark struct {
	Kind  RemarkKind
	Bytes int64
}

// RemarkKind says what was observed.
type RemarkKind uint8

// The kinds of remark.
const (
	// HolesUnderCap: the cap refused, but the free bytes under it would have been enough in one piece.
	HolesUnderCap RemarkKind = iota
	// IdleSegments: Bytes lay in wholly free segments that the policy kept.
	IdleSegments
	// HoleNotUsable: a hole was large enough, but the policy's rules kept it from the request.
	HoleNotUsable
	// AwaitingFree: Bytes had been let go of, and were still held up by a stream when the request came.
	AwaitingFree
	// DeviceSizeUnknown: the limit stands in for the device.
	DeviceSizeUnknown
	// ServedInReplay: the request failed only in the recording.
	ServedInReplay

	// WrongLargestFree, UncheckedLargestFree and ChunksShortened say how far a dump's holes are known.
	WrongLargestFree
	UncheckedLargestFree
	ChunksShortened
	// GrowthRefused: the limit let a dump's pool grow, and the device did not.
	GrowthRefused
	// PoolSizeUnknown: the verdict holds only if the pool could reach its limit.
	PoolSizeUnknown
	// EitherCause: the request's size is unknown, and the cause depends on it.
	EitherCause

	// LastBytesUnusable: the device's last free bytes were not counted.
	LastBytesUnusable
	// PoolExceedsDevice: the pool held more than the device has.
	PoolExceedsDevice
	// HeldOutside: Bytes of the device were held outside the pool.
	HeldOutside
	// CapNeeded: a cap of Bytes would let the request through.
	CapNeeded
	// LimitMayBeFraction: a dump's limit may be a share of the device.
	LimitMayBeFraction
	// LiftingCapNotEnough: the device was too full even without the cap.
	LiftingCapNotEnough
)

// Failure is the verdict on one request. A byte count that is not known is nil.
// Package words fills in Reason, Missing and AvoidedBy.
type Failure struct {
	Cause  Cause  `json:"cause"`
	Reason string `json:"reason"`
	// Advice is the first thing to do about it.
	Advice Advice `json:"advice"`
	// Missing says what it would take to decide an Unknown.
	Missing string `json:"missing,omitempty"`

	// Event places a failure of a replay, and Line one of a text.
	Event     *int64     `json:"event,omitempty"`
	Line      int        `json:"line,omitempty"`
	Site      sites.Site `json:"site,omitzero"`
	Allocator string     `json:"allocator,omitempty"`
	Op        string     `json:"op,omitempty"`
	// Repeats counts the further times that a text tells of the same failure.
	Repeats int `json:"repeats,omitempty"`

	Request  *int64 `json:"request_bytes"`
	Reserved *int64 `json:"reserved_bytes"`
	// PoolFree is free within Reserved, and Free adds what the pool could still have taken.
	PoolFree    *int64 `json:"pool_free_bytes"`
	Free        *int64 `json:"free_bytes"`
	LargestHole *int64 `json:"largest_hole_bytes"`
	Limit       *int64 `json:"limit_bytes"`
	DeviceFree  *int64 `json:"device_free_bytes"`
	// OtherStreams and OtherPools are the parts of PoolFree that this request may not use.
	OtherStreams *int64 `json:"stranded_on_other_streams_bytes"`
	OtherPools   *int64 `json:"stranded_in_other_pools_bytes"`

	// Pins are the segments with the most free bytes, and Opening the cheapest way to a hole.
	Pins    []Pin    `json:"pinned_segments,omitempty"`
	Opening *Opening `json:"opening,omitempty"`
	// Holders are the call sites of all live blocks, for a failure of Capacity.
	Holders []Holder `json:"held_by,omitempty"`
	// AvoidedBy names Remedy, a change under which a replay served this request.
	AvoidedBy string  `json:"avoided_by,omitempty"`
	Remedy    *Change `json:"-"`

	// Awaiting was held up by a stream when the request came, and Garbage was left to the garbage collector.
	Awaiting, Garbage int64 `json:"-"`

	Ground   Ground   `json:"-"`
	Remarks  []Remark `json:"-"`
	Evidence Evidence `json:"-"`

	// usableHole is the largest that belongs to the request's stream and pool.
	usableHole int64
}

func (f *Failure) decide(cause Cause, ground Ground) { f.Cause, f.Ground = cause, ground }

func (f *Failure) remark(kind RemarkKind) { f.remarkOn(kind, 0) }

func (f *Failure) remarkOn(kind RemarkKind, bytes int64) {
	f.Remarks = append(f.Remarks, Remark{kind, bytes})
}
