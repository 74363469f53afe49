package explain

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Fit says how a run stands against the memory that the options give it.
type Fit struct {
	// Memory is the limit or the device, whichever is less.
	Memory int64 `json:"memory_bytes"`
	// Needed is the smallest limit found to serve the run, or 0 if there is none.
	Needed int64 `json:"needed_bytes"`
	// Outside is what the recorded process held beyond its pool. It is 0 unless Memory is the device's.
	Outside int64 `json:"outside_pool_bytes"`
	// Spare is Memory less the other two, and negative if the run needs more.
	Spare int64 `json:"spare_bytes"`
}

// searchableEvents is the length of trace up to which the smallest limit is searched for. A longer one is given what it takes unbounded.
const searchableEvents = 2_000_000

func (a *Account) findFit(ctx context.Context, options replay.Options) (f *Fit, err error) {
	s := a.Result.Settings
	f = &Fit{Memory: s.Limit}
	switch {
	case options.DeviceMemory > 0 && (s.Limit == 0 || s.Limit >= s.DeviceMemory):
		f.Memory = s.DeviceMemory
		if _, f.Outside, err = oom.RoomOn(ctx, a.Input, options); err != nil {
			return nil, err
		}
	case s.Limit == 0 || options.Limit == 0 && options.MemoryFraction == 0 && options.DeviceMemory == 0:
		return nil, nil
	}
	f.Needed, err = a.neededLimit(ctx, options)
	f.Spare = f.Memory - f.Needed - f.Outside
	return f, err
}

// neededLimit returns the smallest limit found to serve the run, or 0.
func (a *Account) neededLimit(ctx context.Context, options replay.Options) (needed int64, err error) {
	if a.Input.Trace.Len() <= searchableEvents {
		workload, err := fit.NewWorkload(ctx, a.Input, oom.WithoutBound(options))
		if err != nil {
			return 0, err
		}
		smallest, err := workload.Search(a.Result.Settings.Policy).Smallest(ctx)
		if needed = smallest.Limit; err != nil {
			return 0, err
		}
	} else if a.Remedies != nil {
		needed = a.Remedies.UnlimitedReserved
	}
	if a.Result.OOMs == 0 {
		needed = min(cmp.Or(needed, a.PeakReserved), a.PeakReserved)
	}
	return needed, nil
}

// slowdown estimates the share of time that the replay's policy would lose by giving memory back and taking it again.
func (a *Account) slowdown(ctx context.Context, options replay.Options) (float64, error) {
	if a.Result.Time.Churn == 0 || a.Count > 0 || a.Input.Track.Level != trace.PoolLevel {
		return 0, nil
	}
	workload, err := fit.NewWorkload(ctx, a.Input, options)
	if err != nil {
		return 0, err
	}
	result, err := workload.Run(ctx, workload.Under(a.Result.Settings.Policy, 0))
	if err != nil {
		return 0, err
	}
	return setting.Slowdown(workload.Pace, result), nil
}

// advise finds what the verdict needs in order to say what to do.
func (a *Account) advise(ctx context.Context, options replay.Options) (err error) {
	if a.Fit, err = a.findFit(ctx, options); err != nil {
		return err
	}
	if a.Slowdown, err = a.slowdown(ctx, options); err != nil {
		return err
	}
	switch {
	case a.Count > 0 && a.Fit != nil:
		a.LimitNeeded = a.Fit.Needed
	case a.Count > 0 && a.Failures[0].Advice == oom.RaiseLimit:
		a.LimitNeeded, err = a.neededLimit(ctx, options)
	case a.Count == 0 && (a.Excess != "" || a.Slow() || a.Fit != nil && a.Fit.Spare < 0):
		if options, _, err = oom.RoomOn(ctx, a.Input, options); err == nil {
			a.Savings, err = setting.Search(ctx, a.Input, options, a.Result)
		}
	}
	return err
}

// Slow reports whether the estimated slowdown is one that a user would notice.
func (a *Account) Slow() bool { return a.Slowdown > setting.Noticeable }
