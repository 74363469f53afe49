package explain

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/replay"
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

func (a *Account) findFit(ctx context.Context, options replay.Options) (*Fit, error) {
	s := a.Result.Settings
	f := &Fit{Memory: s.Limit}
	switch {
	case options.DeviceMemory > 0 && (s.Limit == 0 || s.Limit >= s.DeviceMemory):
		if f.Memory = s.DeviceMemory; a.Outside != nil && a.Outside.HasPool {
			f.Outside = a.Outside.Process - a.Outside.Pool
		}
	case s.Limit == 0 || options.Limit == 0 && options.MemoryFraction == 0 && options.DeviceMemory == 0:
		return nil, nil
	}
	workload, err := fit.NewWorkload(ctx, a.Input, withoutBound(options))
	if err != nil {
		return nil, err
	}
	if a.Input.Trace.Len() <= searchableEvents {
		smallest, err := workload.Search(s.Policy).Smallest(ctx)
		if f.Needed = smallest.Limit; err != nil {
			return nil, err
		}
	} else if f.Needed = a.PeakReserved; a.Result.OOMs > 0 && a.Remedies != nil {
		f.Needed = a.Remedies.UnlimitedReserved
	}
	if a.Result.OOMs == 0 {
		f.Needed = min(cmp.Or(f.Needed, a.PeakReserved), a.PeakReserved)
	}
	f.Spare = f.Memory - f.Needed - f.Outside
	return f, nil
}
