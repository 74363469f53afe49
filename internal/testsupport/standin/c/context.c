// Devices and contexts.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "driver.h"

__thread CUcontext current;
static struct context primary[MAX_GPUS];
static bool initialised;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int lock(void) { return pthread_mutex_lock(&mutex); }
void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

int physical(CUdevice device) {
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  if (!list) return device >= 0 && device < gpu_count() ? device : -1;
  for (char *end; device >= 0; list = end + (*end == ',')) {
    int gpu = strtol(list, &end, 10);
    if (end == list || gpu < 0 || gpu >= gpu_count()) break;
    if (device-- == 0) return gpu;
  }
  return -1;
}

#define REQUIRE_DEVICE(device) \
  REQUIRE(initialised, NOT_INITIALIZED); \
  REQUIRE(physical(device) >= 0, INVALID_DEVICE)

CUresult cuInit(unsigned flags) {
  REQUIRE(physical(0) >= 0, NO_DEVICE);
  initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(initialised, NOT_INITIALIZED);
  for (*count = 0; physical(*count) >= 0;) ++*count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE_DEVICE(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  REQUIRE_DEVICE(device);
  snprintf(name, length, GPU_NAME, physical(device));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(void *uuid, CUdevice device) {
  REQUIRE_DEVICE(device);
  memset(uuid, UUID_BYTE + physical(device), 16);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(void *uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  REQUIRE_DEVICE(device);
  *bytes = gpu_capacity();
  return CUDA_SUCCESS;
}

// The stand-in has none of the optional features.
CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
  REQUIRE_DEVICE(device);
  *value = 0;
  return CUDA_SUCCESS;
}

static CUresult retain(CUcontext context, CUdevice device) {
  LOCKED;
  if (context->users == 0) {
    REQUIRE(charge(physical(device), CONTEXT_BYTES), OUT_OF_MEMORY);
    *context = (struct context){device, physical(device)};
  }
  context->users++;
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  LOCKED;
  REQUIRE(context && context->users > 0, INVALID_CONTEXT);
  if (--context->users == 0) charge(context->gpu, -CONTEXT_BYTES);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  REQUIRE_DEVICE(device);
  return retain(*context = &primary[physical(device)], device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  REQUIRE_DEVICE(device);
  return cuCtxDestroy_v2(&primary[physical(device)]);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  REQUIRE_DEVICE(device);
  return retain(current = *context = calloc(1, sizeof **context), device);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  IN_CONTEXT;
  *device = current->device;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  IN_CONTEXT;
  *available = gpu_free(current->gpu);
  *total = gpu_capacity();
  return CUDA_SUCCESS;
}
