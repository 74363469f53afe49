// Holds 3 MiB on CUDA's device 0, prints that device's UUID, and waits for its input to end.
#include <stdio.h>

#include "cuda.h"

int main(void) {
  CUcontext context;
  CUdeviceptr addr;
  char uuid[16];
  if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAlloc_v2(&addr, 3 << 20) || cuDeviceGetUuid_v2(uuid, 0)) return 1;
  fwrite(uuid, 1, sizeof uuid, stdout);
  fflush(stdout);
  getchar();
  return 0;
}
