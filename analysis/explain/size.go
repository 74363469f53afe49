package explain

import (
	"github.com/allocsim/allocsim/analysis/internal/blocksize"
	"github.com/allocsim/allocsim/policies"
)

// SizeRange is the blocks that a policy can give a request of one size.
type SizeRange struct {
	Policy    string `json:"policy"`
	Requested int64  `json:"requested_bytes"`
	// Rounded is also the smallest block.
	Rounded int64  `json:"rounded_bytes"`
	Largest int64  `json:"largest_block_bytes"`
	Rule    string `json:"rule"`
}

// Size asks a policy for its rule.
func Size(policy policies.Spec, size int64) (SizeRange, error) {
	blocks, err := blocksize.RangeOf(policy, size)
	return SizeRange(blocks), err
}
