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
	// Each cost is the median over rounds of the mean over a batch of calls.
	rounds, batch = 9, 16
	smallSize     = 64 * units.KiB
	// piecesAtOnce is the length of each call of Map and Unmap.
	piecesAtOnce = 4
)

var measuredSizes = []int64{2 * units.MiB, 8 * units.MiB, 20 * units.MiB, 128 * units.MiB, units.GiB}

// MeasureCosts times the driver's calls on a GPU that should be otherwise idle.
// It takes a few seconds, and up to 4 GiB or half of the memory that is free.
func MeasureCosts(ctx context.Context, index int) (*cost.Table, error) {
	g, err := Open(index)
	if err != nil {
		return nil, err
	}
	t := &timer{GPU: g, ctx: ctx, room: min(4*units.GiB, g.usage.FreeBytes/2)}
	table := t.measure()
	if err := cmp.Or(t.err, g.Close()); err != nil {
		return nil, fmt.Errorf("cannot measure the costs of GPU %d: %w", index, err)
	}
	return table, nil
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
	if t.room < piecesAtOnce*device.PageSize {
		t.err = device.ErrOutOfMemory
	}
	for _, size := range measuredSizes {
		if count := min(batch, t.room/size); count >= piecesAtOnce {
			alloc, free := t.allocations(size, count)
			table.Alloc, table.Free = append(table.Alloc, cost.Point{Bytes: size, Time: alloc}), append(table.Free, cost.Point{Bytes: size, Time: free})
			mapping, unmapping := t.mappings(size, count/piecesAtOnce, piecesAtOnce)
			table.Map = append(table.Map, cost.Point{Bytes: size, Time: mapping / piecesAtOnce})
			table.Unmap = append(table.Unmap, cost.Point{Bytes: size, Time: unmapping / piecesAtOnce})
		}
	}
	if t.err != nil {
		return nil
	}
	_, table.Reserve = t.pairs(batch, func(int64) (uint64, error) { return t.Reserve(units.GiB) }, func(addr uint64) error { return t.Unreserve(addr, units.GiB) })
	// This one holds open the page that the small allocations share.
	t.do(func() error { _, err := t.Alloc(smallSize); return err })
	table.SharedAlloc, table.SharedFree = t.allocations(smallSize, batch)
	table.Wait = t.wait()
	return table
}

func (t *timer) do(call func() error) {
	if t.err = cmp.Or(t.err, t.ctx.Err()); t.err == nil {
		t.err = call()
	}
}

func (t *timer) allocations(size, count int64) (alloc, free time.Duration) {
	return t.pairs(count, func(int64) (uint64, error) { return t.Alloc(size) }, func(addr uint64) error { return t.Free(addr, size) })
}

// mappings times calls of Map and Unmap that have a number of pieces each.
func (t *timer) mappings(page, calls, pieces int64) (mapping, unmapping time.Duration) {
	var base uint64
	size := page * pieces
	t.do(func() (err error) { base, err = t.Reserve(size * calls); return err })
	defer t.do(func() error { return t.Unreserve(base, size*calls) })
	return t.pairs(calls, func(i int64) (uint64, error) {
		addr := base + uint64(i*size)
		return addr, t.Map(addr, size, page)
	}, func(addr uint64) error { return t.Unmap(addr, size) })
}

// pairs takes count times, gives all back, and returns the driver's time for one call of each kind.
func (t *timer) pairs(count int64, take func(int64) (uint64, error), giveBack func(uint64) error) (taking, givingBack time.Duration) {
	var takes, returns []time.Duration
	for range rounds {
		start, addrs := t.usage.DriverTime, make([]uint64, count)
		for i := range count {
			t.do(func() (err error) { addrs[i], err = take(i); return err })
		}
		middle := t.usage.DriverTime
		for _, addr := range addrs {
			t.do(func() error { return giveBack(addr) })
		}
		takes, returns = append(takes, middle-start), append(returns, t.usage.DriverTime-middle)
	}
	return median(takes) / time.Duration(count), median(returns) / time.Duration(count)
}

// wait compares a run of kernels that are queued at once with one that waits after each.
func (t *timer) wait() time.Duration {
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
