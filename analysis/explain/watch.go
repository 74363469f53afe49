package explain

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/habits"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/replay"
)

// account repeats the replay that gave the result, now that its peaks are known.
func (e *explainer) account(ctx context.Context, options replay.Options, result *replay.Result, query explanation.Query) (*explanation.Account, error) {
	a := &explanation.Account{
		Input: e.in, Query: query, Unchanged: oom.Unchanged(options), PolicyGiven: options.Policy.Definition != nil, Result: result, Options: options, By: query.By, Notes: e.in.NotesOn(ctx, result),
		PeakReserved: result.PeakReserved.Reserved, PeakAllocated: result.PeakAllocated.Allocated, PeakRequested: result.PeakRequested.Requested,
		Outside: e.outside, Classes: e.classes, KindsGuessed: e.classes.Guessed,
	}
	return a, e.watch(ctx, a, options)
}

// watch replays with all the watchers together.
func (e *explainer) watch(ctx context.Context, a *explanation.Account, options replay.Options) error {
	in, pointGiven := e.in, a.Query.At != usage.Point{}
	fullest, err := usage.Locate(ctx, in, options, a.Result, usage.Point{Name: usage.PeakReserved})
	at := fullest
	if err == nil && pointGiven {
		at, err = usage.Locate(ctx, in, options, a.Result, a.Query.At)
	}
	if err != nil {
		return err
	}
	failures, err := oom.NewWatcher(ctx, in, options, a.Result)
	if err != nil {
		return err
	}
	peak := usage.Moment{Point: usage.PeakRequested, Moment: a.Result.PeakRequested}
	// Only a breakdown has layers. It is about the given point, or else the peak.
	used := usage.NewWatcher(in, options, at, e.classes, a.By != "" && (pointGiven || at.Seq == peak.Seq))
	kept, grown := habits.NewWatcher(in, options, a.Result), excess.NewWatcher(a.Result, fullest.Moment)
	atPeak, observers := used, []func(*replay.Step){used.Observe, failures.Observe, kept.Observe, grown.Observe}
	if at.Seq != peak.Seq {
		atPeak = usage.NewWatcher(in, options, peak, e.classes, a.By != "" && !pointGiven)
		observers = append(observers, atPeak.Observe)
	}
	options.Fields |= usage.Fields | oom.Fields | habits.Fields
	options.Observe = func(s *replay.Step) error {
		for _, observe := range observers {
			observe(s)
		}
		return nil
	}
	if _, err := in.Run(ctx, options); err != nil {
		return err
	}
	if setting.Worthwhile(a.PeakReserved, a.PeakRequested) {
		a.Excess = grown.Reason()
	}
	if err := takeUsages(ctx, a, used, atPeak); err != nil {
		return err
	}
	if a.Habits, err = kept.Habits(ctx); err != nil {
		return err
	}
	a.Findings, err = failures.Findings(ctx, e.outside, e.pace)
	return err
}

func takeUsages(ctx context.Context, a *explanation.Account, used, atPeak *usage.Watcher) (err error) {
	if a.Usage, err = used.Usage(ctx); err != nil {
		return err
	}
	if a.Peak = new(*a.Usage); atPeak != used {
		if a.Peak, err = atPeak.Usage(ctx); err != nil {
			return err
		}
	}
	a.Peak.At = usage.Moment{Point: usage.PeakRequested, Moment: a.Result.PeakRequested}
	if a.By != "" {
		if a.Breakdown = new(*a.Peak); a.Query.At != (usage.Point{}) {
			a.Breakdown = new(*a.Usage)
		}
		a.Layers, a.Peak.Layers = nil, nil
	}
	a.Kinds, a.KindPeaks, a.Largest = map[kinds.Kind]int64{}, map[kinds.Kind]int64{}, a.Peak.Largest
	for i, kind := range kinds.All {
		a.Kinds[kind], a.KindPeaks[kind] = a.Peak.ByKind[i].Live.Requested, a.Peak.ByKind[i].OwnPeak
	}
	return nil
}
