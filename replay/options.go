package replay

import (
	"cmp"
	"fmt"
	"time"

	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/cost"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

// NoLimit as a Limit lifts the recorded one.
const NoLimit = -1

// Options says how to replay. The zero value replays the trace as it was recorded.
type Options struct {
	// Policy defaults to the trace's own allocator and settings, else to caching.
	Policy policies.Spec
	// Limit caps reserved bytes. MemoryFraction does so as a share of DeviceMemory.
	// With neither, the recorded limit applies, and a recording that ran out of memory keeps its bound.
	Limit          int64
	MemoryFraction float64
	// DeviceMemory is the size of the modelled GPU: by default the recorded one's,
	// and without bound if that is unknown.
	DeviceMemory int64
	// Outside is the part of the GPU that the pool cannot have: the CUDA context and other libraries.
	// The analyses fill it in, and so does analysis/fit for a replay of your own.
	Outside int64
	// MergeStreams and Frees are changes that are made as the events are read, so that each event keeps its number.
	MergeStreams bool
	Frees        changes.Frees

	// From and To confine peaks and counts to the events From to To-1; a To of 0
	// is the end. The heap is replayed from the start all the same.
	From, To int64
	// StopAtOOM ends the replay at the first failure.
	StopAtOOM bool
	// KeepFailures lets each request that failed in the recording fail again, without asking the policy.
	KeepFailures bool

	// Costs prices the device calls; by default it is the shipped table.
	Costs *cost.Table
	// ChurnFrom is the event from which Result.Time.Churn counts, whatever From is.
	// The replay ends once that has passed MaxChurn, unless this is 0.
	ChurnFrom int64
	MaxChurn  time.Duration

	// Device replaces the recorded device and the model, for example by a GPU.
	Device device.Device
	// Modelled ignores the recorded starting heap and the recorded failures, even under the recorded settings.
	Modelled bool
	Layout   Layout
	// Patience is how long the program of an exec policy may take over one request; by default 30 seconds.
	Patience time.Duration
	// Wrap puts something around the policy's four required methods.
	Wrap func(policies.Policy) policies.Policy

	// Observe is called after each step. If it returns [ErrStop] the replay ends
	// there without an error. Fields names what it needs of each event, beyond id,
	// size, stream and pool.
	Observe func(*Step) error
	Fields  trace.Fields
}

// IsWhole reports whether a replay covers the whole recording, with its frees as they were.
func (o Options) IsWhole() bool { return o.From == 0 && o.To == 0 && o.Frees == changes.Frees{} }

// Settings are the options of a replay with all defaults filled in.
type Settings struct {
	Policy policies.Spec
	// Limit and DeviceMemory are 0 for none and unknown.
	Limit, DeviceMemory int64
	Outside             int64
	// DeviceGiven says that DeviceMemory is the options', and not the recorded GPU's.
	DeviceGiven  bool
	MergeStreams bool
	Frees        changes.Frees
	From, To     int64
	// Bound is the most that a recording which ran out of memory could hold, if the model device runs out there too. Else it is 0.
	Bound int64

	// capacity is where the model device runs out.
	capacity int64
	// told is the size that the recorded allocator took its GPU to have, if that did not bound it. It sizes reservations by it.
	told int64
	// ownLimit and ownPolicy say that these are the recording's, so that its later changes to them apply.
	ownLimit, ownPolicy bool
}

// Room returns the most that the policy could hold: the least of the limit, the
// device's memory and Bound. It is 0 if there is none of these.
func (s Settings) Room() int64 {
	if s.Limit > 0 && s.capacity > 0 {
		return min(s.Limit, s.capacity)
	}
	return max(s.Limit, s.capacity)
}

// deviceRoom returns what the GPU leaves the pool, or 0 if its size is unknown.
func (s Settings) deviceRoom() int64 {
	if s.DeviceMemory == 0 {
		return 0
	}
	return max(1, s.DeviceMemory-s.Outside)
}

// modelledGPU returns the size of the GPU as a policy is told it, or 0 if that is unknown.
// A limit above the recorded GPU's memory stands for a GPU of that size.
func (s Settings) modelledGPU() int64 {
	if s.DeviceMemory == 0 || s.DeviceGiven {
		return cmp.Or(s.DeviceMemory, s.told)
	}
	return max(s.DeviceMemory, s.Limit)
}

// Resolve fills in the defaults that a replay of this input would.
func (in *Input) Resolve(options Options) (Settings, error) {
	gpu := in.Trace.Meta.GPU(in.Track.Device)
	s := Settings{
		Policy: options.Policy, DeviceMemory: cmp.Or(options.DeviceMemory, gpu.TotalBytes), DeviceGiven: options.DeviceMemory > 0, Outside: options.Outside,
		MergeStreams: options.MergeStreams, Frees: options.Frees, From: options.From, To: options.To,
	}
	if s.Policy.Definition == nil {
		if in.policyErr != nil {
			return s, in.policyErr
		}
		s.Policy = in.policy
	}
	s.Policy = s.Policy.For(in.Target)
	s.ownPolicy = s.Policy.String() == in.policy.String() || !in.policyKnown
	if s.ownPolicy && in.policyKnown {
		s.told = gpu.ToldBytes
	}
	var err error
	if s.Limit, s.ownLimit, err = in.resolveLimit(options, s); err != nil {
		return s, err
	}
	// A limit that is given without a GPU is all the pool's, whatever the recorded GPU had.
	if s.capacity = s.deviceRoom(); options.DeviceMemory == 0 && (options.Limit > 0 || s.Limit > s.DeviceMemory) {
		s.capacity = 0
	}
	if in.keepsBound(s, options) {
		s.Bound, s.capacity = in.bound, in.bound
	}
	// The limit of a pool that failed in one segment tells the size of that segment.
	if options.Policy.Definition == nil && in.oneSegment > 0 && s.Limit >= in.oneSegment && in.Track.Count(trace.OOM) > 0 {
		s.Policy, _ = inOneSegment(s.Policy, s.Limit)
	}
	return s, nil
}

func (in *Input) resolveLimit(options Options, s Settings) (limit int64, own bool, err error) {
	fraction := options.MemoryFraction
	if fraction == 0 && options.Limit == 0 && s.Policy.Given(policies.FractionOption) {
		fraction = s.Policy.Float(policies.FractionOption)
		if s.ownPolicy && in.policyKnown && options.DeviceMemory == 0 && (s.DeviceMemory == 0 || in.recordedLimit() > 0) {
			fraction = 0 // the recording's own setting, which needs no conversion or allows none
		}
	}
	switch {
	case options.Limit != 0 && options.MemoryFraction != 0:
		return 0, false, fmt.Errorf("give a limit or a memory fraction, not both")
	case options.Limit != 0:
		return max(0, options.Limit), options.Limit == in.recordedLimit(), nil
	case fraction == 0:
		return in.recordedLimit(), true, nil
	case !(fraction > 0 && fraction <= 1):
		return 0, false, fmt.Errorf("the memory fraction %v is not between 0 and 1", fraction)
	case s.DeviceMemory == 0 && s.Policy.Limit != nil && s.Policy.Limit(fraction, trace.MaxSize) == 0:
		// No limit on a GPU of any size.
	case s.DeviceMemory == 0:
		return 0, false, fmt.Errorf("%s does not say how much memory its GPU had, so a fraction of it is unknown: add %s SIZE", in.Trace.Name, in.Controls.DeviceMemory)
	case s.Policy.Limit != nil:
		limit = s.Policy.Limit(fraction, s.DeviceMemory)
	default:
		limit = max(1, int64(fraction*float64(s.DeviceMemory)))
	}
	return limit, limit == in.recordedLimit(), nil
}

// asRecorded reports whether the settings may be those of the recording.
func (in *Input) asRecorded(s Settings, options Options) bool {
	if options.Device != nil || options.Modelled || options.Layout != AsRecorded {
		return false
	}
	// The driver's policy would accept any recorded address. Unless the trace has totals to check against,
	// it would then seem to match a trace that some pool had served.
	borrowed := !in.policyKnown && s.Policy.Name == driverPolicy && in.Track.AllocFields&trace.FieldReserved == 0
	return in.hasAddresses() && s.ownPolicy && s.Policy.LookAhead == nil && !borrowed && (s.ownLimit || in.limitUnknown()) && s.Frees == changes.Frees{} &&
		(!s.MergeStreams || in.Track.Streams <= 1) && (options.DeviceMemory == 0 || s.deviceRoom() >= in.Track.PeakReservedBytes)
}

// limitUnknown is false for a source that names its GPU's memory, since that would have named a limit too.
func (in *Input) limitUnknown() bool {
	gpu := in.Trace.Meta.GPU(in.Track.Device)
	return gpu.LimitBytes == 0 && gpu.TotalBytes == 0
}
