package remedy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/internal/gpus"
	"github.com/allocsim/allocsim/internal/shell"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// lineOf returns the line that gives the real allocator the settings of a replay.
func lineOf(s replay.Settings) string {
	if s.Policy.Paste == nil {
		return "--policy " + s.Policy.String()
	}
	line := s.Policy.Paste(s.Policy)
	if hasLimitToPaste(s) && s.Limit <= s.DeviceMemory {
		line += " " + s.Policy.FractionVariable + "=" + fraction(s)
	}
	return line
}

func hasLimitToPaste(s replay.Settings) bool { return s.Policy.FractionVariable != "" && s.Limit > 0 }

// fraction returns the shortest share of the device from which the allocator derives the limit.
func fraction(s replay.Settings) string {
	const mostDigits = 7
	exact := float64(s.Limit) / float64(s.DeviceMemory)
	for digits := 1; digits < mostDigits && s.Policy.Limit != nil; digits++ {
		if short := math.Floor(exact*math.Pow10(digits)) / math.Pow10(digits); short > 0 && s.Policy.Limit(short, s.DeviceMemory) >= s.Limit {
			return strconv.FormatFloat(short, 'f', -1, 64)
		}
	}
	return strconv.FormatFloat(math.Ceil(exact*math.Pow10(mostDigits))/math.Pow10(mostDigits), 'f', -1, 64)
}

// needsOf returns a sentence for each thing that the line needs in order to work as it did in the replay.
func needsOf(s replay.Settings) []string {
	needs := []string{}
	for _, option := range s.Policy.Changed() {
		for _, knob := range s.Policy.Tuning {
			if knob.Option == option.Name && knob.Needs != "" {
				needs = append(needs, fmt.Sprintf("%s needs %s.", knob.Option, knob.Needs))
			}
		}
	}
	if hasLimitToPaste(s) && s.DeviceMemory == 0 {
		needs = append(needs, fmt.Sprintf("%s needs setting too, to the share of the GPU that %s is; with --device-memory the line has it.",
			s.Policy.FractionVariable, units.Bytes(s.Limit)))
	}
	return needs
}

// OfferedFor returns the policy that the input's program could run under in place of its own allocator, if there is one.
func OfferedFor(in *replay.Input) (policies.Spec, bool) {
	if !canRun(in) {
		return policies.Spec{}, false
	}
	return Offered()
}

// Offered returns the policy that is suggested for 'allocsim run', if the build has one.
func Offered() (policies.Spec, bool) {
	for _, definition := range policies.All() {
		if definition.Offered {
			return policies.Spec{Definition: definition}, true
		}
	}
	return policies.Spec{}, false
}

// WholeRunLine returns the command that records all of a PyTorch program whose recording ends at a failure, or "".
func WholeRunLine(in *replay.Input) string { return emulationLine(in) }

func emulationLine(in *replay.Input, flags ...string) string {
	if !canRun(in) {
		return ""
	}
	meta := &in.Trace.Meta
	command := meta.Command
	if len(command) == 0 {
		command = []string{"python", "your_script.py"}
	}
	return shell.Line(slices.Concat([]string{"allocsim", "capture", "--emulate", emulatedAs(meta.GPU(in.Track.Device))}, flags, []string{"-o", "emulated.arrow", "--"}, command)...)
}

// emulatedAs names a recorded GPU for --emulate. One that is not in the table becomes the one that is closest in memory.
func emulatedAs(recorded trace.GPU) string {
	if gpu, err := gpus.Find(recorded.Name); err == nil {
		return gpu.Name
	}
	if recorded.TotalBytes == 0 {
		return "h100"
	}
	distance := func(gpu gpus.GPU) int64 {
		return max(gpu.TotalBytes-recorded.TotalBytes, recorded.TotalBytes-gpu.TotalBytes)
	}
	return slices.MinFunc(gpus.All, func(a, b gpus.GPU) int { return cmp.Compare(distance(a), distance(b)) }).Name
}

func canRun(in *replay.Input) bool {
	return in.Target.Framework == "pytorch" && !in.Target.Windows && in.Track.Level == trace.PoolLevel
}

// nativePolicy models PyTorch's own allocator.
const nativePolicy = "caching"

// needsRun reports whether only 'allocsim run' can give the input's program a policy. No environment variable then reaches its options.
func needsRun(in *replay.Input, policy policies.Spec) bool {
	return canRun(in) && policy.Name != nativePolicy
}

// RanUnderRun reports whether a trace was recorded with one of our policies in place of PyTorch's allocator.
func RanUnderRun(in *replay.Input) bool {
	own, known := in.RecordedPolicy()
	return known && needsRun(in, own)
}

// AgainstFragmentation returns the line that a release of PyTorch has against fragmentation, or "" if it has none.
func AgainstFragmentation(target policies.Target) string {
	spec, err := policies.Parse(nativePolicy)
	if err != nil {
		return ""
	}
	target.Framework = "pytorch"
	spec = spec.For(target)
	if spec, err = spec.With(spec.AgainstFragmentation); err != nil || len(spec.Changed()) == 0 {
		return ""
	}
	return spec.Paste(spec)
}

// runLine returns the command that runs the input's program with a policy as its allocator. It has the
// limit of the replay, which shapes the policy's figures, unless that is the one that the program sets itself.
func runLine(in *replay.Input, options replay.Options, s replay.Settings) string {
	words, command := []string{"allocsim", "run", "--policy", s.Policy.String()}, in.Trace.Meta.Command
	if options.Limit > 0 || options.MemoryFraction > 0 {
		words = append(words, "--limit", units.Exact(s.Limit))
	}
	switch {
	case in.Trace.Meta.Rank != nil: // the trace has one rank's command, and not its launcher's
		command = []string{"torchrun", "--nproc-per-node", "gpu", "your_script.py"}
	case len(command) == 0:
		command = []string{"python", "your_script.py"}
	}
	return shell.Line(slices.Concat(words, []string{"--"}, command)...)
}
