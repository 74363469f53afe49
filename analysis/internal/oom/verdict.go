// Package oom says why a request ran out of memory, from a replay or from the
// text of a message, and what would have avoided it.
package oom

import (
	"fmt"

	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace/formats/reports"
)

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

// Failure is the verdict on one request. A byte count that is not known is nil.
type Failure struct {
	Cause  Cause  `json:"cause"`
	Reason string `json:"reason"`
	// Missing says what it would take to decide an Unknown.
	Missing string `json:"missing,omitempty"`

	// Event places a failure of a replay, and Line one of a text.
	Event     *int64     `json:"event,omitempty"`
	Line      int        `json:"line,omitempty"`
	Site      sites.Site `json:"site,omitzero"`
	Allocator string     `json:"allocator,omitempty"`
	Op        string     `json:"op,omitempty"`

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
	// AvoidedBy is a change under which a replay served this request.
	AvoidedBy string `json:"avoided_by,omitempty"`

	evidence evidence
	// usableHole is the largest that belongs to the request's stream and pool.
	usableHole int64
	remarks    []string
}

type figure = reports.Figure

func exactly(bytes int64) figure { return figure{Known: true, Bytes: bytes} }

// atLeast and below hold only if the rounding of printed figures leaves no doubt.
func atLeast(a, b figure) bool { return a.Known && b.Known && a.Bytes-a.Margin >= b.Bytes+b.Margin }
func below(a, b figure) bool   { return a.Known && b.Known && a.Bytes+a.Margin < b.Bytes-b.Margin }

func smaller(a, b figure) figure {
	if !a.Known || b.Known && b.Bytes < a.Bytes {
		return b
	}
	return a
}

func size(f figure) string { return units.Bytes(f.Bytes) }

// driverSlack covers the last free bytes of a device, which the driver does not
// hand out, and the segment that a pool asks for in place of a small request.
var driverSlack = exactly(32 * units.MiB)

// evidence is what is known of the pool and the device at a failure.
type evidence struct {
	reports.Failure
	// modelled says that the failure is a model's own, so that nothing unseen can have caused it.
	modelled bool
	// mayHideCap says that the source would not show a cap if there were one, but shows that nothing else refused.
	mayHideCap bool
}

func (e *evidence) underLimit() figure { return e.Limit.Minus(e.Reserved) }

// exceedsDevice holds if the pool cannot all have lain on the device.
func (e *evidence) exceedsDevice() bool { return below(e.DeviceTotal, e.Reserved.Plus(e.DeviceFree)) }

// deviceHadRoom holds if the device could clearly have served the request.
func (e *evidence) deviceHadRoom() bool { return atLeast(e.DeviceFree, e.Request.Plus(driverSlack)) }

// refusedNearFull holds if the device had the bytes, but so few more that it is not surprising that it refused.
func (e *evidence) refusedNearFull() bool {
	return !e.modelled && e.DeviceFree.Known && !below(e.DeviceFree, e.Request) && !e.deviceHadRoom() && !below(e.underLimit(), e.DeviceFree)
}

// refusedGrowth holds if a dump's pool was allowed to grow by enough, and did not.
func (e *evidence) refusedGrowth() bool { return e.Dump && atLeast(e.underLimit(), e.Request) }

// headroom is what the pool could still have taken.
func (e *evidence) headroom() figure {
	if e.refusedNearFull() || e.refusedGrowth() {
		return exactly(0)
	}
	return smaller(e.underLimit(), e.DeviceFree)
}

func (e *evidence) free() figure {
	if e.Dump && !e.refusedGrowth() {
		return e.Limit.Minus(e.InUse)
	}
	return e.Cached.Plus(e.headroom())
}

func judge(e evidence) Failure {
	f := Failure{
		evidence: e, Line: e.Line, Allocator: e.Allocator, Op: e.Op, Request: e.Request.OrNil(), Reserved: e.Reserved.OrNil(),
		PoolFree: e.Cached.OrNil(), Free: e.free().OrNil(), Limit: e.Limit.OrNil(), DeviceFree: e.DeviceFree.OrNil(), OtherPools: e.PrivateCached.OrNil(),
	}
	if !e.Request.Known {
		f.undecided("The text does not say how large the request was.", missingRequest(e))
	} else if !f.judgeCap() {
		f.judgeBytes()
	}
	return f
}

func (f *Failure) decide(cause Cause, format string, args ...any) {
	f.Cause, f.Reason = cause, fmt.Sprintf(format, args...)
}

func (f *Failure) undecided(reason, missing string) {
	f.Cause, f.Reason, f.Missing = Unknown, reason, missing
}

// judgeCap settles the cases in which the device had room.
func (f *Failure) judgeCap() (settled bool) {
	e := &f.evidence
	capRefused := below(e.underLimit(), e.DeviceFree) && (e.modelled || !atLeast(e.underLimit(), e.Request.Plus(driverSlack)))
	switch {
	case capRefused && atLeast(e.DeviceFree, e.Request):
		f.decide(Limit, "The device had %s free, enough for it, but the pool is capped at %s%s.", size(e.DeviceFree), size(e.Limit), e.partOfCapHeld())
		if atLeast(e.free(), e.Request) {
			f.remark("Fragmentation plays a part: %s was free under the cap, but not in one piece that the request could use.", size(e.free()))
		}
	case !e.deviceHadRoom() || e.modelled:
		return false
	case e.mayHideCap && !e.Limit.Known:
		f.Free = nil
		f.decide(Limit, "The device had %s free, enough for it, so a cap must have refused it. The trace does not record the cap; --limit states it.", size(e.DeviceFree))
	case e.Limit.Known:
		f.undecided(fmt.Sprintf("The device had %s free and the cap left %s, both enough for it.", size(e.DeviceFree), size(e.underLimit())), missingRefusal)
	default:
		f.undecided(fmt.Sprintf("The device had %s free, enough for it, and no cap is named.", size(e.DeviceFree)),
			"whether a memory fraction was set, which some releases of PyTorch leave out of the message; if none was, "+missingRefusal)
	}
	return true
}

func (e *evidence) partOfCapHeld() string {
	switch {
	case e.Reserved.Bytes == 0:
		return ""
	case e.underLimit().Bytes == 0:
		return ", and had reached that"
	}
	return ", which left it only " + size(e.underLimit()) + " to grow by"
}

const missingRefusal = "why the driver refused: another process may have held the memory for a moment, or the system may limit the process"

func (f *Failure) judgeBytes() {
	e := &f.evidence
	free, mostFree := e.free(), smaller(e.Limit, e.DeviceTotal).Minus(e.InUse)
	switch {
	case below(e.DeviceTotal, e.Request):
		f.decide(Capacity, "It is larger than the whole device, which has %s.", size(e.DeviceTotal))
	case atLeast(e.Request, exactly(units.PiB)):
		f.decide(Capacity, "It is larger than any device, which suggests a size that was negative or overflowed.")
	case atLeast(free, e.Request):
		f.decide(Fragmentation, "Enough was free, %s%s, but not in one piece that the request could use.", size(free), e.whereFree())
	case atLeast(e.Cached, e.Request):
		f.decide(Fragmentation, "Enough was free in the pool, %s, but not in one piece that the request could use.", size(e.Cached))
	case below(free, e.Request):
		f.decide(Capacity, "Only %s was free%s, which is %s too little.", size(free), e.whereFree(), size(e.Request.Minus(free)))
	case below(mostFree, e.Request):
		f.decide(Capacity, "With %s in use, no more than %s can have been free.", size(e.InUse), size(mostFree))
	case free.Known:
		f.undecided(fmt.Sprintf("About %s was free, and the text rounds its figures too much to tell whether that was enough.", size(free)), "exact byte counts, which a trace has")
	default:
		f.undecided("How much was free is not known.", missingFree(e))
	}
}

func (e *evidence) whereFree() string {
	headroom := e.headroom()
	switch {
	case !e.Cached.Known:
		return " under the limit"
	case headroom.Bytes <= headroom.Margin:
		return " in the pool"
	case headroom == e.DeviceFree:
		return fmt.Sprintf(" (%s in the pool and %s on the device)", size(e.Cached), size(headroom))
	}
	return fmt.Sprintf(" (%s in the pool and %s more under the limit)", size(e.Cached), size(headroom))
}

func missingRequest(e evidence) string {
	if e.Dump {
		return `the line "Allocator (...) ran out of memory trying to allocate", and the list of chunks that follows it`
	}
	return `a message with "Tried to allocate" and its figures. A bare "CUDA error: out of memory" comes from outside the pool, ` +
		"as when the context or a library finds the device already full"
}

func missingFree(e *evidence) string {
	switch {
	case e.Line == 0:
		return "the limit or the size of the device under which the run failed; --limit or --device-memory states it"
	case e.Dump:
		return "the allocator's dump, with its chunks and its Limit and InUse lines. It is logged as INFO, so run with TF_CPP_MIN_LOG_LEVEL=0"
	case e.DeviceTotal.Known:
		return "the bytes free in the pool and on the device, which this form of the message does not give in full"
	}
	return "the rest of the message, with the GPU's total, free and allocated bytes"
}
