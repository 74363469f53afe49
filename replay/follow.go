package replay

import (
	"cmp"
	"errors"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/recorded"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

// follower replays on the recorded device. A recording lists what a request
// caused (completed frees, releases, growth) before the request itself, so the
// follower gathers those events and acts when the request comes.
type follower struct {
	*run
	device *recorded.Device
	// explicit says that the trace has segments, and mayGuess that it has
	// requests around which the order of things must be inferred.
	explicit, mayGuess bool
	// reproduces says that a request is to fail if it failed in the recording for
	// a reason that the policy cannot see.
	reproduces bool

	// reserved is the recording's figure, without the grants that await their request.
	reserved int64
	grants   []recorded.Grant
	// release is the first release since the last request, if its row is not -1.
	release heldEvent
	// held are completions of frees that the next request may have waited for, and markers among them.
	held []heldEvent

	inferredFlushes []int64
	partedAt        int64
}

type heldEvent struct {
	row   int64
	event trace.Event
}

func newFollower(r *run, d *recorded.Device) *follower {
	f := &follower{run: r, device: d, explicit: r.in.hasSegments(), partedAt: -1, release: heldEvent{row: -1}}
	failures := r.in.Track.Count(trace.OOM)
	f.mayGuess = r.in.hasReleases() || f.explicit && failures > 0
	// On a larger device than the recorded one, only that size and the limit refuse a request.
	ownDevice := r.options.DeviceMemory <= max(r.in.Bound, r.in.Trace.Meta.GPU(r.in.Track.Device).TotalBytes)
	f.reproduces = failures > 0 && (r.verifier != nil || (r.in.policyKnown || f.explicit) && r.Settings.ownLimit && ownDevice)
	return f
}

// noteRefusals is for a replay that kept to the recording to its end.
func (f *follower) noteRefusals() {
	switch {
	case !f.reproduces || !f.in.failsUnderUnknownLimit(f.limit):
	case f.in.Track.Level == trace.DriverLevel:
		f.note("The recorded run ran out of memory. In this replay the device refuses the same requests.")
	default:
		f.note("The recorded run ran out of memory, and the trace gives no limit. In this replay the device refuses the same requests, "+
			"and the pool cannot grow beyond its recorded peak. If the run had a memory fraction, %s states it.", f.in.Controls.Limit)
	}
}

func (f *follower) fields() trace.Fields {
	fields := trace.FieldAddr
	if f.reproduces {
		fields |= trace.FieldDeviceFree
	}
	if f.verifier != nil {
		fields |= trace.FieldBlockSize
	}
	if f.verifier != nil || f.goesByTotals() {
		fields |= trace.FieldReserved
	}
	return fields
}

// goesByTotals reports whether only the recorded totals can tell that the policy
// is another than the trace's, which may well choose the same addresses for a while.
func (f *follower) goesByTotals() bool { return !f.explicit && !f.in.policyKnown }

func (f *follower) totalDiffers(event *trace.Event) bool {
	return f.goesByTotals() && event.Has(trace.FieldReserved) && event.Reserved != f.now.Reserved
}

func (f *follower) follow(row int64, event *trace.Event) error {
	switch kind := event.Kind; {
	case kind == trace.Alloc || kind == trace.OOM:
		return f.followRequest(row, event)
	case kind == trace.Free && f.mayGuess && f.isAwaiting(event.ID), kind.IsMarker() && len(f.held) > 0:
		f.held = append(f.held, heldEvent{row, *event})
		return nil
	case kind.IsSegment():
		f.noteSegment(row, event)
		return nil
	case kind.IsStart():
		return nil
	case f.mayGuess && !kind.IsMarker():
		if err := f.settle(); err != nil {
			return err
		}
	}
	return f.apply(row, event)
}

func (f *follower) isAwaiting(id int64) bool {
	index := f.ids.Get(id)
	return index != nil && f.slots[*index].Asked
}

func (f *follower) noteSegment(row int64, event *trace.Event) {
	if !f.explicit {
		return
	}
	if f.verifier != nil {
		f.verifier.segments.apply(event)
	}
	if event.Kind == trace.SegmentAlloc || event.Kind == trace.SegmentMap {
		f.grants = append(f.grants, recorded.Grant{Addr: event.Addr, Size: event.Size, Mapped: event.Kind == trace.SegmentMap})
		return
	}
	if f.reserved -= event.Size; f.release.row < 0 {
		f.release = heldEvent{row, *event}
	}
}

// unexplainedRelease reports whether the recording has given back what the policy still holds.
func (f *follower) unexplainedRelease() bool {
	return f.release.row >= 0 && f.device.Held() > f.reserved
}

// settle acts on the gathered events when no request has caused them.
func (f *follower) settle() error {
	err := f.applyHeld(len(f.held))
	if err == nil && f.unexplainedRelease() {
		err = f.inferFlush()
	}
	f.release.row = -1
	return err
}

func (f *follower) applyHeld(count int) error {
	for i := range f.held[:count] {
		// Rows never go back, though a free that was waited for comes after its request.
		if err := f.apply(max(f.held[i].row, f.now.Row), &f.held[i].event); err != nil {
			return err
		}
	}
	f.held = f.held[:copy(f.held, f.held[count:])]
	return nil
}

func (f *follower) inferFlush() error {
	f.inferredFlushes = append(f.inferredFlushes, f.release.row)
	f.now.Row, f.event = max(f.release.row, f.now.Row), &f.release.event
	return f.flush(0)
}

func (f *follower) followRequest(row int64, event *trace.Event) error {
	if !f.explicit && event.Has(trace.FieldAddr) {
		f.grants = append(f.grants, recorded.Grant{Addr: event.Addr})
	}
	offer, reservedAfter := recorded.Offer{Grants: f.grants, Ceiling: f.options.DeviceMemory}, f.reserved
	for _, grant := range f.grants {
		reservedAfter += grant.Size
	}
	if f.reproduces || f.verifier != nil {
		f.restrict(&offer, event)
	}
	if f.mayGuess {
		if err := f.prepare(event, &offer, reservedAfter); err != nil {
			return err
		}
	}
	f.device.Offer(offer)
	f.now.Row, f.event = row, event
	a, err := f.request(event)
	if err != nil {
		return err
	}
	f.grants, f.reserved, f.release.row = f.grants[:0], reservedAfter, -1
	placed := a == nil && event.Kind == trace.OOM ||
		a != nil && event.Kind == trace.Alloc && (a.Block.Addr == event.Addr || event.Size == 0 || !event.Has(trace.FieldAddr))
	inStep := placed && !f.device.Parted() && (!f.explicit || f.device.Held() == reservedAfter)
	if f.verifier != nil {
		err = f.verifier.judge(f, a, placed, inStep)
	} else if !inStep || f.totalDiffers(event) {
		f.partedAt = row
	}
	if err != nil || len(f.held) == 0 {
		return err
	}
	return f.applyHeld(len(f.held))
}

// restrict makes the device refuse what the real one must have refused.
func (f *follower) restrict(offer *recorded.Offer, event *trace.Event) {
	if event.Kind == trace.OOM {
		offer.Refuse = f.limit == 0 || deviceWasFull(event)
	} else if f.verifier != nil && f.explicit && len(offer.Grants) > 0 {
		offer.Refuse = true // a policy that then asks for less may find the recorded size
	}
	// The limit of a run that failed is unknown here. The recorded peak is the most that it is known to have allowed.
	if peak := f.in.Track.PeakReservedBytes; f.reproduces && f.limit == 0 && peak > 0 {
		offer.Ceiling = min(peak, cmp.Or(offer.Ceiling, peak))
	}
}

// guess is one account of the events before a request.
type guess struct {
	// waited is the number of held events that came only when the policy waited.
	waited int
	// flush says that the program emptied the cache.
	flush bool
	// full says that the device had no room until the policy released some.
	full bool
}

// prepare brings the policy to where the real allocator stood at the request.
func (f *follower) prepare(event *trace.Event, offer *recorded.Offer, reservedAfter int64) error {
	var chosen guess
	if event.Kind == trace.OOM || f.unexplainedRelease() {
		chosen = f.choose(event, *offer, reservedAfter)
	}
	if chosen.full {
		offer.Ceiling = reservedAfter
	}
	if err := f.applyHeld(len(f.held) - chosen.waited); err != nil || !chosen.flush {
		return err
	}
	return f.inferFlush()
}

// choose returns the first guess under which a copy of the policy ends with the
// recorded outcome, growth and reserved bytes. The block's address plays no part.
func (f *follower) choose(event *trace.Event, offer recorded.Offer, reservedAfter int64) guess {
	fallback := guess{flush: event.Kind == trace.Alloc && !f.in.Trace.Meta.FlushesRecorded}
	cloner, ok := f.inner.(policies.Cloner)
	if !ok || f.device.Parted() || event.Size == 0 || event.Size > trace.MaxSize {
		return fallback
	}
	const mostWaits = 32
	var ladder, full []guess
	for waited := 0; waited <= len(f.held); waited++ {
		if waited < mostWaits || waited == len(f.held) {
			ladder, full = append(ladder, guess{waited: waited}), append(full, guess{waited: waited, full: true})
		}
	}
	// A limit that the user states is not to be second-guessed.
	if !offer.Refuse && (event.Kind == trace.OOM || !f.Settings.ownLimit) {
		full = nil
	}
	guesses := []guess{ladder[0]}
	if f.unexplainedRelease() {
		guesses = append(guesses, guess{flush: true})
	}
	for _, g := range append(append(guesses, ladder[1:]...), full...) {
		trial := offer
		if g.full {
			trial.Ceiling = reservedAfter
		}
		d := f.device.Trial(trial)
		err := f.try(cloner, d, g, event)
		sameOutcome := err == nil && event.Kind == trace.Alloc || errors.Is(err, device.ErrOutOfMemory) && event.Kind == trace.OOM
		// The total alone cannot tell a release and a growth of one size from neither.
		if sameOutcome && d.Held() == reservedAfter && d.Taken() == int64(len(offer.Grants)) {
			return g
		}
	}
	return fallback
}

// try makes the request of a copy of the policy.
func (f *follower) try(cloner policies.Cloner, d *recorded.Device, g guess, event *trace.Event) error {
	var clone policies.Policy
	var failure error
	completed := map[int64]bool{}
	complete := func(a *Allocation) bool {
		if completed[a.ID] || a.Request.Size == 0 {
			return false
		}
		completed[a.ID], failure = true, errors.Join(failure, clone.Free(a.Block))
		return true
	}
	env := f.env
	env.Device = f.meter.trial(d)
	env.Wait = func() (any bool) {
		for _, a := range f.awaitingFree() {
			any = complete(a) || any
		}
		return any
	}
	clone = cloner.Clone(env)
	for _, held := range f.held[:len(f.held)-g.waited] {
		if index := f.ids.Get(held.event.ID); held.event.Kind == trace.Free && index != nil {
			complete(&f.slots[*index])
		}
	}
	if g.flush {
		failure = errors.Join(clone.ReleaseCache(), failure)
	}
	_, err := clone.Alloc(f.requestOf(event))
	return errors.Join(failure, err)
}
