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
	library *nvml.Library
	device  nvml.Device
	usage   *Usage
	// baseline is the reading that stands for no memory asked for.
	baseline int64
	// ceiling is the most that can be held now. A reading is slow, and is left out
	// while this is not above the peak.
	ceiling int64
}

func openGauge(context *cuda.Context, usage *Usage) (*gauge, error) {
	id, err := context.UUID()
	if err != nil {
		return nil, err
	}
	g := &gauge{usage: usage}
	if g.library, err = nvml.Open(); err != nil {
		return nil, err
	}
	if g.device, err = g.library.DeviceByUUID(id); err == nil {
		err = g.start()
	}
	if err != nil {
		return nil, errors.Join(err, g.library.Close())
	}
	return g, nil
}

func (g *gauge) start() error {
	memory, memoryErr := g.device.Memory()
	name, nameErr := g.device.Name()
	version, versionErr := g.library.DriverVersion()
	own, ownErr := g.device.ProcessBytes(os.Getpid())
	*g.usage = Usage{
		Name: name, DriverVersion: version, TotalBytes: memory.Total, FreeBytes: memory.Free,
		ContextBytes: own, WholeGPU: ownErr != nil,
	}
	var err error
	g.baseline, err = g.read()
	return errors.Join(memoryErr, nameErr, versionErr, err)
}

// read returns the bytes held beyond the baseline.
func (g *gauge) read() (int64, error) {
	if g.usage.WholeGPU {
		memory, err := g.device.Memory()
		return memory.Total - memory.Free - g.baseline, err
	}
	own, err := g.device.ProcessBytes(os.Getpid())
	return own - g.baseline, err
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
	return errors.Join(err, g.library.Close())
}
