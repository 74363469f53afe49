package cuda

import (
	"errors"
	"unsafe"
)

// location is a CUmemLocation.
type location struct{ kind, device int32 }

// placement is the start that CUmemAllocationProp and CUmemPoolProps share.
type placement struct {
	kind, _ int32
	location
	_ uintptr
}

func (c *Context) placement() placement {
	const pinned, onDevice = 1, 1
	return placement{kind: pinned, location: location{onDevice, c.device}}
}

// Alloc is cuMemAlloc.
func (c *Context) Alloc(size int64) (addr uint64, err error) {
	err = c.metered("cuMemAlloc_v2", uintptr(unsafe.Pointer(&addr)), uintptr(size))
	return addr, err
}

// Free is cuMemFree.
func (c *Context) Free(addr uint64) error { return c.metered("cuMemFree_v2", uintptr(addr)) }

// Reserve takes a range of addresses.
func (c *Context) Reserve(size int64) (addr uint64, err error) {
	err = c.metered("cuMemAddressReserve", uintptr(unsafe.Pointer(&addr)), uintptr(size), 0, 0, 0)
	return addr, err
}

// Unreserve gives a range of addresses back.
func (c *Context) Unreserve(addr uint64, size int64) error {
	return c.metered("cuMemAddressFree", uintptr(addr), uintptr(size))
}

// MapNew puts one new piece of memory behind reserved addresses. The mapping is
// its only owner, so [Context.Unmap] gives it back.
func (c *Context) MapNew(addr uint64, size int64) error {
	var handle uintptr
	properties := struct {
		placement
		_ [8]byte
	}{placement: c.placement()}
	err := c.metered("cuMemCreate", uintptr(unsafe.Pointer(&handle)), uintptr(size), uintptr(unsafe.Pointer(&properties)), 0)
	if err != nil {
		return err
	}
	err = c.metered("cuMemMap", uintptr(addr), uintptr(size), 0, handle, 0)
	return errors.Join(err, c.metered("cuMemRelease", handle))
}

// AllowAccess lets the GPU read and write mapped addresses.
func (c *Context) AllowAccess(addr uint64, size int64) error {
	const readWrite = 3
	access := struct {
		location
		flags int32
	}{c.placement().location, readWrite}
	return c.metered("cuMemSetAccess", uintptr(addr), uintptr(size), uintptr(unsafe.Pointer(&access)), 1)
}

// Unmap undoes one [Context.MapNew].
func (c *Context) Unmap(addr uint64, size int64) error {
	return c.metered("cuMemUnmap", uintptr(addr), uintptr(size))
}

// FillWords queues the writing of a 32-bit value to each of count words.
func (c *Context) FillWords(addr uint64, value uint32, count uint64) error {
	return c.call("cuMemsetD32_v2", uintptr(addr), uintptr(value), uintptr(count))
}

// Write copies data to the GPU.
func (c *Context) Write(addr uint64, data []byte) error {
	return c.call("cuMemcpyHtoD_v2", uintptr(addr), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
}

// Read waits for what is queued, and then copies from the GPU into data.
func (c *Context) Read(addr uint64, data []byte) error {
	return c.call("cuMemcpyDtoH_v2", uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(addr), uintptr(len(data)))
}
