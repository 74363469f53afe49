package explain

import (
	"context"
	"sync"

	"github.com/allocsim/allocsim/analysis/internal/explanation"
	"github.com/allocsim/allocsim/analysis/internal/fit"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/oom"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// explainer holds what the accounts of one input share, so that each is found once.
type explainer struct {
	in      *replay.Input
	classes *kinds.Classes
	outside *oom.Outside
	// workload is the run without a bound on memory. Most accounts never ask for it.
	workload func() (*fit.Workload, error)
}

func explainRun(ctx context.Context, in *replay.Input, options replay.Options, query explanation.Query) (*explanation.Account, error) {
	result, err := in.Run(ctx, options)
	if err != nil {
		return nil, err
	}
	// A trace that lacks what made a request fail would have it served, and counted as live.
	if keep := result.RepeatedOOMs < result.RecordedOOMs; keep != options.KeepFailures && oom.Unchanged(options) && in.Track.Count(trace.OOM) > 0 {
		options.KeepFailures = keep
		if result, err = in.Run(ctx, options); err != nil {
			return nil, err
		}
	}
	e := &explainer{in: in, workload: sync.OnceValues(func() (*fit.Workload, error) { return fit.NewWorkload(ctx, in, oom.WithoutBound(options)) })}
	if e.classes, err = kinds.Classify(ctx, in.Trace, in.Track); err != nil {
		return nil, err
	}
	if e.outside, err = oom.FindOutside(ctx, in, options); err != nil {
		return nil, err
	}
	a, err := e.account(ctx, options, result, query)
	if err != nil {
		return nil, err
	}
	if result.OOMs > result.RepeatedOOMs && !a.Unchanged {
		a.Unbounded = e.unbounded(ctx, oom.WithoutBound(options))
	}
	return a, e.advise(ctx, a, options)
}

// unbounded returns nil for a policy that cannot do without a bound.
func (e *explainer) unbounded(ctx context.Context, options replay.Options) *explanation.Account {
	if result, err := e.in.Run(ctx, options); err == nil {
		if a, err := e.account(ctx, options, result, explanation.Query{}); err == nil && a.Count == 0 {
			return a
		}
	}
	return nil
}
