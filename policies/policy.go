// Package policies defines an allocator policy, and holds the registry of them.
//
// A policy implements the four methods of [Policy] and registers a [Definition].
// The other interfaces here are optional. docs/extending.md has a whole example.
package policies

import (
	"time"

	"github.com/allocsim/allocsim/device"
)

// Request is one allocation that a program asks for.
type Request struct {
	// Size is at least 1.
	Size   int64
	Stream uint64
	// Pool numbers a private pool, such as a CUDA graph's; 0 is the default pool.
	Pool uint32
}

// Block is the memory handed out for a request.
type Block struct {
	Addr uint64
	// Size is all that is handed out. Rounded is the request after the policy's
	// rounding, so the rest of Size is an unsplit tail. A Rounded of 0 means Size.
	Size, Rounded int64
	// Handle is the policy's own, to find the block again in Free.
	Handle int
}

// Extent is a run of addresses.
type Extent struct {
	Addr uint64
	Size int64
}

// End returns the first address after the extent.
func (e Extent) End() uint64 { return e.Addr + uint64(e.Size) }

// Segment is one contiguous piece of the memory that a policy holds.
type Segment struct {
	Extent
	// Stream and Pool are those whose requests it serves, if the policy keeps them apart.
	Stream uint64
	Pool   uint32
	// Label is the policy's own word for the kind of segment, such as "small".
	Label string
	// Holes are the parts not handed out, by rising address.
	Holes []Extent
}

// Policy decides where each request goes, and when to ask the device for more.
// Its methods are called from one goroutine at a time. If it is an [io.Closer],
// it is closed when the replay ends.
type Policy interface {
	// Alloc serves a request. It fails with device.ErrOutOfMemory when nothing it
	// can do makes room; any other error ends the replay.
	Alloc(Request) (Block, error)
	// Free takes back a block that Alloc returned.
	Free(Block) error
	// ReleaseCache gives the device what the policy can do without.
	ReleaseCache() error
	// Segments lists all that the policy holds, in any order.
	Segments() []Segment
}

// Env is what a policy runs in.
type Env struct {
	// Device refuses to go over Limit, unless the Definition has OwnLimit.
	Device device.Device
	// Limit caps reserved bytes and DeviceMemory is the GPU's total; 0 is none and unknown.
	Limit, DeviceMemory int64
	Options             Spec
	// Wait waits for the GPU, as an allocator does before it gives up. It calls the
	// policy's Free for each free still held up by a stream, and says if there was one.
	Wait func() bool
	// LimitTested, if set, is told each answer of [Env.Fits].
	LimitTested func(reserved int64, fits bool)
	// Origin tells where the request being served comes from. Call it in Alloc. It
	// gives only the step unless the Definition has WantsOrigin.
	Origin func() Origin
	// Foresight is what the Definition's LookAhead returned. Replays share it, so it must not be changed.
	Foresight any
	// Patience is how long a policy may wait for a program of its own to answer, or 0 for its default.
	Patience time.Duration
	// Controls names the user's settings, for errors and caveats.
	Controls Controls
}

// Fits reports whether Limit lets the policy hold so many bytes in all. A
// policy with OwnLimit that decides by this alone can have LimitOnlyRefuses.
func (e *Env) Fits(reserved int64) bool {
	fits := e.Limit == 0 || reserved <= e.Limit
	if e.LimitTested != nil {
		e.LimitTested(reserved, fits)
	}
	return fits
}

// Reserver is a policy whose reserved bytes are not the sum of its device calls.
type Reserver interface {
	Reserved() int64
}

// Restorer is a policy that can take up a recorded heap. That lets it start a
// trace in mid-run, and lets verify go on after a mismatch.
type Restorer interface {
	// Restore replaces the heap, without calling the device. Segments and blocks
	// come by rising address; the result has a Block for each, in that order.
	Restore([]RecordedSegment) ([]Block, error)
}

// RecordedSegment is a segment of a real allocator.
type RecordedSegment struct {
	Extent
	Stream uint64
	Pool   uint32
	Label  string
	// Base is not 0 for mapped pages: it is the lowest address that their reserved
	// range is known to have.
	Base   uint64
	Blocks []RecordedBlock
}

// RecordedBlock is a live allocation of a real allocator.
type RecordedBlock struct {
	Addr      uint64
	Requested int64
	// Size is the block's, or 0 if the recording does not say. It is at most Room,
	// the distance to the nearest block seen above it or to the segment's end.
	Size, Room int64
}

// Cloner is a policy that can be copied, so that a replay can try out guesses at
// what a recording leaves unsaid. The copy accepts the blocks of the original.
type Cloner interface {
	Clone(Env) Policy
}

// PoolKeeper is a policy that follows the life of private pools.
type PoolKeeper interface {
	// RetainPool and ReleasePool raise and lower a pool's use count. The flags are
	// those of a pool_retain event.
	RetainPool(pool uint32, flags string)
	ReleasePool(pool uint32)
	// BeginPool and EndPool enclose a time in which requests may go to a private pool.
	BeginPool()
	EndPool()
	// ReleasePoolCache is ReleaseCache for one pool.
	ReleasePoolCache(pool uint32) error
}

// PoolKindKeeper is a [PoolKeeper] whose rules differ between kinds of private pool.
type PoolKindKeeper interface {
	// SetCapturing follows BeginPool and EndPool. It says whether a CUDA graph is now being captured.
	SetCapturing(bool)
	// SetOwnAllocator says that a pool takes its segments from an allocator that the program supplied.
	SetOwnAllocator(pool uint32)
}

// Remarker is a policy that has something to tell the user at the end of a replay.
type Remarker interface {
	Remarks() []string
}

// LimitSetter is a policy with its own limit that follows a program's changes to it.
type LimitSetter interface {
	SetLimit(limit int64)
}

// OptionsSetter is a policy whose options a program can change as it runs.
type OptionsSetter interface {
	// SetOptions takes the options that the program named; others are not Given.
	SetOptions(Spec)
}
