package explain

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// searchableEvents is the length of trace up to which the smallest limit is searched for. A longer one is given what it takes unbounded.
const searchableEvents = 2_000_000

func (e *explainer) findFit(ctx context.Context, a *explanation.Account, options replay.Options) (f *explanation.Fit, err error) {
	s := a.Result.Settings
	f = &explanation.Fit{Memory: s.Room()}
	switch _, outside := a.Outside.LeaveRoom(options, s); {
	case outside > 0 && (s.Bound == 0 || s.DeviceMemory-outside <= s.Bound):
		f.Memory, f.Outside = s.DeviceMemory, outside
	case options.DeviceMemory == 0 && (s.Limit == 0 || options.Limit == 0 && options.MemoryFraction == 0):
		return nil, nil
	}
	f.Needed, err = e.neededLimit(ctx, a)
	f.Spare = f.Memory - f.Needed - f.Outside
	return f, err
}

// neededLimit returns the smallest limit found to serve the run, or 0. A limit has to hold before the window too.
func (e *explainer) neededLimit(ctx context.Context, a *explanation.Account) (needed int64, err error) {
	whole, fromStart := a.Result, a.Options
	if fromStart.From = 0; a.Options.From > 0 {
		if whole, err = fit.Replay(ctx, a.Input, fromStart); err != nil {
			return 0, err
		}
	}
	switch {
	case a.Input.Trace.Len() <= searchableEvents:
		workload, err := e.workload()
		if err != nil {
			return 0, err
		}
		smallest, err := workload.Search(a.Result.Settings.Policy).Smallest(ctx)
		if needed = smallest.Limit; err != nil {
			return 0, err
		}
	case a.Options.From > 0 && whole.OOMs > 0:
		// A policy that cannot do without a bound gives no figure.
		if unbounded, err := fit.Replay(ctx, a.Input, oom.WithoutBound(fromStart)); err == nil && unbounded.OOMs == 0 {
			needed = unbounded.PeakReserved.Reserved
		}
	case a.Remedies != nil:
		needed = a.Remedies.UnlimitedReserved
	}
	if peak := whole.PeakReserved.Reserved; whole.OOMs == 0 {
		needed = min(cmp.Or(needed, peak), peak)
	}
	return needed, ctx.Err()
}

func (e *explainer) pace() (fit.Pace, error) {
	workload, err := e.workload()
	if err != nil {
		return fit.Pace{}, err
	}
	return workload.Pace, nil
}

// slowdown estimates the share of time that the replay's policy would lose by giving memory back and taking it again.
func (e *explainer) slowdown(ctx context.Context, a *explanation.Account, options replay.Options) (float64, error) {
	if a.Result.Time.Churn == 0 || a.Count > 0 || a.Input.Track.Level != trace.PoolLevel {
		return 0, nil
	}
	pace, err := e.pace()
	if err != nil {
		return 0, err
	}
	options.Policy, options.ChurnFrom = a.Result.Settings.Policy, pace.From
	result, err := e.in.Run(ctx, options)
	if err != nil {
		return 0, err
	}
	return setting.Slowdown(pace, result), nil
}

// advise finds what the verdict needs in order to say what to do.
func (e *explainer) advise(ctx context.Context, a *explanation.Account, options replay.Options) (err error) {
	if a.Fit, err = e.findFit(ctx, a, options); err != nil {
		return err
	}
	if a.Slowdown, err = e.slowdown(ctx, a, options); err != nil {
		return err
	}
	switch {
	case a.Count > 0 && a.Fit != nil:
		a.LimitNeeded = a.Fit.Needed
	case a.Count > 0 && a.Failures[0].Advice == oom.RaiseLimit:
		a.LimitNeeded, err = e.neededLimit(ctx, a)
	case a.Count == 0 && (a.Excess != "" || a.Slow() || a.Fit != nil && a.Fit.Spare < 0):
		var pace fit.Pace
		if pace, err = e.pace(); err == nil {
			if options, _ = a.Outside.LeaveRoom(options, a.Result.Settings); a.Fit != nil && a.Fit.Spare < 0 {
				options.From = 0 // a setting makes the run fit only if it does so from the start
			}
			a.Savings, err = setting.Search(ctx, a.Input, options, a.Result, pace)
		}
	}
	return err
}
