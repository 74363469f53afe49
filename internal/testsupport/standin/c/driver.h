// What the files of the stand-in libcuda share.
#pragma once
#include <stdlib.h>

#include "cuda.h"
#include "machine.h"

enum { PAGE = 2 << 20, ALIGNMENT = 512 };

struct context {
  CUdevice device;
  int gpu, users;
};

// A range is a live block or mapping, in a list ordered by address.
struct range {
  struct range *next;
  CUdeviceptr addr;
  size_t size;
  void *owner;
};

#pragma GCC visibility push(hidden)
extern __thread CUcontext current;
int lock(void);
void unlock(int *unused);
// physical returns the GPU behind a device number, or -1.
int physical(CUdevice device);
// address_space returns fresh addresses that start on a page, or 0.
CUdeviceptr address_space(size_t size, bool usable);
void add_range(struct range **list, CUdeviceptr addr, size_t size, void *owner);
// take_range removes the range that starts at addr and returns its owner, or NULL.
void *take_range(struct range **list, CUdeviceptr addr);
// free_pooled frees a block if it came from a pool.
bool free_pooled(CUdeviceptr addr);
#pragma GCC visibility pop

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

#define REQUIRE(condition, otherwise) \
  do { \
    if (!(condition)) return CUDA_ERROR_##otherwise; \
  } while (0)

// LOCKED holds the driver's one lock until the function returns.
#define LOCKED __attribute__((cleanup(unlock))) int held_lock = lock()

#define IN_CONTEXT \
  LOCKED; \
  REQUIRE(current && current->users > 0, INVALID_CONTEXT)
