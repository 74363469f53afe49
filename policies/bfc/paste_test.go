package bfc

import (
	"slices"
	"testing"

	"github.com/allocsim/allocsim/policies"
)

func TestEachFrameworkGetsItsOwnVariables(t *testing.T) {
	const jax = "XLA_PYTHON_CLIENT_PREALLOCATE=true"
	for _, c := range []struct {
		framework, release, options, want string
		partitions                        bool
	}{
		{"", "", "preallocate=true", jax, false},
		{"jax", "", "preallocate=true", jax, false},
		{"jax", "0.10.2", "preallocate=true", jax, false},
		{"jax", "0.11.2", "preallocate=true", jax + ` XLA_FLAGS="$XLA_FLAGS --xla_gpu_enable_allocator_spatial_partitioning=false"`, true},
		{"jax", "0.11.2", "preallocate=true,spatial_partitioning=true", jax, true},
		{"tensorflow", "2.20.0", "preallocate=true", "TF_FORCE_GPU_ALLOW_GROWTH=false", false},
		{"tensorflow", "", "garbage_collection=true", "TF_FORCE_GPU_ALLOW_GROWTH=true TF_ENABLE_GPU_GARBAGE_COLLECTION=true", false},
	} {
		spec, err := policies.Parse("bfc:" + c.options)
		if err != nil {
			t.Fatal(err)
		}
		spec = spec.For(policies.Target{Framework: c.framework, Release: c.release})
		if got := spec.Paste(spec); got != c.want {
			t.Errorf("%+v: the line is %s", c, got)
		}
		if slices.ContainsFunc(spec.Tuning, func(k policies.Knob) bool { return k.Option == optPartitioning }) != c.partitions {
			t.Errorf("%+v: it tunes %v", c, spec.Tuning)
		}
		if (spec.FractionVariable == "") != (c.framework == "tensorflow") {
			t.Errorf("%+v: the variable for the limit is %q", c, spec.FractionVariable)
		}
	}
}
