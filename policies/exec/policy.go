// Package exec registers the policy "exec:PROGRAM", which leaves its decisions to
// another program. docs/extending.md has the protocol, a line for each message.
//
// The program's name is the policy's argument. A recording can only set options,
// so opening a trace never starts a program.
package exec

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/policies"
)

const protocolVersion = 1

func init() {
	policies.Register(policies.Definition{
		Name:     "exec",
		Summary:  "A program of your own, in any language, that answers each request with a line of text",
		Argument: "PROGRAM",
		New:      start,
		Files:    func(options policies.Spec) []string { return splitCommand(options.ArgumentText()) },
		// The program sees each request's stream, but nothing holds it to that.
		CrossStream: true,
	})
}

// policy keeps the books, so that the program need not describe its heap.
type policy struct {
	*child
	env policies.Env
	// segments and blocks hold sizes by address.
	segments, blocks map[uint64]int64
	waiting          bool
}

func start(env policies.Env) (policies.Policy, error) {
	c, err := startChild(env.Options.ArgumentText())
	if err != nil {
		return nil, err
	}
	p := &policy{child: c, env: env, segments: map[uint64]int64{}, blocks: map[uint64]int64{}}
	if err := p.order(fmt.Sprintf("start %d %d %d", protocolVersion, env.Limit, env.DeviceMemory), false); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *policy) Alloc(r policies.Request) (policies.Block, error) {
	request := fmt.Sprintf("alloc %d %d %d", r.Size, r.Stream, r.Pool)
	answer, err := p.ask(request, true)
	switch {
	case err != nil:
		return policies.Block{}, err
	case answer.is("oom", 0):
		return policies.Block{}, device.ErrOutOfMemory
	case !answer.is("block", 2) && !answer.is("block", 3):
		return policies.Block{}, p.refuse(request, answer, `"block ADDRESS SIZE [ROUNDED]" or "oom"`)
	}
	block := policies.Block{Addr: answer.numbers[0], Size: answer.size(1)}
	if len(answer.numbers) == 3 {
		block.Rounded = answer.size(2)
	}
	p.blocks[block.Addr] = block.Size
	return block, nil
}

func (p *policy) Free(block policies.Block) error {
	delete(p.blocks, block.Addr)
	return p.order(fmt.Sprintf("free %d %d", block.Addr, block.Size), false)
}

func (p *policy) ReleaseCache() error { return p.order("release", true) }

func (p *policy) order(request string, mayWait bool) error {
	answer, err := p.ask(request, mayWait)
	if err == nil && !answer.is("ok", 0) {
		return p.refuse(request, answer, `"ok"`)
	}
	return err
}

// ask sends a request, and serves the program's own calls until it answers.
func (p *policy) ask(request string, mayWait bool) (message, error) {
	if !p.waiting {
		defer p.watch()()
	}
	for line := request; ; {
		call, err := p.exchange(line, request)
		switch {
		case err != nil:
			return call, err
		case call.is("device_alloc", 1) && call.numbers[0] > 0:
			line, err = p.deviceAlloc(call.size(0))
		case call.is("device_free", 2):
			delete(p.segments, call.numbers[0])
			line, err = "ok", p.env.Device.Free(call.numbers[0], call.size(1))
		case call.is("wait", 0) && mayWait:
			line = p.wait()
		default:
			return call, nil
		}
		if err != nil {
			return call, p.fail(err)
		}
	}
}

func (p *policy) deviceAlloc(size int64) (reply string, err error) {
	if size > maxSize {
		return "oom", nil
	}
	addr, err := p.env.Device.Alloc(size)
	if errors.Is(err, device.ErrOutOfMemory) {
		return "oom", nil
	}
	p.segments[addr] = size
	return fmt.Sprintf("segment %d", addr), err
}

// wait sends the program a free for each block that a stream held up.
func (p *policy) wait() (reply string) {
	p.waiting = true
	defer func() { p.waiting = false }()
	if p.env.Wait() {
		return "waited 1"
	}
	return "waited 0"
}

func (p *policy) Segments() []policies.Segment {
	blocks := slices.Sorted(maps.Keys(p.blocks))
	var segments []policies.Segment
	var at uint64 // it may pass a segment's end, since a block may span neighbours
	for _, addr := range slices.Sorted(maps.Keys(p.segments)) {
		segment := policies.Segment{Extent: policies.Extent{Addr: addr, Size: p.segments[addr]}}
		holeUpTo := func(end uint64) {
			if end > at {
				segment.Holes = append(segment.Holes, policies.Extent{Addr: at, Size: int64(end - at)})
			}
		}
		for at = max(at, addr); len(blocks) > 0 && blocks[0] < segment.End(); blocks = blocks[1:] {
			holeUpTo(blocks[0])
			at = blocks[0] + uint64(p.blocks[blocks[0]])
		}
		holeUpTo(segment.End())
		segments = append(segments, segment)
	}
	return segments
}
