// Package direct registers the policy "direct": no pool, one driver call for each
// request. It is the baseline, and counts reserved bytes in the driver's pages.
package direct

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/idmap"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/internal/blocks"
)

func init() {
	policies.Register(policies.Definition{
		Name:    "direct",
		Summary: "no pool: cudaMalloc and cudaFree for every request",
		Options: []policies.Option{policies.Alignment(512)},
		New: func(env policies.Env) (policies.Policy, error) {
			return &direct{env: env, alignment: env.Options.Alignment()}, nil
		},
		CrossStream:      true,
		OwnLimit:         true,
		NoCache:          true,
		Unchecked:        true,
		LimitOnlyRefuses: func(policies.Spec) bool { return true },
		Color:            0xe69f00,
		Rule: func(options policies.Spec, size int64) policies.SizeRule {
			rounded := units.RoundUp(size, options.Alignment())
			return policies.SizeRule{Rounded: rounded, Largest: rounded, Text: fmt.Sprintf(
				"Requests are rounded up to a multiple of %d bytes. The driver takes memory in pages of 2 MiB: a larger request starts a "+
					"page and leaves the rest of its last one unused, and smaller ones share pages.", options.Alignment())}
		},
	})
}

const label = "pages"

type direct struct {
	env       policies.Env
	alignment int64
	// live has each block by its handle. The places in spare are empty.
	live  []policies.Extent
	spare []int
	// endPages counts the blocks that begin or end in a page. The pages between are one block's alone.
	endPages idmap.Map[int]
	pages    int64
	journal  blocks.Journal
}

func (d *direct) Alloc(request policies.Request) (policies.Block, error) {
	size := units.RoundUp(request.Size, d.alignment)
	block, err := d.try(size)
	if err != nil && d.env.Wait() {
		block, err = d.try(size)
	}
	return block, err
}

func (d *direct) try(size int64) (policies.Block, error) {
	overLimit := func(more int64) bool { return !d.env.Fits(d.Reserved() + more) }
	if size >= device.PageSize && overLimit(units.RoundUp(size, device.PageSize)) {
		return policies.Block{}, device.ErrOutOfMemory
	}
	addr, err := d.env.Device.Alloc(size)
	if err != nil {
		return policies.Block{}, err
	}
	block := policies.Block{Addr: addr, Size: size, Handle: d.newHandle()}
	d.live[block.Handle] = policies.Extent{Addr: addr, Size: size}
	// Only the address shows whether a small request opened a page.
	if d.count(block, 1); overLimit(0) {
		return policies.Block{}, cmp.Or(d.Free(block), device.ErrOutOfMemory)
	}
	return block, nil
}

func (d *direct) newHandle() (handle int) {
	if n := len(d.spare); n > 0 {
		handle, d.spare = d.spare[n-1], d.spare[:n-1]
		return handle
	}
	d.live = append(d.live, policies.Extent{})
	return len(d.live) - 1
}

func (d *direct) Free(block policies.Block) error {
	d.live[block.Handle], d.spare = policies.Extent{}, append(d.spare, block.Handle)
	d.count(block, -1)
	return d.env.Device.Free(block.Addr, block.Size)
}

// count adds a block to the pages that it touches, or takes it from them.
func (d *direct) count(block policies.Block, change int) {
	first, last := int64(block.Addr/device.PageSize), int64((block.Addr+uint64(block.Size)-1)/device.PageSize)
	before := d.pages
	d.pages += int64(change) * max(0, last-first-1)
	if d.countInPage(first, change); last != first {
		d.countInPage(last, change)
	}
	if d.journal.On {
		d.note(first, last-first+1, d.pages-before)
	}
}

// note tells the journal of a block that touches some pages, and changed the number held by so many.
func (d *direct) note(first, touched, change int64) {
	switch addr := uint64(first) * device.PageSize; {
	case change == touched:
		d.journal.Took(policies.Segment{Extent: policies.Extent{Addr: addr, Size: touched * device.PageSize}, Label: label})
	case change == -touched:
		d.journal.GaveBack(addr)
	case touched > 1:
		d.journal.Lose() // the block ties other blocks' pages together, which only recorded addresses do
	}
}

func (d *direct) ChangedSegments() ([]policies.Segment, bool) { return d.journal.Read(d) }

func (d *direct) countInPage(page int64, change int) {
	switch users := d.endPages.Get(page); {
	case users == nil:
		d.endPages.Put(page, change)
		d.pages++
	case *users+change == 0:
		d.endPages.Take(page)
		d.pages--
	default:
		*users += change
	}
}

func (d *direct) Reserved() int64 { return d.pages * device.PageSize }

func (d *direct) SetLimit(limit int64) { d.env.Limit = limit }

func (d *direct) ReleaseCache() error { return nil }

// Segments gives the runs of pages that blocks tie together.
func (d *direct) Segments() (segments []policies.Segment) {
	live := slices.DeleteFunc(slices.Clone(d.live), func(block policies.Extent) bool { return block.Size == 0 })
	slices.SortFunc(live, func(a, b policies.Extent) int { return cmp.Compare(a.Addr, b.Addr) })
	for _, block := range live {
		if len(segments) == 0 || block.Addr >= segments[len(segments)-1].End() {
			segments = append(segments, policies.Segment{Extent: policies.Extent{Addr: block.Addr &^ (device.PageSize - 1)}, Label: label})
		}
		last := &segments[len(segments)-1]
		last.Size = units.RoundUp(int64(block.End()-last.Addr), device.PageSize)
	}
	return blocks.WithHoles(segments, live)
}
