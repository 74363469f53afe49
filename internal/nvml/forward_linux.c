//go:build cgo

// go-nvml leaves NVML's functions undefined in the binary, for the loader to bind at
// their first call. A binary linked with -z now, as hardened toolchains do, then
// cannot start at all, and a driver that lacks one function ends the process.
// Defining them here, as calls to whatever library has been opened, avoids both.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

enum { FUNCTION_NOT_FOUND = 13 };

// NVML takes only integers and pointers, and surplus arguments are ignored.
typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h

static __attribute__((noinline)) word forward(PARAMETERS, const char *name) {
  word (*function)(PARAMETERS) = dlsym(RTLD_DEFAULT, name);
  return function ? function(a, b, c, d, e, f, g, h) : FUNCTION_NOT_FOUND;
}

// Hidden, so that dlsym finds the library's function and not this one.
#define FORWARD(name) \
  __attribute__((visibility("hidden"))) word name(PARAMETERS) { return forward(a, b, c, d, e, f, g, h, #name); }

#include "symbols.h"
