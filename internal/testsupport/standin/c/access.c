// Reading and writing device memory, and the one kernel that allocsim launches.
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

#include "driver.h"

static uint64_t first_changed;

// accessible has the kernel try a byte of each page, so that a stray address is an error and not a crash.
static bool accessible(CUdeviceptr addr, size_t size) {
  for (CUdeviceptr at = addr; at < addr + size; at = round_up(at + 1, PAGE)) {
    char byte;
    struct iovec to = {&byte, 1}, from = {(void *)at, 1};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != 1) return false;
  }
  return true;
}

CUresult cuMemsetD32_v2(CUdeviceptr addr, unsigned value, size_t words) {
  IN_CONTEXT;
  REQUIRE(addr % 4 == 0 && accessible(addr, 4 * words), INVALID_VALUE);
  wmemset((wchar_t *)addr, value, words);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  IN_CONTEXT;
  REQUIRE(accessible(to, size), INVALID_VALUE);
  memcpy((void *)to, from, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  IN_CONTEXT;
  REQUIRE(accessible(from, size), INVALID_VALUE);
  memcpy(to, (void *)from, size);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(void **module, const void *image) {
  IN_CONTEXT;
  *module = strdup(image);
  first_changed = UINT64_MAX;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(void *module) {
  IN_CONTEXT;
  free(module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(void **function, void *module, const char *name) {
  IN_CONTEXT;
  REQUIRE(strcmp(name, "find_changed") == 0 && (*function = strstr(module, name)), NOT_FOUND);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *addr, size_t *size, void *module, const char *name) {
  IN_CONTEXT;
  REQUIRE(strcmp(name, "first_changed") == 0 && strstr(module, name), NOT_FOUND);
  *addr = (CUdeviceptr)&first_changed;
  if (size) *size = sizeof first_changed;
  return CUDA_SUCCESS;
}

// The kernel is find_changed(start, end, value) of device/gpu/check.ptx.
CUresult cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **params, void **extra) {
  IN_CONTEXT;
  REQUIRE(function && gx && gy && gz && bx && by && bz && params && !extra, INVALID_VALUE);
  uint32_t *word = *(uint32_t **)params[0], *end = *(uint32_t **)params[1], value = *(uint32_t *)params[2];
  size_t size = 4 * (end - word);
  REQUIRE(accessible((CUdeviceptr)word, size), ILLEGAL_ADDRESS);
  if (size == 0 || (*word == value && memcmp(word, word + 1, size - 4) == 0)) return CUDA_SUCCESS;
  while (*word == value) word++;
  if ((uint64_t)word < first_changed) first_changed = (uint64_t)word;
  return CUDA_SUCCESS;
}
