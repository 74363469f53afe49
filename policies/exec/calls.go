package exec

import (
	"errors"
	"fmt"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/policies"
)

// serve carries out a device call of the program. The reply is empty if the line is no such call.
func (p *policy) serve(call message) (reply string, err error) {
	d := p.env.Device
	switch {
	case call.is("device_alloc", 1) && call.numbers[0] > 0:
		return take(call.size(0), "segment", d.Alloc, func(e policies.Extent) { p.hold(holding{Extent: e}) })
	case call.is("device_reserve", 1) && call.numbers[0] > 0:
		return take(call.size(0), "range", d.Reserve, func(e policies.Extent) { p.ranges[e.Addr] = e.Size })
	case call.is("device_map", 3):
		return p.deviceMap(call.extent(), call.size(2))
	case call.is("device_free", 2):
		return giveBack(call.extent(), p.drop(call.extent(), false), d.Free)
	case call.is("device_unmap", 2):
		return giveBack(call.extent(), p.drop(call.extent(), true), d.Unmap)
	case call.is("device_unreserve", 2):
		return giveBack(call.extent(), p.unreserve(call.extent()), d.Unreserve)
	}
	return "", nil
}

func take(size int64, word string, call func(int64) (uint64, error), note func(policies.Extent)) (reply string, err error) {
	if size > maxSize {
		return "oom", nil
	}
	addr, err := call(size)
	if errors.Is(err, device.ErrOutOfMemory) {
		return "oom", nil
	}
	if err == nil {
		note(policies.Extent{Addr: addr, Size: size})
	}
	return fmt.Sprintf("%s %d", word, addr), err
}

func giveBack(memory policies.Extent, fault error, call func(uint64, int64) error) (reply string, err error) {
	if fault != nil {
		return "", fault
	}
	return "ok", call(memory.Addr, memory.Size)
}

func (p *policy) deviceMap(memory policies.Extent, page int64) (reply string, err error) {
	if err = p.checkMap(memory, page); err == nil {
		err = p.env.Device.Map(memory.Addr, memory.Size, page)
	}
	if errors.Is(err, device.ErrOutOfMemory) {
		return "oom", nil
	}
	if err == nil {
		p.hold(holding{memory, page})
	}
	return "ok", err
}
