// Package bfc registers the policy "bfc": best fit with coalescing, as in
// TensorFlow and XLA. docs/policies.md has its rules.
package bfc

import (
	"fmt"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
)

const (
	optPreallocate   = "preallocate"
	optPartitioning  = "spatial_partitioning"
	optCollect       = "garbage_collection"
	optFragmentation = "fragmentation_fraction"
	optFirstRegion   = "first_region"
	optGranularity   = "region_granularity"
	optGrowth        = "growth"

	growLikeXLA     = "xla"
	growLikeONNX    = "onnx_power_of_two"
	growAsRequested = "onnx_as_requested"

	// maxONNXStep is ONNX Runtime's default for max_power_of_two_extend_bytes.
	maxONNXStep = units.GiB
	// jaxFraction is the share of the device that JAX takes unless told otherwise.
	jaxFraction = 0.75
	// defaultMaxTail is the remainder from which a chunk is always split.
	defaultMaxTail = 128 * units.MiB
)

func init() {
	policies.Register(policies.Definition{
		Name:    "bfc",
		Summary: "TensorFlow's and XLA's best fit with coalescing, in regions that double or in one",
		Options: []policies.Option{
			{Name: optPreallocate, Type: policies.Bool, Default: "false", Usage: "take the whole limit at the first request"},
			{Name: optPartitioning, Type: policies.Bool, Default: "false", Usage: "with preallocate, use the untouched gap only if no hole fits (JAX from 0.11)"},
			{Name: optCollect, Type: policies.Bool, Default: "false", Usage: "release wholly free regions to make room (on in TensorFlow)"},
			{Name: optFragmentation, Type: policies.Float, Default: "0", Max: 1, Usage: "split a chunk if this share of the limit would remain; 0 is 128 MiB"},
			{Name: optFirstRegion, Type: policies.Size, Default: "2MiB", Usage: "size of the first region (1MiB in TensorFlow of 2020)"},
			{Name: optGranularity, Type: policies.Size, Default: "0", Max: units.GiB, Usage: "pad regions to a multiple of this (2MiB in JAX from 0.11)"},
			{
				Name: optGrowth, Type: policies.Text, Default: growLikeXLA, Choices: []string{growLikeXLA, growLikeONNX, growAsRequested},
				Usage: "regions double (xla), double up to 1 GiB (onnx_power_of_two), or are as large as the request (onnx_as_requested)",
			},
			policies.Alignment(256),
		},
		New:              newAllocator,
		Color:            0xd55e00,
		CrossStream:      true,
		OwnLimit:         true,
		Unchecked:        true,
		Check:            check,
		Limit:            limitOf,
		Rule:             sizeRule,
		Caveats:          caveats,
		Tuning:           []policies.Knob{onOrOff(optPreallocate)},
		Paste:            pasteForJAX,
		Adapt:            adapt,
		FractionVariable: "XLA_PYTHON_CLIENT_MEM_FRACTION",
		Variants:         []string{"preallocate=true", "preallocate=true,spatial_partitioning=true", "first_region=1MiB", "garbage_collection=true"},
	})
}

func check(options policies.Spec) error {
	if options.Int(optFirstRegion) == 0 || options.Int(optGranularity)%options.Alignment() != 0 {
		return fmt.Errorf("%s must not be 0, and %s must be a multiple of the alignment", optFirstRegion, optGranularity)
	}
	return nil
}

// limitOf is JAX's: the fraction passes through a float32, and the limit is rounded up to a page.
func limitOf(fraction float64, deviceMemory int64) int64 {
	return units.RoundUp(max(1, int64(float64(float32(fraction))*float64(deviceMemory))), device.PageSize)
}

// needsLimit reports whether some option is measured against the limit.
func needsLimit(options policies.Spec) bool {
	return options.Bool(optPreallocate) || options.Float(optFragmentation) > 0
}

func caveats(env policies.Env) (sentences []string) {
	if env.Limit == 0 && needsLimit(env.Options) {
		sentences = append(sentences, fmt.Sprintf("With no limit given, bfc takes JAX's: 75%% of the device, which is %s.", units.Bytes(limitOf(jaxFraction, env.DeviceMemory))))
	}
	if env.Options.Bool(optPartitioning) && !env.Options.Bool(optPreallocate) {
		sentences = append(sentences, "As in JAX, "+optPartitioning+" does nothing without "+optPreallocate+"=true.")
	}
	return sentences
}

func sizeRule(options policies.Spec, size int64) policies.SizeRule {
	alignment := options.Alignment()
	rounded := units.RoundUp(size, alignment)
	tail, threshold := min(rounded, defaultMaxTail), "128 MiB"
	if options.Float(optFragmentation) > 0 {
		tail, threshold = rounded, options.Text(optFragmentation)+" of the limit"
	}
	return policies.SizeRule{Rounded: rounded, Largest: rounded + tail - alignment, Text: fmt.Sprintf(
		"Requests are rounded up to a multiple of %d bytes and take the smallest free chunk that fits. That chunk is split only if it is "+
			"at least twice the rounded size (%s bytes) or %s would remain; otherwise the request keeps all of it.",
		alignment, units.Count(2*rounded), threshold)}
}
