// Package tensorrt ranks the layers of an engine by the memory that its build log gives them.
package tensorrt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace/formats/reports"
)

// Ranking covers all builds of a log. A byte count that the log lacks is nil.
type Ranking struct {
	// Activation is that of the last build.
	Activation *int64  `json:"activation_bytes"`
	Version    string  `json:"tensorrt_version,omitempty"`
	Builds     []Build `json:"builds"`
}

// Build is one engine.
type Build struct {
	Line             int    `json:"line"`
	Complete         bool   `json:"complete"`
	Activation       *int64 `json:"activation_bytes"`
	Weights          *int64 `json:"weights_bytes"`
	DevicePersistent *int64 `json:"device_persistent_bytes"`
	HostPersistent   *int64 `json:"host_persistent_bytes"`
	Scratch          *int64 `json:"scratch_bytes"`
	// Device adds up the engine's activations, weights and persistent memory. Of that, the
	// layers account for Ranked: what they keep, and the largest scratch, which they share.
	Device int64 `json:"device_bytes"`
	Ranked int64 `json:"ranked_bytes"`
	// Layers come by falling device memory.
	Layers        []Layer `json:"layers"`
	SkippedLayers int64   `json:"layers_without_memory"`
}

// Layer is one row of the ranking.
type Layer struct {
	Name             string `json:"name"`
	DevicePersistent int64  `json:"device_persistent_bytes"`
	HostPersistent   int64  `json:"host_persistent_bytes"`
	Scratch          int64  `json:"scratch_bytes"`
	Weights          int64  `json:"weights_bytes,omitempty"`
}

func (l Layer) device() int64 { return l.DevicePersistent + l.Scratch + l.Weights }

// Rank orders the layers of each build.
func Rank(log *reports.TensorRT) *Ranking {
	r := &Ranking{Version: log.Version, Builds: []Build{}}
	for _, logged := range log.Builds {
		b := rankBuild(logged)
		r.Builds, r.Activation = append(r.Builds, b), b.Activation
	}
	return r
}

func rankBuild(logged reports.Build) Build {
	b := Build{
		Line: logged.Line, Complete: logged.Complete, Activation: logged.Activation.OrNil(), Weights: logged.Weights.OrNil(),
		DevicePersistent: logged.DevicePersistent.OrNil(), HostPersistent: logged.HostPersistent.OrNil(), Scratch: logged.Scratch.OrNil(),
		Layers: []Layer{}, SkippedLayers: logged.SkippedLayers,
	}
	var persistent, weights, scratch int64
	for _, layer := range logged.Layers {
		b.Layers = append(b.Layers, Layer(layer))
		persistent, weights, scratch = persistent+layer.DevicePersistent, weights+layer.Weights, max(scratch, layer.Scratch)
	}
	slices.SortStableFunc(b.Layers, func(x, y Layer) int {
		return cmp.Or(cmp.Compare(y.device(), x.device()), cmp.Compare(y.HostPersistent, x.HostPersistent))
	})
	b.Ranked = persistent + weights + scratch
	b.Device = max(logged.Activation.Bytes, scratch) + max(logged.Weights.Bytes, weights) + max(logged.DevicePersistent.Bytes, persistent)
	return b
}

const howToPrint = "TensorRT prints a line for each layer from version 7 on, and its scratch memory from 8.2, but only in a verbose build: " +
	"pass --verbose to trtexec, or give the builder a logger of severity VERBOSE. Loading an engine prints none."

// Sections list the builds, if there are several, and rank up to top layers of the last.
func (r *Ranking) Sections(top int) []section.Section {
	if len(r.Builds) == 0 {
		s := section.Section{Title: "TensorRT"}
		s.Say("This TensorRT log has no lines on the memory of layers or activations. %s", howToPrint)
		return []section.Section{s}
	}
	last := r.Builds[len(r.Builds)-1].section(top)
	if len(r.Builds) == 1 {
		return []section.Section{last}
	}
	s := section.Section{Title: "TensorRT builds", Columns: []string{">Build", ">Line", ">Activations", ">Weights", ">Persistent", ">Scratch", ">Layers listed"}}
	s.Say("The log has %d builds. The last is ranked below; --json has the layers of all.", len(r.Builds))
	for i, b := range r.Builds {
		s.Row(fmt.Sprint(i+1), fmt.Sprint(b.Line), section.Size(b.Activation), section.Size(b.Weights), section.Size(b.DevicePersistent), section.Size(b.Scratch), units.Count(len(b.Layers)))
	}
	return []section.Section{s, last}
}

func (b *Build) section(top int) section.Section {
	s := section.Section{Title: "TensorRT engine"}
	if b.Activation != nil {
		s.Say("Activations take %s (%s bytes). Layers share that memory, so the log gives no layer a part of it.", units.Bytes(*b.Activation), units.Count(*b.Activation))
	} else {
		s.Say("The log gives no total for activations, which layers share.")
	}
	if !b.Complete {
		s.Say("This build's lines stop short, and some versions print a far larger total before the final one.")
	}
	if b.Weights != nil {
		s.Say("Weights take %s.", units.Bytes(*b.Weights))
	}
	if len(b.Layers) == 0 && b.SkippedLayers == 0 {
		s.Say("The log has no lines for layers. %s", howToPrint)
		return s
	}
	if b.Ranked == 0 {
		s.Say("No layer has persistent or scratch memory on the device, so the ranking covers 0%% of the engine's %s there, and goes by host memory.", units.Bytes(b.Device))
	} else {
		s.Say("The layer with the most device memory of its own is %q, with %s.", b.Layers[0].Name, units.Bytes(b.Layers[0].device()))
		s.Say("The ranking covers %s of the %s of device memory that the log accounts for (%s), counting only the largest scratch, since layers share that too.",
			units.Bytes(b.Ranked), units.Bytes(b.Device), units.Percent(b.Ranked, b.Device))
	}
	if b.SkippedLayers > 0 {
		s.Say("The log leaves out %s with no such memory.", units.Plural(b.SkippedLayers, "layer"))
	}
	b.addLayers(&s, top)
	return s
}

func (b *Build) addLayers(s *section.Section, top int) {
	s.Columns = []string{">Persistent", ">Scratch", ">On the host", "Layer"}
	row := func(l Layer) {
		s.Row(units.Bytes(l.DevicePersistent+l.Weights), units.Bytes(l.Scratch), units.Bytes(l.HostPersistent), l.Name)
	}
	rest := Layer{Name: units.Plural(len(b.Layers)-top, "other")}
	for i, layer := range b.Layers {
		if i < top {
			row(layer)
			continue
		}
		rest.DevicePersistent += layer.DevicePersistent + layer.Weights
		rest.HostPersistent += layer.HostPersistent
		rest.Scratch = max(rest.Scratch, layer.Scratch)
	}
	if top < len(b.Layers) {
		row(rest)
	}
}
