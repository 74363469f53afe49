//go:build !linux || !cgo

package nvml

import "github.com/allocsim/allocsim/internal/dynlib"

// Library is a session with NVML, which this build cannot start.
type Library struct{}

// Device is one GPU, which this build cannot find.
type Device struct{}

// Open fails with [dynlib.ErrUnsupported], as do all the methods.
func Open() (*Library, error) { return nil, dynlib.ErrUnsupported }

// Close fails.
func (*Library) Close() error { return dynlib.ErrUnsupported }

// DriverVersion fails.
func (*Library) DriverVersion() (string, error) { return "", dynlib.ErrUnsupported }

// Devices fails.
func (*Library) Devices() ([]Device, error) { return nil, dynlib.ErrUnsupported }

// DeviceByUUID fails.
func (*Library) DeviceByUUID([16]byte) (Device, error) { return Device{}, dynlib.ErrUnsupported }

// Name fails.
func (Device) Name() (string, error) { return "", dynlib.ErrUnsupported }

// Memory fails.
func (Device) Memory() (Memory, error) { return Memory{}, dynlib.ErrUnsupported }

// ProcessBytes fails.
func (Device) ProcessBytes(int) (int64, error) { return 0, dynlib.ErrUnsupported }
