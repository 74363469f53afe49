//go:build linux && cgo

package capture

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/allocsim/allocsim/internal/nvml"
)

// sampleInterval is long enough that NVML, which takes the driver's locks, does not slow the program.
const sampleInterval = 50 * time.Millisecond

// liveBuffer is the buffer of a running process. Samples go into it, among the
// hook's records, so that they keep their order and survive our own death.
type liveBuffer struct {
	file   *os.File
	mapped []byte
	header *header
	last   map[int]reading
}

type reading struct{ held, free int64 }

// sampleUntil gives up silently where there is no NVML; the trace then says that it has no samples.
func sampleUntil(ended <-chan struct{}, folder string) {
	var library *nvml.Library
	open := sync.OnceFunc(func() { library, _ = nvml.Open() })
	buffers := map[string]*liveBuffer{}
	defer func() {
		for _, buffer := range buffers {
			buffer.close()
		}
		if library != nil {
			_ = library.Close()
		}
	}()
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ended:
			return
		case <-ticks:
		}
		for _, path := range bufferFiles(folder) {
			if open(); library != nil && buffers[path] == nil {
				if buffer := openLive(path); buffer != nil {
					buffers[path] = buffer
				}
			}
		}
		for _, buffer := range buffers {
			buffer.sample(library)
		}
	}
}

func bufferFiles(folder string) []string { return glob(folder, "*.hook") }

// openLive returns nil if the file is not ready.
func openLive(path string) *liveBuffer {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err == nil && info.Size() >= headerBytes {
		if mapped, err := unix.Mmap(int(file.Fd()), 0, headerBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
			return &liveBuffer{file, mapped, (*header)(unsafe.Pointer(&mapped[0])), map[int]reading{}}
		}
	}
	_ = file.Close()
	return nil
}

func (b *liveBuffer) close() {
	_ = unix.Munmap(b.mapped)
	_ = b.file.Close()
}

// sample records each device's reading if it has changed.
func (b *liveBuffer) sample(library *nvml.Library) {
	devices := atomic.LoadUint64((*uint64)(&b.header.devices))
	for i := range b.header.uuids {
		if devices>>i&1 == 0 || b.header.exited != 0 || b.header.write_error != 0 {
			continue
		}
		now, ok := readDevice(library, [16]byte(bytesOf(&b.header.uuids[i])), int(b.header.pid))
		// A process that drops off NVML's list has ended.
		if last := b.last[i]; !ok || now == last || now.held == 0 && last.held != 0 {
			continue
		}
		if appendSample(b.file, b.header, i, time.Now().UnixNano(), now.held, now.free) == nil {
			b.last[i] = now
		}
	}
}

// readDevice leaves held at 0 where NVML does not list the process.
func readDevice(library *nvml.Library, uuid [16]byte, pid int) (reading, bool) {
	device, err := library.DeviceByUUID(uuid)
	if err != nil {
		return reading{}, false
	}
	memory, err := device.Memory()
	held, _ := device.ProcessBytes(pid)
	return reading{held, memory.Free}, err == nil
}
