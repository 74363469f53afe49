package bfc

import (
	"fmt"

	"github.com/allocsim/allocsim/policies"
)

func onOrOff(option string) policies.Knob {
	return policies.Knob{Option: option, Values: []string{"false", "true"}}
}

// adapt offers only the settings that the framework has. The general definition suits any release of JAX.
func adapt(d *policies.Definition, target policies.Target) {
	switch {
	case target.Framework == "tensorflow":
		// TensorFlow has no variable for its limit.
		d.Tuning, d.Paste, d.FractionVariable = []policies.Knob{onOrOff(optPreallocate), onOrOff(optCollect)}, pasteForTensorFlow, ""
	case target.Framework == "jax" && target.Release != "" && !target.Before(0, 11):
		// An older JAX aborts on the flag for partitioning, so the release must be known.
		d.Tuning, d.Paste = []policies.Knob{onOrOff(optPreallocate), onOrOff(optPartitioning)}, pasteForPartitioningJAX
	}
}

func pasteForTensorFlow(options policies.Spec) string {
	if options.Bool(optPreallocate) {
		return "TF_FORCE_GPU_ALLOW_GROWTH=false"
	}
	return fmt.Sprintf("TF_FORCE_GPU_ALLOW_GROWTH=true TF_ENABLE_GPU_GARBAGE_COLLECTION=%t", options.Bool(optCollect))
}

func pasteForJAX(options policies.Spec) string {
	return "XLA_PYTHON_CLIENT_PREALLOCATE=" + options.Text(optPreallocate)
}

func pasteForPartitioningJAX(options policies.Spec) string {
	line := pasteForJAX(options)
	if options.Bool(optPreallocate) && !options.Bool(optPartitioning) {
		line += ` XLA_FLAGS="$XLA_FLAGS --xla_gpu_enable_allocator_spatial_partitioning=false"`
	}
	return line
}
