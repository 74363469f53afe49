//go:build linux && cgo

package live

import (
	"fmt"
	"io"

	"github.com/allocsim/allocsim/device/model"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

// withoutUnusedOrigin tries a policy that is a program of its own on one request. Its definition
// must always want origins, which cost the user's program a stack for each request, but most such
// policies never ask for them. This also finds a policy that cannot start, before the program runs.
func withoutUnusedOrigin(options Options) (policies.Spec, error) {
	policy := options.Policy
	if policy.Argument == "" || !policy.WantsOrigin {
		return policy, nil
	}
	const typicalGPU = 80 * units.GiB
	definition := *policy.Definition
	definition.WantsOrigin = false
	trial, err := policy.New(policies.Env{
		Device: model.New(typicalGPU), Limit: options.Limit, DeviceMemory: typicalGPU, Options: policy,
		Patience: options.Patience + timeToStart, Wait: func() bool { return false },
		Origin: func() policies.Origin {
			definition.WantsOrigin = true
			return policies.Origin{}
		},
	})
	if err != nil {
		return policy, fmt.Errorf("policy %s: %w", policy, err)
	}
	// What the policy does wrong from here on is reported when it serves the program.
	_, _ = trial.Alloc(policies.Request{Size: 1})
	if closer, ok := trial.(io.Closer); ok {
		_ = closer.Close()
	}
	policy.Definition = &definition
	return policy, nil
}
