// The least allocator that torch.cuda.memory.CUDAPluggableAllocator accepts.
#include <cuda_runtime_api.h>

extern "C" void *take(size_t size, int, cudaStream_t) {
  void *block = nullptr;
  cudaMalloc(&block, size);
  return block;
}

extern "C" void give_back(void *block, size_t, int, cudaStream_t) { cudaFree(block); }
