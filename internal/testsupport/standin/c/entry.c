// Looking up functions and error names.
#include <stdio.h>
#include <string.h>

#include "driver.h"

static void *find(const char *name, const char *suffix) {
#define ENTRY(function, ...) {#function, function},
  static const struct { const char *name; void *function; } entries[] = {STANDIN_CALLS(ENTRY)};
  char symbol[128];
  snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
  for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
    if (strcmp(entries[i].name, symbol) == 0) return entries[i].function;
  return NULL;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
  int v2_since = strcmp(name, "cuGetProcAddress") == 0 ? 12000 : 3020;
  *function = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? find(name, "_ptsz") : NULL;
  if (!*function && version >= v2_since) *function = find(name, "_v2");
  if (!*function) *function = find(name, "");
  if (found) *found = *function ? 0 : 1;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
  cuGetProcAddress_v2(name, function, version, flags, NULL);
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
#define NAME(error) case error: *name = #error; return CUDA_SUCCESS
  switch (status) {
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NOT_INITIALIZED);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_NOT_FOUND);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  return CUDA_ERROR_INVALID_VALUE;
}
