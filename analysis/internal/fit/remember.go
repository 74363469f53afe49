package fit

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

// remembered has, for each input that is still in use, a *sync.Map from keyOf to a replay.Result.
// A report explains, tunes and compares one input, and these ask for many of the same replays.
var remembered sync.Map

// Replay runs an input once a core is free, unless an earlier call has made the same replay without an OOM.
func Replay(ctx context.Context, input *replay.Input, options replay.Options) (*replay.Result, error) {
	run := func() (*replay.Result, error) { return input.Run(ctx, options) }
	// Only a policy that has passed the conformance suite is known to act the same each time.
	trusted := options.Policy.Definition == nil || options.Policy.Unchecked
	if !trusted || options.Observe != nil || options.Wrap != nil || options.Device != nil {
		return parallel.OnCore(ctx, run)
	}
	results, key := resultsOf(input), keyOf(options)
	if known, found := results.Load(key); found {
		return copyOf(known.(*replay.Result)), ctx.Err()
	}
	result, err := parallel.OnCore(ctx, run)
	if err == nil && result.OOMs == 0 {
		results.Store(key, copyOf(result))
	}
	return result, err
}

func resultsOf(input *replay.Input) *sync.Map {
	handle := weak.Make(input)
	results, known := remembered.LoadOrStore(handle, new(sync.Map))
	if !known {
		runtime.AddCleanup(input, func(handle weak.Pointer[replay.Input]) { remembered.Delete(handle) }, handle)
	}
	return results.(*sync.Map)
}

type replayKey struct {
	definition *policies.Definition
	options    string
}

// keyOf leaves out the options that make no difference to a replay without an OOM or an observer.
func keyOf(options replay.Options) replayKey {
	policy := options.Policy
	options.StopAtOOM, options.Fields = false, 0
	return replayKey{policy.Definition, fmt.Sprintf("%+v %q %t", options, policy.Ignored(), policy.Given(policies.FractionOption))}
}

func copyOf(result *replay.Result) *replay.Result {
	own := *result
	own.Notes = slices.Clone(result.Notes)
	return &own
}
