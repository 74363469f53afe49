package cuda

import (
	"runtime"
	"unsafe"
)

// Module is GPU code that the driver has loaded.
type Module struct {
	context *Context
	handle  uintptr
}

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

// Load has the driver compile PTX for this GPU.
func (c *Context) Load(ptx string) (*Module, error) {
	m := &Module{context: c}
	return m, c.call("cuModuleLoadData", uintptr(unsafe.Pointer(&m.handle)), uintptr(unsafe.Pointer(cString(ptx))))
}

// Unload frees the module's code and variables.
func (m *Module) Unload() error { return m.context.call("cuModuleUnload", m.handle) }

// Global returns the address of a variable of the module.
func (m *Module) Global(name string) (addr uint64, err error) {
	err = m.context.call("cuModuleGetGlobal_v2", uintptr(unsafe.Pointer(&addr)), 0, m.handle, uintptr(unsafe.Pointer(cString(name))))
	return addr, err
}

// Kernel is a function of a [Module].
type Kernel struct {
	context *Context
	handle  uintptr
}

// Kernel finds a function of the module.
func (m *Module) Kernel(name string) (Kernel, error) {
	k := Kernel{context: m.context}
	err := m.context.call("cuModuleGetFunction", uintptr(unsafe.Pointer(&k.handle)), m.handle, uintptr(unsafe.Pointer(cString(name))))
	return k, err
}

// Launch queues the kernel on the default stream. Its parameters are integers, of
// which the driver reads as many low bytes as each is wide.
func (k Kernel) Launch(blocks, threads int, parameters ...uint64) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pointers := make([]*uint64, len(parameters))
	for i := range parameters {
		pointers[i] = &parameters[i]
		pinner.Pin(pointers[i])
	}
	return k.context.call("cuLaunchKernel", k.handle, uintptr(blocks), 1, 1, uintptr(threads), 1, 1, 0, 0,
		uintptr(unsafe.Pointer(unsafe.SliceData(pointers))), 0)
}
