//go:build !linux || !cgo

package dynlib

// Open returns [ErrUnsupported].
func Open(string) error { return ErrUnsupported }

// Lookup finds nothing.
func Lookup(name string) Func { return Func{name: name} }

func call(uintptr, *[maxArgs]uintptr) int { panic("dynlib: no function can have been found") }
