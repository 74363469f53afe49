// Package paged registers the policy "paged", which moves idle pages to where a
// request needs them, so that holes cost addresses and not memory.
// docs/policies.md has its rules and the reasons for them.
package paged

import (
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

const (
	optSlack     = "slack"
	defaultSlack = "0.009"
)

func init() {
	policies.Register(policies.Definition{
		Name:    "paged",
		Summary: "best fit in virtual memory, moving idle pages to where a request needs them",
		Options: []policies.Option{
			{
				Name: optSlack, Type: policies.Float, Default: defaultSlack, Max: 100,
				Usage: "share of the highest demand to hold beyond it, to move fewer pages; a limit overrides the default",
			},
			policies.Alignment(512),
		},
		New:         newAllocator,
		CrossStream: true,
		Offered:     true,
		Faster:      []string{"slack=0.02", "slack=0.04", "slack=0.09"},
		Color:       0x332288,
		Unchecked:   true,
		Caveats:     caveats,
		Rule:        blocks.CutToSize,
	})
}

// fillsLimit reports whether the limit takes the place of the slack. Someone who
// names a limit has that memory to spend, and moving pages below it only costs time.
func fillsLimit(options policies.Spec, limit int64) bool {
	return limit > 0 && options.Text(optSlack) == defaultSlack
}

func caveats(env policies.Env) []string {
	if !fillsLimit(env.Options, env.Limit) {
		return nil
	}
	return []string{"Under a limit, paged saves time by moving no page before it reaches the limit. To keep it near the bytes in use all the same, use paged:slack=0.01."}
}
