// Stream-ordered pools: first fit in one range of addresses, backed in 32 MiB steps.
#include <sys/mman.h>

#include "driver.h"

enum { STEP = 32 << 20 };

struct pool {
  struct pool *next;
  struct range *blocks;
  CUdeviceptr base;
  size_t most, reserved, threshold;
  int gpu;
};

static struct pool *pools, *default_pool[MAX_GPUS];

static CUmemoryPool new_pool(int gpu, size_t most) {
  most = round_up(most ? most : gpu_capacity(), STEP);
  struct pool *pool = malloc(sizeof *pool);
  *pool = (struct pool){.next = pools, .base = address_space(most, true), .most = most, .gpu = gpu};
  return pools = pool;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
  LOCKED;
  REQUIRE(props->type == CU_MEM_ALLOCATION_TYPE_PINNED && physical(props->location.id) >= 0, INVALID_VALUE);
  *pool = new_pool(physical(props->location.id), props->maxSize);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  LOCKED;
  int gpu = physical(device);
  REQUIRE(gpu >= 0, INVALID_DEVICE);
  if (!default_pool[gpu]) default_pool[gpu] = new_pool(gpu, 0);
  *pool = default_pool[gpu];
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  LOCKED;
  for (struct range *block = pool->blocks; block; block = block->next)
    if (block->addr + block->size - pool->base > keep) keep = block->addr + block->size - pool->base;
  if (keep >= pool->reserved) return CUDA_SUCCESS;
  keep = round_up(keep, STEP);
  madvise((void *)(pool->base + keep), pool->reserved - keep, MADV_DONTNEED);
  charge(pool->gpu, (int64_t)keep - (int64_t)pool->reserved);
  pool->reserved = keep;
  return CUDA_SUCCESS;
}

// As in the driver, the memory of blocks that are still live stays taken.
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return cuMemPoolTrimTo(pool, 0); }

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
  LOCKED;
  REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
  pool->threshold = *(uint64_t *)value;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value) {
  LOCKED;
  REQUIRE(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, INVALID_VALUE);
  *(uint64_t *)value = pool->reserved;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *addr, size_t size, CUmemoryPool pool, CUstream stream) {
  IN_CONTEXT;
  *addr = 0;
  if (size == 0) return CUDA_SUCCESS;
  size = round_up(size, ALIGNMENT);
  CUdeviceptr hole = pool->base;
  for (struct range *block = pool->blocks; block && block->addr - hole < size; block = block->next)
    hole = block->addr + block->size;
  size_t needed = round_up(hole + size - pool->base, STEP);
  if (needed > pool->reserved) {
    REQUIRE(needed <= pool->most && charge(pool->gpu, needed - pool->reserved), OUT_OF_MEMORY);
    pool->reserved = needed;
  }
  add_range(&pool->blocks, *addr = hole, size, pool);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *addr, size_t size, CUstream stream) {
  IN_CONTEXT;
  CUmemoryPool pool;
  CUresult status = cuDeviceGetDefaultMemPool(&pool, current->device);
  return status ? status : cuMemAllocFromPoolAsync(addr, size, pool, stream);
}

bool free_pooled(CUdeviceptr addr) {
  for (struct pool *pool = pools; pool; pool = pool->next)
    if (take_range(&pool->blocks, addr)) return cuMemPoolTrimTo(pool, pool->threshold) == CUDA_SUCCESS;
  return false;
}

CUresult cuMemFreeAsync(CUdeviceptr addr, CUstream stream) { return cuMemFree_v2(addr); }

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *addr, size_t size, CUstream stream) {
  return cuMemAllocAsync(addr, size, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *addr, size_t size, CUmemoryPool pool, CUstream stream) {
  return cuMemAllocFromPoolAsync(addr, size, pool, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr addr, CUstream stream) { return cuMemFree_v2(addr); }
