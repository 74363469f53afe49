// Package async registers the policy "async": NVIDIA's own pool, the one behind
// cudaMallocAsync. Its rules are not published, so it runs only on a real GPU.
package async

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/policies"
)

const description = "NVIDIA's own pool"

func init() {
	policies.Register(policies.Definition{
		Name:        "async",
		Summary:     "NVIDIA's cudaMallocAsync pool, which has no model and runs only on a real GPU",
		New:         newPolicy,
		CrossStream: true,
		OwnLimit:    true,
		Unchecked:   true,
		Unmodelled:  description,
		Color:       0x56b4e9,
	})
}

func newPolicy(env policies.Env) (policies.Policy, error) {
	var pool device.Pool
	err := errors.ErrUnsupported
	if pooler, ok := env.Device.(device.Pooler); ok {
		pool, err = pooler.NewPool(env.Limit)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("%s has no model: add %s 0", description, env.Controls.GPU)
	}
	return &policy{pool: pool, wait: env.Wait}, err
}

type policy struct {
	pool      device.Pool
	wait      func() bool
	handedOut int64
}

func (p *policy) Alloc(request policies.Request) (policies.Block, error) {
	addr, err := p.pool.Alloc(request.Size, request.Stream)
	if errors.Is(err, device.ErrOutOfMemory) && p.wait() {
		addr, err = p.pool.Alloc(request.Size, request.Stream)
	}
	if err != nil {
		return policies.Block{}, err
	}
	p.handedOut += request.Size
	return policies.Block{Addr: addr, Size: request.Size}, nil
}

func (p *policy) Free(block policies.Block) error {
	p.handedOut -= block.Size
	return p.pool.Free(block.Addr)
}

func (p *policy) ReleaseCache() error { return p.pool.Trim() }

func (p *policy) Reserved() int64 { return p.pool.Reserved() }

// Segments has the right sizes but no addresses, which the driver does not tell.
func (p *policy) Segments() []policies.Segment {
	return []policies.Segment{{
		Extent: policies.Extent{Size: p.Reserved()},
		Holes:  []policies.Extent{{Size: p.Reserved() - p.handedOut}},
	}}
}
