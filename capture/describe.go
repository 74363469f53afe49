//go:build linux && cgo

package capture

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/units"
)

var poolTitles = map[source]string{fromPyTorch: "PyTorch", fromCuPy: "CuPy", fromXLA: "XLA"}

// poolsUsed lists the pools that served requests.
func (s *survey) poolsUsed() []source {
	return slices.DeleteFunc([]source{fromPyTorch, fromCuPy, fromXLA}, func(pool source) bool { return s.activity(pool) == 0 })
}

// activity is the number of requests; those in PyTorch's own history count as one.
func (s *survey) activity(pool source) int {
	if pool == fromPyTorch {
		return s.requests[pool] + s.logged[pool]
	}
	return s.requests[pool]
}

// busiestPool picks one, because a replay has one pool to a device.
func (s *survey) busiestPool() (busiest source) {
	for _, pool := range s.poolsUsed() {
		if s.activity(pool) > s.activity(busiest) {
			busiest = pool
		}
	}
	return busiest
}

// describe fills in the metadata once the events are in.
func (c *converter) describe() {
	s, meta := c.survey, &c.b.Meta
	meta.Source, meta.CutShort, meta.GPUs = sourceName, s.cutShort(), nil
	switch c.poolSource {
	case fromPyTorch:
		meta.Framework, meta.Allocator, meta.FlushesRecorded = "pytorch", "caching", s.requests[fromPyTorch] > 0
	case fromCuPy:
		meta.Framework, meta.Allocator = "cupy", "cupy"
	case fromXLA:
		if meta.Framework = "jax"; s.facts["jax"] == "" && s.facts["tensorflow"] != "" {
			meta.Framework = "tensorflow"
		}
	default:
		if s.facts["pytorch"] != "" {
			meta.Framework = "pytorch"
		}
	}
	if policy := s.facts["policy"]; policy != "" {
		meta.Allocator, meta.Settings, _ = strings.Cut(c.paths.text(policy), ":")
	}
	meta.FrameworkVersion, meta.Rank = s.facts[meta.Framework], s.rank()
	for _, argument := range s.command {
		meta.Command = append(meta.Command, c.paths.text(argument))
	}
	for _, device := range slices.Sorted(maps.Keys(s.gpus)) {
		gpu := *s.gpus[device]
		if s.facts["roomy"] != "" {
			gpu.TotalBytes, gpu.ToldBytes = 0, gpu.TotalBytes
		}
		meta.GPUs = append(meta.GPUs, gpu)
	}
	meta.Emulated, meta.Estimated = s.facts["emulated"], s.estimated
	meta.Notes = slices.Concat(s.emulationNotes(), c.pytorchNotes(), meta.Notes, c.generalNotes())
}

func (c *converter) pytorchNotes() (notes []string) {
	facts := c.survey.facts
	failure := fmt.Sprintf("The PyTorch tracker could not be attached (%s)", c.paths.text(facts["shim_failure"]))
	switch {
	case c.survey.logged[fromPyTorch] > 0:
		notes = append(notes, failure+", so the pool's events come from PyTorch's own history. That lacks block sizes, "+
			"layers, empty_cache calls and the memory fraction, and may lack pool ids.")
	case facts["history"] != "":
		notes = append(notes, failure+", and the process ended before PyTorch's own history was saved: only the driver's calls are here.")
	case facts["untracked"] != "" && facts["shim_failure"] != "":
		notes = append(notes, failure+": only the driver's calls are here.")
	case facts["untracked"] != "":
		notes = append(notes, "PyTorch was loaded after CUDA had started, and its first requests or all of them are missing.")
	}
	switch backend := facts["backend"]; backend {
	case "", "native":
	case "pluggable":
		notes = append(notes, "PyTorch ran with a pluggable allocator, whose requests capture cannot see: only the driver's calls are here.")
	default:
		notes = append(notes, fmt.Sprintf("PyTorch ran with the %s backend, which has no pool of its own to record.", backend))
	}
	for _, known := range []struct{ fact, note string }{
		{"checkpoints", "CUDA graph trees restored a pool's checkpoint, which places blocks at addresses that no policy chose."},
		{"addresses", "The program asked for some blocks by their address, so no policy chose where those lie."},
		{"left_to_native", "Requests inside CUDA graph captures and MemPool blocks were served by PyTorch's own allocator, and show only in the driver's calls."},
		{"stopped", "The program was stopped, as asked, at the end of step " + facts["stopped"] + "."},
	} {
		if facts[known.fact] != "" {
			notes = append(notes, known.note)
		}
	}
	return notes
}

// whyUnhooked says why capture's start-up code did not run in a Python with the given sys.version.
func whyUnhooked(version string) string {
	var major, minor int
	switch _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); {
	case err == nil && major*100+minor < 310:
		return fmt.Sprintf("The program ran on Python %d.%d and capture's start-up code needs 3.10 or later", major, minor)
	case strings.Contains(version, "free-threading"):
		return "The program ran on a free-threaded Python and capture's start-up code needs the GIL"
	}
	return "Python ran without capture's start-up code (-I, -E, -S or its own PYTHONPATH)"
}

func (c *converter) generalNotes() (notes []string) {
	s := c.survey
	for _, pool := range s.poolsUsed() {
		if pool != c.poolSource {
			notes = append(notes, fmt.Sprintf("%s's pool was less busy than %s's, and shows only in the driver's calls.", poolTitles[pool], poolTitles[c.poolSource]))
		}
	}
	if c.strays > 0 {
		notes = append(notes, fmt.Sprintf("For %s only one of the request and the free was seen. A missed free is placed where its address was used again.",
			units.Plural(c.strays, "block")))
	}
	if s.facts["preload"] != "" {
		notes = append(notes, "The process ran with its own LD_PRELOAD, so the driver's calls are missing. "+
			"Set that variable outside capture, or add to it, as in LD_PRELOAD=your.so:$LD_PRELOAD.")
	}
	switch s.facts["python"] {
	case "unhooked":
		notes = append(notes, whyUnhooked(s.facts["python_version"])+", so stacks, layers, "+
			"collector runs and the pools of CuPy and XLA are missing.")
	case "unreadable":
		notes = append(notes, "This release of Python is newer than capture knows, so stacks and layers are missing.")
	}
	if s.samples == 0 {
		notes = append(notes, "There are no NVML samples: the run was too short, or NVML is not available.")
	} else if s.heldSamples == 0 {
		notes = append(notes, "NVML does not list this process, as in some containers, so samples hold only the device's free memory.")
	}
	return notes
}
