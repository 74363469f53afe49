// Times PyTorch's real allocator on a list of requests, with no Python in the loop.
#include <c10/cuda/CUDACachingAllocator.h>

#include <chrono>
#include <cstdint>
#include <vector>

namespace allocator = c10::cuda::CUDACachingAllocator;

// A size of 0 frees the block in the slot.
struct Event {
  int64_t slot, size;
  cudaStream_t stream;
};

// Returns the nanoseconds that the events took. What they leave live is freed afterwards.
extern "C" int64_t time_events(const Event *events, int64_t count, int64_t slots) {
  std::vector<void *> blocks(slots);
  auto start = std::chrono::steady_clock::now();
  for (const Event *e = events; e < events + count; e++) {
    if (e->size > 0) {
      blocks[e->slot] = allocator::raw_alloc_with_stream(e->size, e->stream);
    } else {
      allocator::raw_delete(blocks[e->slot]);
      blocks[e->slot] = nullptr;
    }
  }
  std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  for (void *block : blocks)
    if (block) allocator::raw_delete(block);
  return elapsed.count();
}
