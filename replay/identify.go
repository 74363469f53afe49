package replay

import (
	"context"

	"github.com/allocsim/allocsim/policies"
)

// Identify looks for a policy under which the trace verifies, after a verdict that
// it does not. It tries the options that a recording may leave unsaid, on the
// policy of that verdict and on the recorded one, or on all if that is unknown.
func (in *Input) Identify(ctx context.Context, options Options, failed *Verdict) (policies.Spec, bool) {
	bases := []policies.Spec{failed.Settings.Policy}
	if own, known := in.RecordedPolicy(); known {
		bases = append(bases, own)
	} else {
		for _, definition := range policies.All() {
			if spec, err := definition.Parse(""); err == nil && definition.Unchecked {
				bases = append(bases, spec)
			}
		}
	}
	tried := map[string]bool{failed.Settings.Policy.String(): true}
	for _, base := range bases {
		for _, variant := range append([]string{""}, base.Variants...) {
			spec, err := base.With(variant)
			if err != nil || tried[spec.String()] {
				continue
			}
			tried[spec.String()], options.Policy = true, spec
			if verdict, err := in.verify(ctx, options, true); err == nil && verdict.Holds() && !verdict.trivial {
				return spec, true
			}
		}
	}
	return policies.Spec{}, false
}
