// Holds at most 12 MiB of device memory, provided that a released context's memory counts as freed, and 32 MiB of a host pool.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define MUST(call) \
  if (CUresult status = call) fprintf(stderr, "%s: %d\n", #call, status), exit(1)

static void use_primary_context() {
  CUcontext context;
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  MUST(cuCtxSetCurrent(context));
}

int main() {
  CUdeviceptr block;
  MUST(cuInit(0));
  use_primary_context();
  MUST(cuMemAlloc(&block, 10 << 20));
  MUST(cuDevicePrimaryCtxRelease(0));

  use_primary_context();
  MUST(cuMemAlloc(&block, 8 << 20));
  CUmemoryPool pool;
  MUST(cuDeviceGetDefaultMemPool(&pool, 0));
  MUST(cuMemAllocFromPoolAsync(&block, 4 << 20, pool, nullptr));
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
  MUST(cuMemPoolCreate(&pool, &properties));
  MUST(cuMemAllocFromPoolAsync(&block, 32 << 20, pool, nullptr));
}
