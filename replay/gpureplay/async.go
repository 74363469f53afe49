package gpureplay

import (
	"errors"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/gpu"
	"github.com/allocsim/allocsim/policies"
)

// Async replays through cudaMallocAsync, in place of a policy of ours. Only [Run]
// can replay it, so it is not among the registered policies.
var Async = policies.Spec{Definition: &policies.Definition{
	Name:    "async",
	Summary: "NVIDIA's cudaMallocAsync pool; only with --gpu",
	New: func(policies.Env) (policies.Policy, error) {
		return nil, errors.New("NVIDIA's own pool has no model: add --gpu 0")
	},
	CrossStream: true,
	OwnLimit:    true,
	Unchecked:   true,
}}

// asyncOn returns Async for one GPU.
func asyncOn(g *gpu.GPU, watch *stopwatch) policies.Spec {
	definition := *Async.Definition
	definition.New = func(env policies.Env) (policies.Policy, error) {
		pool, err := g.NewPool(env.Limit)
		return &asyncPolicy{Pool: pool, watch: watch, wait: env.Wait}, err
	}
	return policies.Spec{Definition: &definition}
}

// asyncPolicy stops the watch, since all its work is the driver's.
type asyncPolicy struct {
	*gpu.Pool
	watch     *stopwatch
	wait      func() bool
	handedOut int64
}

func (p *asyncPolicy) Alloc(request policies.Request) (policies.Block, error) {
	defer p.watch.set(p.watch.set(false))
	addr, err := p.Pool.Alloc(request.Size, request.Stream)
	if errors.Is(err, device.ErrOutOfMemory) && p.wait() {
		addr, err = p.Pool.Alloc(request.Size, request.Stream)
	}
	if err != nil {
		return policies.Block{}, err
	}
	p.handedOut += request.Size
	return policies.Block{Addr: addr, Size: request.Size}, nil
}

func (p *asyncPolicy) Free(block policies.Block) error {
	defer p.watch.set(p.watch.set(false))
	p.handedOut -= block.Size
	return p.Pool.Free(block.Addr)
}

func (p *asyncPolicy) ReleaseCache() error {
	defer p.watch.set(p.watch.set(false))
	return p.Trim()
}

// Segments has the right sizes but no addresses, which the driver does not tell.
func (p *asyncPolicy) Segments() []policies.Segment {
	return []policies.Segment{{
		Extent: policies.Extent{Size: p.Reserved()},
		Holes:  []policies.Extent{{Size: p.Reserved() - p.handedOut}},
	}}
}
