package cuda

import (
	"errors"
	"math"
	"unsafe"
)

// Stream is a CUstream; 0 is the default stream.
type Stream uintptr

// NewStream makes a stream that keeps in order with the default one.
func (c *Context) NewStream() (stream Stream, err error) {
	err = c.call("cuStreamCreate", uintptr(unsafe.Pointer(&stream)), 0)
	return stream, err
}

// DestroyStream is cuStreamDestroy.
func (c *Context) DestroyStream(stream Stream) error {
	return c.call("cuStreamDestroy_v2", uintptr(stream))
}

// Pool is a pool of the stream-ordered allocator, which is behind cudaMallocAsync.
type Pool struct {
	context *Context
	handle  uintptr
}

const (
	attributeReleaseThreshold = 4
	attributeReserved         = 5
)

// NewPool makes a pool that gives memory back only when trimmed. A maxSize of 0
// is the driver's own bound.
func (c *Context) NewPool(maxSize int64) (*Pool, error) {
	p := &Pool{context: c}
	properties := struct {
		placement
		maxSize int64
		_       [56]byte
	}{placement: c.placement(), maxSize: maxSize}
	if err := c.call("cuMemPoolCreate", uintptr(unsafe.Pointer(&p.handle)), uintptr(unsafe.Pointer(&properties))); err != nil {
		return nil, err
	}
	threshold := uint64(math.MaxUint64)
	if err := c.call("cuMemPoolSetAttribute", p.handle, attributeReleaseThreshold, uintptr(unsafe.Pointer(&threshold))); err != nil {
		return nil, errors.Join(err, p.Destroy())
	}
	return p, nil
}

// Alloc is cuMemAllocFromPoolAsync.
func (p *Pool) Alloc(size int64, stream Stream) (addr uint64, err error) {
	err = p.context.metered("cuMemAllocFromPoolAsync", uintptr(unsafe.Pointer(&addr)), uintptr(size), p.handle, uintptr(stream))
	return addr, err
}

// Free is cuMemFreeAsync.
func (p *Pool) Free(addr uint64, stream Stream) error {
	return p.context.metered("cuMemFreeAsync", uintptr(addr), uintptr(stream))
}

// Reserved returns the bytes that the pool holds.
func (p *Pool) Reserved() (bytes int64, err error) {
	err = p.context.call("cuMemPoolGetAttribute", p.handle, attributeReserved, uintptr(unsafe.Pointer(&bytes)))
	return bytes, err
}

// Trim waits for the queued frees, and gives back what the pool can do without.
func (p *Pool) Trim() error {
	if err := p.context.Synchronize(); err != nil {
		return err
	}
	return p.context.metered("cuMemPoolTrimTo", p.handle, 0)
}

// Destroy ends the pool. Blocks that are still live keep their memory.
func (p *Pool) Destroy() error { return p.context.call("cuMemPoolDestroy", p.handle) }
