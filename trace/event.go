package trace

import "fmt"

// Kind says what an event is.
type Kind uint8

// The kinds of event. Their names, not their numbers, are stored in files.
const (
	// Alloc is a request that succeeded. Its ID pairs it with its free.
	Alloc Kind = iota
	// FreeRequested says that the program let go of an allocation. The memory
	// stays busy until the Free.
	FreeRequested
	// Free completes a free, and requests it too if nothing did before.
	Free
	// OOM is a request that failed. It has a Size and no ID.
	OOM
	// SegmentAlloc and SegmentFree are a pool taking memory from the driver and
	// giving it back. They come before the request that caused them.
	SegmentAlloc
	SegmentFree
	// SegmentMap and SegmentUnmap are the same for pages of an address range
	// that was reserved beforehand.
	SegmentMap
	SegmentUnmap
	// StartSegment, StartMapping (a run of mapped pages) and StartBlock (a live
	// allocation) describe the heap before the first event, and precede all other
	// rows of their device and level. A PyTorch segment's Label is "small" or "large".
	StartSegment
	StartMapping
	StartBlock
	// EmptyCache is the program asking its pool to give back what it can. It comes
	// before the releases it causes. With a Pool other than the default, it
	// concerns that pool alone.
	EmptyCache
	// PoolRetain and PoolRelease raise and lower a private pool's use count. The
	// Label of PoolRetain may list "no_split" and "use_on_oom".
	PoolRetain
	PoolRelease
	// PoolBegin and PoolEnd enclose a graph capture or a use_mem_pool block.
	// They leave the use count alone.
	PoolBegin
	PoolEnd
	// SetLimit changes the pool's limit to Size, or lifts it if Size is 0.
	SetLimit
	// SetOptions changes the pool's settings to the string in Label.
	SetOptions
	// Step marks the end of a training step.
	Step
	// GCStart and GCEnd enclose one run of the program's garbage collector. The
	// Stack of GCStart is the line that set it off, and Size the generation.
	GCStart
	GCEnd
	// Mark is any other point of interest, named by Label.
	Mark
	// Sample is a reading from NVML: Size is what the process holds on the device
	// and DeviceFree what nobody holds.
	Sample

	kindCount
)

var kindNames = [kindCount]string{
	"alloc", "free_requested", "free", "oom", "segment_alloc", "segment_free", "segment_map", "segment_unmap",
	"start_segment", "start_mapping", "start_block", "empty_cache", "pool_retain", "pool_release", "pool_begin",
	"pool_end", "set_limit", "set_options", "step", "gc_start", "gc_end", "mark", "sample",
}

// String returns the name under which the kind is stored.
func (k Kind) String() string { return nameOf(kindNames[:], uint8(k)) }

// ParseKind is the inverse of [Kind.String].
func ParseKind(name string) (Kind, bool) { return valueOf[Kind](kindNames[:], name) }

// IsStart reports whether the kind describes the heap before the first event.
func (k Kind) IsStart() bool { return k >= StartSegment && k <= StartBlock }

// IsMarker reports whether the kind only marks a moment, and so belongs to every level.
func (k Kind) IsMarker() bool { return k >= Step }

// Level says whose event it is.
type Level uint8

// A pool serves the program's requests out of memory that it takes from the driver.
const (
	PoolLevel Level = iota
	DriverLevel
)

var levelNames = []string{"pool", "driver"}

// String returns "pool" or "driver".
func (l Level) String() string { return nameOf(levelNames, uint8(l)) }

// ParseLevel is the inverse of [Level.String].
func ParseLevel(name string) (Level, bool) { return valueOf[Level](levelNames, name) }

// Memory says where the bytes live.
type Memory uint8

// Host memory is pinned for the GPU's sake, but never counts as device memory.
const (
	DeviceMemory Memory = iota
	HostMemory
)

var memoryNames = []string{"device", "host"}

// String returns "device" or "host".
func (m Memory) String() string { return nameOf(memoryNames, uint8(m)) }

// ParseMemory is the inverse of [Memory.String].
func ParseMemory(name string) (Memory, bool) { return valueOf[Memory](memoryNames, name) }

func nameOf(names []string, value uint8) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("unknown(%d)", value)
}

func valueOf[T ~uint8](names []string, name string) (T, bool) {
	for i, n := range names {
		if n == name {
			return T(i), true
		}
	}
	return 0, false
}

// Fields is a set of the fields of an [Event] that a source may not know.
type Fields uint16

// One bit for each optional field.
const (
	FieldID Fields = 1 << iota
	FieldSize
	FieldBlockSize
	FieldAddr
	FieldStream
	FieldPool
	FieldTime
	FieldStack
	FieldScope
	FieldAllocated
	FieldReserved
	FieldDeviceFree
	FieldLabel

	AllFields Fields = 1<<iota - 1
)

// AllDevices is the Device of an event that concerns the whole process.
const AllDevices = -1

// MaxSize bounds every byte count and every sum of live bytes in a trace
// (1 PiB), so that arithmetic on them cannot overflow.
const MaxSize = 1 << 50

// Event is one row of a trace.
type Event struct {
	Kind   Kind
	Level  Level
	Memory Memory
	Device int16
	// Known holds the fields that have a value; the others are zero here and null
	// in a file. [Builder.Add] adds every field that is not zero, so a source need
	// only name those where zero is a value, such as the default stream.
	Known Fields

	// ID is unique among the live allocations of a device, level and memory.
	ID int64
	// Size is the number of bytes asked for, or a segment's size.
	Size int64
	Addr uint64
	// Stream is the stream's handle; 0 is the default stream.
	Stream uint64
	Pool   PoolID
	Stack  StackID
	Scope  ScopeID
	// BlockSize is the number of bytes that the real allocator handed out.
	BlockSize int64
	// Time is in nanoseconds, since the Unix epoch where the source has a date.
	Time int64
	// Allocated and Reserved are the real allocator's totals after the event.
	Allocated, Reserved int64
	// DeviceFree is what the driver had left at an OOM or a Sample.
	DeviceFree int64
	// Label is the source's own name for the event: a CSV's id, a driver call, a marker's text.
	Label string
}

// Has reports whether all the given fields have a value.
func (e *Event) Has(fields Fields) bool { return e.Known&fields == fields }

// nonZero returns the fields that evidently have a value.
func (e *Event) nonZero() Fields {
	return FieldID.when(e.ID != 0) | FieldSize.when(e.Size != 0) | FieldBlockSize.when(e.BlockSize != 0) |
		FieldAddr.when(e.Addr != 0) | FieldStream.when(e.Stream != 0) | FieldPool.when(e.Pool != 0) |
		FieldTime.when(e.Time != 0) | FieldStack.when(e.Stack != 0) | FieldScope.when(e.Scope != 0) |
		FieldAllocated.when(e.Allocated != 0) | FieldReserved.when(e.Reserved != 0) |
		FieldDeviceFree.when(e.DeviceFree != 0) | FieldLabel.when(e.Label != "")
}

func (f Fields) when(condition bool) Fields {
	if condition {
		return f
	}
	return 0
}
