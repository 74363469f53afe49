package oom

import (
	"cmp"

	"github.com/allocsim/allocsim/analysis/internal/remedy"
)

// Advice is the first thing to do about a failure.
type Advice string

// The kinds of advice.
const (
	// FreeTheDevice: other processes hold a large share of the device, and that would be enough.
	FreeTheDevice Advice = "free_the_device"
	// RaiseLimit: the user's own cap is all that stands in the way.
	RaiseLimit Advice = "raise_limit"
	// FreeSooner: enough was awaiting a stream or the garbage collector.
	FreeSooner Advice = "free_sooner"
	// ChangeSetting: a replay shows a setting that serves the whole run, or a message shows much cached memory that one could use.
	ChangeSetting Advice = "change_setting"
	// UseLess: no allocator could serve the run, or the program's own tensors all but fill the memory.
	UseLess Advice = "use_less"
	// RecordMore: the evidence cannot decide.
	RecordMore Advice = "record_more"
)

// Other processes hold a large share from a tenth of the device on.
const largeShare = 10

// crowdedOut holds if the request would have fitted but for other processes.
func (f *Failure) crowdedOut() bool {
	e := &f.Evidence
	others := e.HeldByOthers()
	return f.Cause != Limit && others.Bytes > 0 && others.Bytes >= e.DeviceTotal.Bytes/largeShare &&
		!below(others.Plus(e.DeviceFree), e.Request) && !below(e.UnderLimit(), e.Request)
}

// Advise gives each failure of a replay its first thing to do, and picks the one that the answer is about.
func (all *Verdicts) Advise(origin Origin, remedies *remedy.Remedies) {
	tool := toolOf(origin)
	for i := range all.Failures {
		f := &all.Failures[i]
		f.Tool = tool
		f.Advice = f.advice(remedies)
	}
	if len(all.Failures) > 0 {
		all.First = &all.Failures[0]
	} else if remedies != nil {
		all.First = &Failure{Cause: Capacity, Ground: BeforeWindow, Tool: tool}
		all.First.Advice = all.First.advice(remedies)
	}
}

// Remedy returns the replayed remedy that the advice leads to, or nil. Of a limit and a setting that each would do, it is the setting.
func (f *Failure) Remedy(shown *remedy.Remedies) *remedy.Remedy {
	switch f.Advice {
	case RaiseLimit:
		return cmp.Or(shown.Of(remedy.LimitAndSetting), shown.Of(remedy.Setting), shown.Of(remedy.HigherLimit))
	case ChangeSetting:
		return cmp.Or(shown.Of(remedy.Setting), shown.Of(remedy.Allocator), shown.Of(remedy.LowerLimit))
	}
	return nil
}

// advice goes by what replays showed, and where they showed nothing, by the figures of the failure.
func (f *Failure) advice(shown *remedy.Remedies) Advice {
	e := &f.Evidence
	replayed := shown != nil && shown.Prospect != remedy.Unproven
	freeIsUnknown := f.Cause == Unknown && f.Ground == FreeUnknown
	switch {
	case f.crowdedOut() && (f.Cause != Unknown || freeIsUnknown):
		return FreeTheDevice
	case f.Awaiting > 0 && (f.usableHole >= e.Request.Bytes || shown.Of(remedy.PromptFrees) != nil),
		f.Garbage >= max(e.Request.Minus(e.Usable()).Bytes, e.Request.Bytes/2, 1):
		return FreeSooner
	case cmp.Or(shown.Of(remedy.HigherLimit), shown.Of(remedy.LimitAndSetting)) != nil, f.Cause == Limit && !replayed:
		return RaiseLimit
	case cmp.Or(shown.Of(remedy.Setting), shown.Of(remedy.Allocator), shown.Of(remedy.LowerLimit)) != nil:
		return ChangeSetting
	case replayed && (shown.Prospect != remedy.Open || shown.Tried > 0),
		freeIsUnknown && e.MostFree().Known && e.MostFree().Bytes < e.DeviceTotal.Bytes/largeShare:
		return UseLess
	case f.Cause == Unknown:
		return RecordMore
	case f.CacheCouldServe() && e.Winnable().Bytes >= e.Memory().Bytes/remedy.WorthWinning:
		return ChangeSetting
	}
	return UseLess
}
