package accounttext

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/excess"
	"github.com/allocsim/allocsim/analysis/internal/kinds"
	"github.com/allocsim/allocsim/analysis/internal/setting"
	"github.com/allocsim/allocsim/analysis/words/internal/oomtext"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace"
)

var reasons = map[excess.Reason]string{
	excess.Inherited:    "it had grown that far before the recording began",
	excess.Preallocated: "it takes its whole limit at the start",
	excess.Rounding:     "it hands out blocks larger than their requests",
	excess.PrivatePools: "private pools, such as those of CUDA graphs, keep their memory to themselves",
	excess.Streams:      "each stream keeps a cache of its own",
	excess.LargeSteps:   "it grows in large steps",
	excess.Outgrown:     "requests grew, and each larger one needed a new segment",
	excess.Holes:        "freed blocks left holes that later requests did not fit",
}

var frameworkNames = map[string]string{"pytorch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow", "cupy": "CuPy"}

// holder names who reserves the memory, at the start of a sentence.
func (t text) holder() string {
	own, known := t.Input.RecordedPolicy()
	policy := t.Result.Settings.Policy
	if name := frameworkNames[t.target().Framework]; name != "" && known && own.String() == policy.String() {
		return name + " held"
	}
	return fmt.Sprintf("Under %s, the pool holds", policy)
}

// pool says why the pool is larger than the peak, and what to set. If nothing is worth setting, it may say how else to use less.
func (t text) pool(mayAdvise bool) (paragraph, command string) {
	var s section.Section
	switch {
	case t.PeakRequested == 0:
		return "", ""
	case t.Input.Track.Count(trace.Alloc) == 0:
		return t.withoutHistory(), oomtext.CaptureLine
	case t.Input.Trace.Meta.Source == "minimalloc-csv" && t.Unchanged:
		return "This file is a placement problem, and that peak is its lower bound. To place its buffers:", setting.ShellLine("allocsim", "plan", t.Input.Trace.Name)
	case t.unmodelled():
		s.Say("The run used NVIDIA's own pool (cudaMallocAsync), which has no model here, so how much that pool held is not replayed.")
		return join(s.Paragraph(), t.ifMemoryIsShort()), ""
	case t.hasNoPool():
		s.Say("These are requests to the driver, so there is no pool to tune.")
	case t.Slow():
		s.Say("%s %s for that, and loses an estimated %.0f%% in time by giving memory back and taking it again.", t.holder(), units.Bytes(t.PeakReserved), 100*t.Slowdown)
		if t.Savings == (setting.Savings{}) {
			s.Say("No single setting avoids that; 'allocsim compare' shows the limit that each policy needs for full speed.")
		}
	case t.Fit != nil && t.Fit.Spare < 0:
		if t.Savings == (setting.Savings{}) {
			s.Say("No single setting makes it fit.")
		} else {
			s.Say("The allocator can make room.")
		}
	case t.Excess == "" || t.Savings == setting.Savings{} && !t.matters(t.PeakReserved-t.PeakRequested):
		s.Say("%s %s for that, so nothing needs changing in the allocator.", t.holder(), units.Bytes(t.PeakReserved))
	default:
		s.Say("%s %s for that, because %s.", t.holder(), units.Bytes(t.PeakReserved), reasons[t.Excess])
		if t.Savings.Setting == nil && t.Savings.Offered == nil {
			s.Say("No single setting would save much, so leave the allocator as it is.")
		}
	}
	if best := t.Savings.Setting; best != nil {
		s.Say("Set %s and it holds %s%s.", setting.Line(best.Settings), units.Bytes(best.PeakReserved), oomtext.Price(best.Slowdown))
		s.Sentences = append(s.Sentences, setting.Needs(best.Settings)...)
	}
	if offered := t.Savings.Offered; offered != nil {
		s.Say("With allocsim's %s allocator it holds %s%s:", offered.Settings.Policy.Name, units.Bytes(offered.PeakReserved), oomtext.Price(offered.Slowdown))
		command = setting.RunLine(t.Input, offered.Settings.Policy)
	} else if t.Savings.Setting == nil && mayAdvise {
		return join(s.Paragraph(), t.ifMemoryIsShort()), ""
	}
	return s.Paragraph(), command
}

func (t text) withoutHistory() string {
	var s section.Section
	s.Say("%s %s.", t.holder(), units.Bytes(t.PeakReserved))
	if idle := t.Ledger.FreeSegments; 10*idle >= t.PeakReserved {
		s.Say("Of that, %s is in wholly free segments, which emptying the cache would give back.", units.Bytes(idle))
	}
	s.Say("The trace is one moment of the heap with no history, so no setting can be tried on it. To record one:")
	return s.Paragraph()
}

// hasNoPool holds if the requests are the driver's own, and are replayed as they were.
func (t text) hasNoPool() bool {
	own, _ := t.Input.RecordedPolicy()
	return t.Input.Track.Level == trace.DriverLevel && own.Definition != nil && own.Name == t.Result.Settings.Policy.Name
}

var remediesByKind = map[kinds.Kind]string{
	kinds.Parameters:  "Store the parameters in a smaller type, or shard them.",
	kinds.Gradients:   "Shard the gradients, or train fewer parameters.",
	kinds.Optimizer:   "Shard the optimizer's state, or choose an optimizer with less of it.",
	kinds.Activations: "Lower the batch size.",
	kinds.Temporaries: "Lower the batch size, or compute the largest operation in pieces.",
	kinds.Workspaces:  "Cap cuDNN's workspaces with CUDNN_CONV_WSCAP_DBG, in MiB.",
}

func (t text) ifMemoryIsShort() string {
	if how := t.howToUseLess(); how != "" {
		return "To use less, " + strings.ToLower(how[:1]) + how[1:]
	}
	return ""
}

// howToUseLess goes by the largest kind.
func (t text) howToUseLess() string {
	if t.Unbounded != nil {
		t = text{t.Unbounded}
	}
	large := t.kindsBySize()
	switch {
	case len(large) == 0 || t.Kinds[large[0]] < t.Kinds[kinds.Other]/2:
		return ""
	case large[0] == kinds.Activations && t.Classes.Trains:
		return "Lower the batch size or checkpoint activations."
	}
	return remediesByKind[large[0]]
}
