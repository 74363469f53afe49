// The imagined machine that both libraries see. A GPU is a physical number here.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define GPU_NAME "Stand-in GPU %d"
enum { MAX_GPUS = 8, MAX_PROCESSES = 256, UUID_BYTE = 0xa0 };

#pragma GCC visibility push(hidden)
int64_t setting(const char *name, int64_t otherwise);
int gpu_count(void);
int64_t gpu_capacity(void);
int64_t gpu_free(int gpu);
// charge books bytes to this process, or refunds them if negative. It fails if they do not fit.
bool charge(int gpu, int64_t bytes);
// held returns what the process in a slot of the ledger holds, and its pid.
int64_t held(int slot, int gpu, int *pid);
#pragma GCC visibility pop
