// Package parallel runs independent jobs side by side, with results in a fixed order.
package parallel

import (
	"context"
	"errors"
	"runtime"
	"sync"
)

// Map calls job on all items at once and returns the results in their order. The
// first failure cancels the rest. Calls may nest, so it does not bound how many
// run: a job does its heavy work inside [OnCore].
func Map[In, Out any](ctx context.Context, items []In, job func(context.Context, In) (Out, error)) ([]Out, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, errs := make([]Out, len(items)), make([]error, len(items))
	var jobs sync.WaitGroup
	for i, item := range items {
		jobs.Go(func() {
			if results[i], errs[i] = job(ctx, item); errs[i] != nil {
				cancel()
			}
		})
	}
	jobs.Wait()
	for _, err := range errs {
		if err != nil && !errors.Is(err, context.Canceled) {
			return nil, err
		}
	}
	return results, ctx.Err()
}

var cores = make(chan struct{}, runtime.GOMAXPROCS(0))

// OnCore waits for a free core and runs work, which must not call OnCore itself.
func OnCore[Out any](ctx context.Context, work func() (Out, error)) (result Out, err error) {
	select {
	case cores <- struct{}{}:
		defer func() { <-cores }()
		return work()
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
