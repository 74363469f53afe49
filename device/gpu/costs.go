package gpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/cost"
	"github.com/allocsim/allocsim/internal/units"
)

const (
	// contexts is the number of times that all is measured, each in a new context. The table has the medians.
	contexts  = 3
	smallSize = 64 * units.KiB
)

var (
	measuredSizes = []int64{2 * units.MiB, 8 * units.MiB, 20 * units.MiB, 128 * units.MiB, units.GiB}
	// batches are the numbers of calls that take memory before all is given back. A lone
	// call costs more than one of many, and programs make both kinds.
	batches = []int64{1, 16, 2, 4}
)

// MeasureCosts times the driver's calls on a GPU that should be otherwise idle.
// It takes a few seconds, and up to 4 GiB or half of the memory that is free.
func MeasureCosts(ctx context.Context, index int) (*cost.Table, error) {
	var tables []*cost.Table
	for range contexts {
		g, err := Open(index)
		if err != nil {
			return nil, err
		}
		t := &timer{GPU: g, ctx: ctx, room: min(4*units.GiB, g.usage.FreeBytes/2)}
		tables = append(tables, t.measure())
		if err := cmp.Or(t.err, g.Close()); err != nil {
			return nil, fmt.Errorf("cannot measure the costs of GPU %d: %w", index, err)
		}
	}
	return medianTable(tables), nil
}

func medianTable(tables []*cost.Table) *cost.Table {
	// Another process may have left room for fewer sizes in one of the contexts.
	result := slices.MinFunc(tables, func(a, b *cost.Table) int { return cmp.Compare(len(a.Alloc), len(b.Alloc)) })
	figures := func(t *cost.Table) []*time.Duration {
		all := []*time.Duration{&t.First, &t.SharedAlloc, &t.SharedFree, &t.Reserve, &t.Wait}
		for i := range result.Alloc {
			all = append(all, &t.Alloc[i].Time, &t.Free[i].Time, &t.Map[i].Time, &t.Unmap[i].Time)
		}
		return all
	}
	for i, figure := range figures(result) {
		var times []time.Duration
		for _, table := range tables {
			times = append(times, *figures(table)[i])
		}
		*figure = median(times)
	}
	return result
}

// timer makes the calls that are measured. After the first error it makes no more.
type timer struct {
	*GPU
	ctx  context.Context
	room int64
	err  error
}

func (t *timer) measure() *cost.Table {
	table := &cost.Table{GPU: t.usage.Name, Driver: t.usage.DriverVersion}
	if t.room < device.PageSize {
		t.err = device.ErrOutOfMemory
	}
	first := t.firstAlloc()
	for _, size := range measuredSizes {
		if size > t.room {
			break
		}
		alloc, free := t.allocations(size)
		mapping, unmapping := t.mappings(size)
		table.Alloc, table.Free = append(table.Alloc, cost.Point{Bytes: size, Time: alloc}), append(table.Free, cost.Point{Bytes: size, Time: free})
		table.Map, table.Unmap = append(table.Map, cost.Point{Bytes: size, Time: mapping}), append(table.Unmap, cost.Point{Bytes: size, Time: unmapping})
	}
	table.First = max(0, first-table.Alloc.At(device.PageSize))
	table.Reserve, _ = t.pairs(device.PageSize,
		func(int64) (uint64, error) { return t.Reserve(units.GiB) }, func(addr uint64) error { return t.Unreserve(addr, units.GiB) })
	// This one holds open the page that the small allocations share.
	t.do(func() error { _, err := t.Alloc(smallSize); return err })
	table.SharedAlloc, table.SharedFree = t.allocations(smallSize)
	table.Wait = t.wait()
	return table
}

func (t *timer) do(call func() error) {
	if t.err = cmp.Or(t.err, t.ctx.Err()); t.err == nil {
		t.err = call()
	}
}

func (t *timer) firstAlloc() time.Duration {
	var addr uint64
	t.do(func() (err error) { addr, err = t.Alloc(device.PageSize); return err })
	defer t.do(func() error { return t.Free(addr, device.PageSize) })
	return t.usage.DriverTime
}

func (t *timer) allocations(size int64) (alloc, free time.Duration) {
	return t.pairs(size, func(int64) (uint64, error) { return t.Alloc(size) }, func(addr uint64) error { return t.Free(addr, size) })
}

func (t *timer) mappings(page int64) (mapping, unmapping time.Duration) {
	var base uint64
	span := page * min(slices.Max(batches), t.room/page)
	t.do(func() (err error) { base, err = t.Reserve(span); return err })
	defer t.do(func() error { return t.Unreserve(base, span) })
	return t.pairs(page, func(i int64) (uint64, error) {
		addr := base + uint64(i*page)
		return addr, t.Map(addr, page, page)
	}, func(addr uint64) error { return t.Unmap(addr, page) })
}

// pairs takes and gives back memory in batches, and returns the driver's mean time for a call of each kind.
func (t *timer) pairs(size int64, take func(int64) (uint64, error), giveBack func(uint64) error) (taking, givingBack time.Duration) {
	for _, count := range batches {
		count = min(count, t.room/size)
		start, addrs := t.usage.DriverTime, make([]uint64, count)
		for i := range count {
			t.do(func() (err error) { addrs[i], err = take(i); return err })
		}
		middle := t.usage.DriverTime
		for _, addr := range addrs {
			t.do(func() error { return giveBack(addr) })
		}
		calls := time.Duration(max(1, count) * int64(len(batches)))
		taking, givingBack = taking+(middle-start)/calls, givingBack+(t.usage.DriverTime-middle)/calls
	}
	return taking, givingBack
}

// wait compares a run of kernels that are queued at once with one that waits after each.
func (t *timer) wait() time.Duration {
	const rounds, batch = 5, 16
	size := min(256*units.MiB, t.room) // so that a kernel takes longer than its launch
	var addr uint64
	t.do(func() (err error) { addr, err = t.Alloc(size); return err })
	run := func(waits bool) time.Duration {
		start := time.Now()
		for i := range batch {
			t.do(func() error { return t.context.FillWords(addr, 0, uint64(size/wordSize)) })
			if waits || i == batch-1 {
				t.do(t.context.Synchronize)
			}
		}
		return time.Since(start)
	}
	var extra []time.Duration
	for range rounds {
		extra = append(extra, run(true)-run(false))
	}
	return max(0, median(extra)/(batch-1))
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
