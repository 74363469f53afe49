package gpureplay

import (
	"time"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/gpu"
	"github.com/allocsim/allocsim/policies"
)

// stopwatch adds up the policy's own time. A policy calls the device, and through
// Env.Wait even itself, so each party sets the watch and puts it back as it was:
//
//	defer watch.set(watch.set(running))
type stopwatch struct {
	running bool
	since   time.Time
	total   time.Duration
}

func (w *stopwatch) set(running bool) (was bool) {
	if was = w.running; was && !running {
		w.total += time.Since(w.since)
	} else if running && !was {
		w.since = time.Now()
	}
	w.running = running
	return was
}

// timedPolicy runs the watch. It also reads a block's pattern back before the
// free, which an observer would hear of too late.
type timedPolicy struct {
	policies.Policy
	watch    *stopwatch
	patterns *patterns
}

func (p timedPolicy) Alloc(request policies.Request) (policies.Block, error) {
	defer p.watch.set(p.watch.set(true))
	return p.Policy.Alloc(request)
}

func (p timedPolicy) Free(block policies.Block) error {
	defer p.watch.set(p.watch.set(false))
	if p.patterns != nil {
		if err := p.patterns.read(block); err != nil {
			return err
		}
	}
	p.watch.set(true)
	return p.Policy.Free(block)
}

func (p timedPolicy) ReleaseCache() error {
	defer p.watch.set(p.watch.set(true))
	return p.Policy.ReleaseCache()
}

// untimedDevice stops the watch.
type untimedDevice struct {
	device *gpu.GPU
	watch  *stopwatch
}

func (d untimedDevice) Alloc(size int64) (uint64, error) {
	defer d.watch.set(d.watch.set(false))
	return d.device.Alloc(size)
}

func (d untimedDevice) Free(addr uint64, size int64) error {
	defer d.watch.set(d.watch.set(false))
	return d.device.Free(addr, size)
}

func (d untimedDevice) Reserve(size int64) (uint64, error) {
	defer d.watch.set(d.watch.set(false))
	return d.device.Reserve(size)
}

func (d untimedDevice) Unreserve(addr uint64, size int64) error {
	defer d.watch.set(d.watch.set(false))
	return d.device.Unreserve(addr, size)
}

func (d untimedDevice) Map(addr uint64, size, page int64) error {
	defer d.watch.set(d.watch.set(false))
	return d.device.Map(addr, size, page)
}

func (d untimedDevice) Unmap(addr uint64, size int64) error {
	defer d.watch.set(d.watch.set(false))
	return d.device.Unmap(addr, size)
}

func (d untimedDevice) NewPool(limit int64) (device.Pool, error) {
	pool, err := d.device.NewPool(limit)
	return untimedPool{pool, d.watch}, err
}

// untimedPool stops the watch, since all its work is the driver's.
type untimedPool struct {
	*gpu.Pool
	watch *stopwatch
}

func (p untimedPool) Alloc(size int64, stream uint64) (uint64, error) {
	defer p.watch.set(p.watch.set(false))
	return p.Pool.Alloc(size, stream)
}

func (p untimedPool) Free(addr uint64) error {
	defer p.watch.set(p.watch.set(false))
	return p.Pool.Free(addr)
}

func (p untimedPool) Trim() error {
	defer p.watch.set(p.watch.set(false))
	return p.Pool.Trim()
}
