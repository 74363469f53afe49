//go:build cgo

package dynlib

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static uintptr_t lookup(const char *name) { return (uintptr_t)dlsym(RTLD_DEFAULT, name); }

// On the 64-bit ABIs that CUDA supports, every integer or pointer argument has a
// slot of its own and surplus ones are ignored, so one signature serves all.
typedef uintptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);

static int call(uintptr_t f, const word *a) {
	return ((function)f)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}
*/
import "C"

import (
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/dl"
)

// Open loads a library for the life of the process and makes its functions known
// to [Lookup]. NVIDIA's libraries start threads, so unloading them is not safe.
func Open(name string) error {
	return dl.New(name, dl.RTLD_LAZY|dl.RTLD_GLOBAL).Open()
}

// Lookup finds a function in the libraries opened so far. One that is missing
// fails only when called, so an old driver can still do what it is able to.
func Lookup(name string) Func {
	symbol := C.CString(name)
	defer C.free(unsafe.Pointer(symbol))
	return Func{name, uintptr(C.lookup(symbol))}
}

func call(address uintptr, args *[maxArgs]uintptr) int {
	return int(C.call(C.uintptr_t(address), (*C.word)(unsafe.Pointer(args))))
}
