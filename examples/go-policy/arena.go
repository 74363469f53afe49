package main

import (
	"errors"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/policies"
)

func init() {
	policies.Register(policies.Definition{
		Name:        "arena",
		Summary:     "Fills arenas from the bottom up, and reuses one only when all its blocks are freed",
		CrossStream: true,
		Options: []policies.Option{
			policies.Alignment(512),
			{Name: "arena_size", Type: policies.Size, Default: "32MiB", Usage: "the least that is taken from the device at once"},
		},
		New: func(env policies.Env) (policies.Policy, error) {
			return &allocator{env: env, alignment: env.Options.Alignment(), arenaSize: env.Options.Int("arena_size")}, nil
		},
	})
}

type allocator struct {
	env                  policies.Env
	alignment, arenaSize int64
	arenas               []*arena
}

type arena struct {
	policies.Extent
	top    uint64
	blocks map[uint64]int64 // size by address
}

func (p *allocator) Alloc(request policies.Request) (policies.Block, error) {
	size := (request.Size + p.alignment - 1) / p.alignment * p.alignment
	block, err := p.place(size)
	if errors.Is(err, device.ErrOutOfMemory) {
		p.env.Wait()
		if err = p.ReleaseCache(); err == nil {
			block, err = p.place(size)
		}
	}
	return block, err
}

func (p *allocator) place(size int64) (policies.Block, error) {
	mask := uint64(p.alignment - 1)
	for _, a := range p.arenas {
		if addr := (a.top + mask) &^ mask; addr+uint64(size) <= a.End() {
			a.top, a.blocks[addr] = addr+uint64(size), size
			return policies.Block{Addr: addr, Size: size}, nil
		}
	}
	// The device aligns to 512 bytes, so a larger alignment needs room to spare.
	room := max(p.arenaSize, size+max(0, p.alignment-512))
	addr, err := p.env.Device.Alloc(room)
	if err != nil {
		return policies.Block{}, err
	}
	p.arenas = append(p.arenas, &arena{policies.Extent{Addr: addr, Size: room}, addr, map[uint64]int64{}})
	return p.place(size)
}

func (p *allocator) Free(block policies.Block) error {
	for _, a := range p.arenas {
		if delete(a.blocks, block.Addr); len(a.blocks) == 0 {
			a.top = a.Addr
		}
	}
	return nil
}

func (p *allocator) ReleaseCache() (err error) {
	p.arenas = slices.DeleteFunc(p.arenas, func(a *arena) bool {
		if len(a.blocks) == 0 {
			err = errors.Join(err, p.env.Device.Free(a.Addr, a.Size))
		}
		return len(a.blocks) == 0
	})
	return err
}

func (p *allocator) Segments() (segments []policies.Segment) {
	for _, a := range p.arenas {
		segment, at := policies.Segment{Extent: a.Extent}, a.Addr
		for _, addr := range append(slices.Sorted(maps.Keys(a.blocks)), a.End()) {
			if addr > at {
				segment.Holes = append(segment.Holes, policies.Extent{Addr: at, Size: int64(addr - at)})
			}
			at = addr + uint64(a.blocks[addr])
		}
		segments = append(segments, segment)
	}
	return segments
}
