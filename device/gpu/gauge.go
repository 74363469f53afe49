package gpu

import (
	"errors"
	"os"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/internal/cuda"
	"github.com/allocsim/allocsim/internal/nvml"
	"github.com/allocsim/allocsim/internal/units"
)

// gauge finds the peak of NVML's figure. The figure falls only at a release, so a
// reading before each release cannot miss the peak, as one on a timer would.
type gauge struct {
	// library is nil where NVML cannot be opened.
	library *nvml.Library
	// held returns what the process holds, or else what all processes do.
	held  func() (int64, error)
	usage *Usage
	// baseline is the reading that stands for no memory asked for.
	baseline int64
	// ceiling is the most that can be held now. A reading is slow, and is left out
	// while this is not above the peak.
	ceiling int64
}

func openGauge(context *cuda.Context, usage *Usage) (*gauge, error) {
	g := &gauge{usage: usage}
	var err error
	if g.useNVML(context) != nil {
		err = g.useCUDA(context)
	}
	if err == nil {
		g.baseline, err = g.read()
	}
	if err != nil {
		return nil, errors.Join(err, g.closeLibrary())
	}
	return g, nil
}

func (g *gauge) useNVML(context *cuda.Context) (err error) {
	if g.library, err = nvml.Open(); err != nil {
		return err
	}
	if g.usage.DriverVersion, err = g.library.DriverVersion(); err != nil {
		return err
	}
	id, err := context.UUID()
	if err != nil {
		return err
	}
	gpu, err := g.library.DeviceByUUID(id)
	if err != nil {
		return err
	}
	memory, memoryErr := gpu.Memory()
	name, nameErr := gpu.Name()
	g.usage.Name, g.usage.TotalBytes, g.usage.FreeBytes = name, memory.Total, memory.Free
	g.held = func() (int64, error) { return gpu.ProcessBytes(os.Getpid()) }
	if g.usage.ContextBytes, err = g.held(); err != nil {
		g.usage.WholeGPU = true
		g.held = func() (int64, error) {
			memory, err := gpu.Memory()
			return memory.Total - memory.Free, err
		}
	}
	return errors.Join(memoryErr, nameErr)
}

// useCUDA is for an integrated GPU, of whose memory NVML knows nothing.
func (g *gauge) useCUDA(context *cuda.Context) (err error) {
	g.usage.WholeGPU, g.usage.WithoutNVML, g.usage.ContextBytes = true, true, 0
	g.held = func() (int64, error) {
		total, free, err := context.Memory()
		return total - free, err
	}
	if g.usage.Name, err = context.Name(); err == nil {
		g.usage.TotalBytes, g.usage.FreeBytes, err = context.Memory()
	}
	return err
}

// read returns the bytes held beyond the baseline.
func (g *gauge) read() (int64, error) {
	held, err := g.held()
	return held - g.baseline, err
}

// took notes new memory. The extra page is for whatever the driver adds to it.
func (g *gauge) took(size int64) {
	g.ceiling += units.RoundUp(size, device.PageSize) + device.PageSize
}

func (g *gauge) beforeRelease() error {
	if g.ceiling <= g.usage.PeakBytes {
		return nil
	}
	held, err := g.read()
	if err == nil {
		g.ceiling, g.usage.PeakBytes = held, max(held, g.usage.PeakBytes)
	}
	return err
}

// asContext counts what setUp takes as the context's share.
func (g *gauge) asContext(setUp func() error) error {
	before, err := g.read()
	if err == nil {
		err = setUp()
	}
	if err != nil {
		return err
	}
	after, err := g.read()
	g.baseline += after - before
	g.usage.ContextBytes += after - before
	g.usage.FreeBytes -= after - before
	return err
}

func (g *gauge) close() error {
	left, err := g.read()
	g.usage.LeftBytes = max(0, left)
	return errors.Join(err, g.closeLibrary())
}

func (g *gauge) closeLibrary() error {
	if g.library == nil {
		return nil
	}
	return g.library.Close()
}
