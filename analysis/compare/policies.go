package compare

import (
	"slices"

	"github.com/allocsim/allocsim/policies"
)

// Policies returns the policies of a plan: those given, with each sweep applied and without repeats.
//
// If none is given it takes the standard set, or for a sweep the first of that set that has all the
// swept options. The standard set is the traces' own allocator, if they share one, and what each
// registered policy's Definition puts forward.
func Policies(traces []Trace, given []policies.Spec, sweeps ...Sweep) (specs []policies.Spec, err error) {
	if specs = given; len(specs) == 0 {
		specs = append(sharedAllocator(traces), policies.StandardSet()...)
		if first := slices.IndexFunc(specs, hasOptionsOf(sweeps)); len(sweeps) > 0 && first >= 0 {
			specs = specs[first : first+1]
		}
	}
	for _, sweep := range sweeps {
		if specs, err = sweep.expand(specs); err != nil {
			return nil, err
		}
	}
	return distinct(specs), nil
}

func hasOptionsOf(sweeps []Sweep) func(policies.Spec) bool {
	return func(policy policies.Spec) bool {
		return !slices.ContainsFunc(sweeps, func(s Sweep) bool { return !s.AppliesTo(policy) })
	}
}

// sharedAllocator returns the policy that all the traces were recorded under, or nothing.
func sharedAllocator(traces []Trace) []policies.Spec {
	var specs []policies.Spec
	for _, t := range traces {
		own, known := t.Input.RecordedPolicy()
		if !known {
			return nil
		}
		specs = append(specs, own)
	}
	if specs = distinct(specs); len(specs) > 1 {
		return nil
	}
	return specs
}

// distinct keeps the first of policies that behave alike.
func distinct(specs []policies.Spec) []policies.Spec {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(specs), func(spec policies.Spec) bool {
		repeated := seen[spec.String()]
		seen[spec.String()] = true
		return repeated
	})
}
