package usage

import (
	"slices"
	"strings"

	"github.com/allocsim/allocsim/trace"
)

// recomputation is the scopes of one layer that checkpointing runs again, as release 0.1.0 recorded them. They lie inside the backward
// pass of whichever of its parts first needed a saved tensor, and name the layer by its class.
type recomputation struct {
	trigger []string
	// calls has the names from the recomputed layer inward, for each scope.
	calls map[trace.ScopeID][]string
}

// recomputedScopes gives each scope of a recomputation the path that its layer has in the forward pass.
func recomputedScopes(symbols *trace.Symbols) map[trace.ScopeID][]trace.Scope {
	forward, all := map[string]bool{}, map[string]*recomputation{}
	for id := trace.ScopeID(1); len(symbols.Scope(id)) > 0; id++ {
		backward, modules := splitLayers(symbols.Scope(id))
		for end := range modules {
			if len(backward) == 0 {
				forward[joinNames(modules[:end+1])] = true
			}
		}
		if len(backward) > 0 && len(modules) > 0 {
			key := joinNames(backward) + "\n\n" + modules[0]
			if all[key] == nil {
				all[key] = &recomputation{backward, map[trace.ScopeID][]string{}}
			}
			all[key].calls[id] = modules
		}
	}
	scopes := map[trace.ScopeID][]trace.Scope{}
	for _, r := range all {
		layer := r.layer(forward)
		for id, modules := range r.calls {
			if !forward[joinNames(modules)] && layer != nil {
				modules = slices.Concat(layer, modules[1:])
			}
			for _, name := range modules {
				scopes[id] = append(scopes[id], trace.Scope{Kind: trace.BackwardScope, Name: name})
			}
		}
	}
	return scopes
}

// layer finds the innermost layer around the trigger that has all the parts that were called, or nil.
func (r *recomputation) layer(forward map[string]bool) []string {
	for end := len(r.trigger); end > 0; end-- {
		hasAll := true
		for _, modules := range r.calls {
			hasAll = hasAll && forward[joinNames(slices.Concat(r.trigger[:end], modules[1:]))]
		}
		if hasAll {
			return r.trigger[:end]
		}
	}
	return nil
}

func splitLayers(scopes []trace.Scope) (backward, modules []string) {
	for _, scope := range scopes {
		switch scope.Kind {
		case trace.BackwardScope:
			if len(modules) == 0 {
				backward = append(backward, scope.Name)
			}
		case trace.ModuleScope:
			modules = append(modules, scope.Name)
		}
	}
	return backward, modules
}

func joinNames(names []string) string { return strings.Join(names, "\n") }
