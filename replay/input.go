// Package replay runs the requests of a trace through a policy, in one pass and
// in memory that follows the live blocks.
//
// [Select] picks the requests; [Input.Run] replays them, and [Input.Verify] holds
// a policy to the recorded addresses. Analyses watch through Options.Observe.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	_ "github.com/allocsim/allocsim/policies/builtin" // a trace may name any of them
	"github.com/allocsim/allocsim/trace"
)

// driverPolicy passes each request on to the driver.
const driverPolicy = "direct"

// Selection says which of a trace's requests to take. The zero value takes the
// busiest device's, from its pool where the trace has those and else from the driver.
type Selection struct {
	Device *int
	Level  *trace.Level
	// Controls is how notes and errors name the user's settings; by default, as the Go fields.
	Controls policies.Controls
}

var fieldNames = policies.Controls{
	Policy: "Options.Policy", Limit: "Options.Limit", MemoryFraction: "Options.MemoryFraction", DeviceMemory: "Options.DeviceMemory",
	MergeStreams: "Options.MergeStreams", Device: "Selection.Device", Level: "Selection.Level", GPU: "gpureplay.Options.GPU",
}

// Input is the requests of one device and level, with what is known about their
// recording. Several goroutines may replay it at once.
type Input struct {
	Trace *trace.Trace
	Track trace.Track
	// Notes are sentences on the choice of requests and on what the source lacks.
	Notes []string
	// Controls is how sentences about this input name the user's settings.
	Controls policies.Controls
	// Target is the software that made the requests, as far as the trace tells.
	Target policies.Target

	policy      policies.Spec
	policyKnown bool
	policyErr   error

	survey  lazy[*survey]
	verdict lazy[*Verdict]
	// foresights has a *lazy[any] for each foresightKey.
	foresights sync.Map
}

// Select picks the requests to replay.
func Select(ctx context.Context, t *trace.Trace, selection Selection) (*Input, error) {
	selection.Controls = cmp.Or(selection.Controls, fieldNames)
	track, err := pickTrack(t, selection)
	if err != nil {
		return nil, fmt.Errorf("%s %w", t.Name, err)
	}
	in := &Input{Trace: t, Track: track, Notes: slices.Clone(t.Meta.Notes), Controls: selection.Controls, Target: targetOf(t)}
	if devices := devicesOf(t); len(devices) > 1 && selection.Device == nil {
		in.note("This is device %d, the busiest of %s; %s picks another.", track.Device, strings.Join(devices, ", "), in.Controls.Device)
	}
	if track.Memory == trace.HostMemory {
		in.note("These are requests for pinned host memory: the trace has none for device memory.")
	}
	if t.Meta.CutShort != "" {
		in.note("The recording was cut short: %s.", t.Meta.CutShort)
	}
	if t.Meta.Synthetic {
		in.note("The trace is synthetic: no real program made these requests.")
	}
	in.readRecordedPolicy()
	if track.Level == trace.DriverLevel {
		err = in.warnOfSegments(ctx)
	}
	return in, err
}

func (in *Input) note(format string, args ...any) {
	in.Notes = append(in.Notes, fmt.Sprintf(format, args...))
}

func pickTrack(t *trace.Trace, selection Selection) (trace.Track, error) {
	tracks := slices.DeleteFunc(t.Tracks(), func(track trace.Track) bool { return track.Memory != trace.DeviceMemory })
	if len(tracks) == 0 && selection.Device == nil {
		if tracks = t.Tracks(); len(tracks) == 0 {
			return trace.Track{}, nil // a trace without requests is an empty run
		}
	}
	if selection.Device != nil {
		tracks = slices.DeleteFunc(tracks, func(track trace.Track) bool { return track.Device != *selection.Device })
		if len(tracks) == 0 {
			return trace.Track{}, fmt.Errorf("has no device %d; its devices are: %s", *selection.Device, strings.Join(devicesOf(t), ", "))
		}
	}
	if selection.Level != nil {
		tracks = slices.DeleteFunc(tracks, func(track trace.Track) bool { return track.Level != *selection.Level })
		if len(tracks) == 0 {
			return trace.Track{}, fmt.Errorf("has no events at the %s level: leave %s out", *selection.Level, selection.Controls.Level)
		}
	}
	rank := func(track trace.Track) []int64 {
		requests := track.Count(trace.Alloc, trace.OOM)
		var pooled int64
		if track.Level == trace.PoolLevel && requests+track.Count(trace.StartBlock) > 0 {
			pooled = 1
		}
		return []int64{pooled, requests, track.PeakRequestedBytes, track.PeakReservedBytes}
	}
	return slices.MaxFunc(tracks, func(a, b trace.Track) int { return slices.Compare(rank(a), rank(b)) }), nil
}

func devicesOf(t *trace.Trace) []string {
	var devices []string
	for _, track := range t.Tracks() {
		if track.Memory == trace.DeviceMemory {
			devices = append(devices, fmt.Sprint(track.Device))
		}
	}
	return slices.Compact(devices)
}

func (in *Input) readRecordedPolicy() {
	meta := &in.Trace.Meta
	name, settings := meta.Allocator, meta.Settings
	if in.Track.Level == trace.DriverLevel {
		name, settings = driverPolicy, ""
	}
	if in.policyKnown = name != ""; !in.policyKnown {
		name, settings = "caching", ""
	}
	definition, err := policies.Lookup(name)
	if err == nil {
		if definition.ForRelease != nil {
			settings = definition.ForRelease(meta.FrameworkVersion) + "," + settings
		}
		var unknown []string
		if in.policy, unknown, err = definition.ParseRecorded(settings); len(unknown) > 0 {
			in.note("The recording has settings that the model does not know and leaves out: %s.", strings.Join(unknown, ", "))
		}
	}
	if err != nil {
		in.policyErr = fmt.Errorf("%s: its recorded allocator cannot be replayed, so choose a %s: %w", in.Trace.Name, in.Controls.Policy, err)
	}
}

// RecordedPolicy returns the policy that models the recorded allocator. If the
// trace does not say, known is false and the policy is the default one.
func (in *Input) RecordedPolicy() (policy policies.Spec, known bool) {
	return in.policy.For(in.Target), in.policyKnown && in.policyErr == nil
}

func (in *Input) recordedLimit() int64 {
	if in.Track.Level == trace.DriverLevel {
		return 0
	}
	return in.Trace.Meta.GPU(in.Track.Device).LimitBytes
}

func (in *Input) hasAddresses() bool {
	return in.Track.AllocFields&trace.FieldAddr != 0 || in.hasSegments()
}

// hasSegments reports whether the trace says what the pool held. The driver's own maps do not.
func (in *Input) hasSegments() bool {
	return in.Track.Level == trace.PoolLevel &&
		in.Track.Count(trace.SegmentAlloc, trace.SegmentMap, trace.StartSegment, trace.StartMapping) > 0
}

func (in *Input) hasReleases() bool {
	return in.hasSegments() && in.Track.Count(trace.SegmentFree, trace.SegmentUnmap) > 0
}

// scan visits the events of the track, one by one.
func (in *Input) scan(ctx context.Context, fields trace.Fields, visit func(row int64, e *trace.Event) error) error {
	err := in.Trace.Scan(ctx, fields, func(first int64, events []trace.Event) error {
		for i := range events {
			if e := &events[i]; in.Track.Includes(e) {
				if err := visit(first+int64(i), e); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// warnOfSegments says so if the driver's requests seem to be a pool's: nearly all whole pages.
func (in *Input) warnOfSegments(ctx context.Context) error {
	const sample = 10_000
	var requests, paged int64
	err := in.scan(ctx, trace.FieldSize, func(_ int64, e *trace.Event) error {
		if e.Kind == trace.Alloc {
			if requests++; e.Size%device.PageSize == 0 {
				paged++
			}
		}
		if requests == sample {
			return ErrStop
		}
		return nil
	})
	if in.Trace.Meta.Allocator != "" || requests >= 5 && 10*paged >= 9*requests {
		in.note("These driver requests look like a pool's segments and not the program's own buffers (%s of %s are whole "+
			"2 MiB pages), so a policy replayed on them sits beneath that pool.", units.Count(paged), units.Count(requests))
	}
	return err
}
