package replay

import (
	"errors"

	"github.com/allocsim/allocsim/device"
)

// meter counts what a policy takes from its device, and applies the limit for a
// policy that has no rule of its own.
type meter struct {
	device.Device
	held, limit int64
	calls       DeviceCalls
}

func (m *meter) refuses(size int64) bool { return m.limit > 0 && size > m.limit-m.held }

func (m *meter) count(err error, calls *int64, bytes int64) error {
	if err == nil {
		*calls++
		m.held += bytes
	}
	return err
}

func (m *meter) Alloc(size int64) (uint64, error) {
	if m.refuses(size) {
		return 0, device.ErrOutOfMemory
	}
	addr, err := m.Device.Alloc(size)
	return addr, m.count(err, &m.calls.Allocs, size)
}

func (m *meter) Free(addr uint64, size int64) error {
	return m.count(m.Device.Free(addr, size), &m.calls.Frees, -size)
}

func (m *meter) Map(addr uint64, size, page int64) error {
	if m.refuses(size) {
		return device.ErrOutOfMemory
	}
	return m.count(m.Device.Map(addr, size, page), &m.calls.Maps, size)
}

func (m *meter) Unmap(addr uint64, size int64) error {
	return m.count(m.Device.Unmap(addr, size), &m.calls.Unmaps, -size)
}

// NewPool passes on to a device that has the driver's own pool.
func (m *meter) NewPool(limit int64) (device.Pool, error) {
	if pooler, ok := m.Device.(device.Pooler); ok {
		return pooler.NewPool(limit)
	}
	return nil, errors.ErrUnsupported
}
