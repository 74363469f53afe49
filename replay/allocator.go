package replay

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

const (
	// defaultPolicy stands in for an allocator that is unknown or has no model.
	defaultPolicy = "caching"
	// driverPolicy passes each request on to the driver, and driverPool to the driver's own pool.
	driverPolicy, driverPool = "direct", "async"
)

// RecordedPolicy returns the policy that models the recorded allocator. If the trace
// does not say, or the allocator has no model, known is false and the policy is the default one.
func (in *Input) RecordedPolicy() (policy policies.Spec, known bool) {
	return in.policy.For(in.Target), in.policyKnown && in.policyErr == nil
}

// findAllocator works out what served the recorded requests.
func (in *Input) findAllocator(ctx context.Context) (err error) {
	meta := &in.Trace.Meta
	name, settings := meta.Allocator, meta.Settings
	if in.Track.Level == trace.DriverLevel {
		if name, err = in.driverAllocator(ctx); err != nil {
			return err
		}
		settings = ""
	}
	if definition, err := policies.Lookup(name); err == nil && definition.Unmodelled != "" {
		in.Unmodelled, name = definition, ""
		in.note("The program used %s, which has no model. The requested bytes are the run's own, and the other figures are those of the policy "+
			"that is named. '%s %s %s 0' replays the requests on that pool itself.", definition.Unmodelled, in.Controls.Policy, definition.Name, in.Controls.GPU)
	}
	if in.policyKnown = name != ""; !in.policyKnown {
		name, settings = defaultPolicy, ""
	}
	if err := in.readPolicy(name, settings); err != nil {
		in.policyErr = fmt.Errorf("%s: its recorded allocator cannot be replayed, so choose one with %s: %w", in.Trace.Name, in.Controls.Policy, err)
	}
	if in.Track.Level == trace.PoolLevel && settings == "" && !in.hasSegments() && in.canVerify() {
		if pool, err := policies.Lookup(cmp.Or(meta.Allocator, meta.Framework)); err == nil && pool.FirstSegmentOption != "" {
			return in.sizePool(ctx, pool)
		}
	}
	return nil
}

func (in *Input) readPolicy(name, settings string) error {
	definition, err := policies.Lookup(name)
	if err != nil {
		return err
	}
	if definition.ForRelease != nil {
		settings = definition.ForRelease(in.Trace.Meta.FrameworkVersion) + "," + settings
	}
	var unknown []string
	if in.policy, unknown, err = definition.ParseRecorded(settings); len(unknown) > 0 {
		in.note("The recording has settings that the model does not know and leaves out: %s.", strings.Join(unknown, ", "))
	}
	return err
}

// driverAllocator returns the policy for requests that went to the driver. It also
// warns if they seem to be a pool's segments, which are nearly all whole pages.
func (in *Input) driverAllocator(ctx context.Context) (string, error) {
	const sample = 10_000
	var requests, paged, pooled int64
	err := in.scan(ctx, trace.FieldSize|trace.FieldLabel, func(_ int64, e *trace.Event) error {
		if e.Kind == trace.Alloc {
			requests++
			paged += oneIf(e.Size%device.PageSize == 0)
			pooled += oneIf(strings.HasPrefix(e.Label, "cuMemAlloc") && strings.Contains(e.Label, "Async"))
		}
		if requests == sample {
			return ErrStop
		}
		return nil
	})
	if pooled > 0 && 20*pooled >= 19*requests {
		return driverPool, err
	}
	if pooled > 0 {
		in.note("%s of the requests went to NVIDIA's own pool (cudaMallocAsync), which has no model. A replay treats them like the others.", units.Percent(pooled, requests))
	}
	if in.Trace.Meta.Allocator != "" || requests >= 5 && 10*paged >= 9*requests {
		in.note("These driver requests look like a pool's segments and not the program's own buffers (%s of %s are whole "+
			"2 MiB pages), so a policy replayed on them sits beneath that pool.", units.Count(paged), units.Count(requests))
	}
	return driverPolicy, err
}

// sizePool is for a log that gives neither the size of its pool nor its segments. The
// pool counts as the recorded allocator if it gives every recorded address, either
// in one segment or by growing.
func (in *Input) sizePool(ctx context.Context, pool *policies.Definition) error {
	span, err := in.addressSpan(ctx)
	if err != nil {
		return err
	}
	in.policy, in.policyKnown = policies.Spec{Definition: pool}, false
	candidates := []policies.Spec{in.policy}
	if inOne, ok := inOneSegment(in.policy, span); ok {
		candidates = []policies.Spec{inOne, in.policy}
	}
	for i, candidate := range candidates {
		verdict, err := in.verify(ctx, Options{Policy: candidate, To: trustRows}, true)
		if err != nil || !verdict.Holds() || verdict.trivial {
			continue
		}
		if in.policy, in.policyKnown = candidate, true; i+1 < len(candidates) {
			in.oneSegment = span
			in.note("The log does not give the size of the pool. Its addresses are those of one segment of at least %s.", units.Bytes(span))
		}
		break
	}
	return ctx.Err()
}

// addressSpan returns the length of the addresses that were handed out, or 0 if they
// cannot be one segment that was filled from its start.
func (in *Input) addressSpan(ctx context.Context) (span int64, err error) {
	var first uint64
	err = in.scan(ctx, trace.FieldAddr|trace.FieldSize, func(_ int64, e *trace.Event) error {
		if e.Kind != trace.Alloc || e.Size == 0 || !e.Has(trace.FieldAddr) {
			return nil
		}
		if span == 0 {
			first = e.Addr
		}
		if e.Addr-first > trace.MaxSize {
			span = 0
			return ErrStop
		}
		span = max(span, int64(e.Addr-first)+e.Size)
		return nil
	})
	return span, err
}

// inOneSegment returns the policy with a first segment of the given size, if it has such an option.
func inOneSegment(policy policies.Spec, size int64) (policies.Spec, bool) {
	if policy.FirstSegmentOption == "" || size == 0 {
		return policy, false
	}
	changed, err := policy.With(fmt.Sprintf("%s=%d", policy.FirstSegmentOption, size))
	return changed, err == nil
}
