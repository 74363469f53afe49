// A stand-in for libtorch. Its own allocator hands out host memory and counts it.
#include <ATen/record_function.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <malloc.h>

extern "C" {
#include "cuda.h"
}

namespace c10::cuda {
static thread_local CUDAStream current;

DeviceIndex device_count_ensure_non_zero() {
  int count = 0;
  cuInit(0);
  cuDeviceGetCount(&count);
  return count;
}
DeviceIndex current_device() { return current.device; }
CUDAStream getCurrentCUDAStream(DeviceIndex) { return current; }
void setCurrentCUDAStream(CUDAStream stream) { current = stream; }
}

namespace c10::cuda::CUDACachingAllocator {
static DeviceStats stats;

static void count(int64_t bytes) { stats.reserved_bytes[0].current = stats.allocated_bytes[0].current += bytes; }

static void native_delete(void *block) {
  count(-malloc_usable_size(block));
  free(block);
}

static struct : CUDAAllocator {
  DataPtr allocate(size_t size) override {
    void *block = size ? malloc(size) : nullptr;
    count(malloc_usable_size(block));
    return {block, block, native_delete};
  }
  DeleterFnPtr raw_deleter() const override { return native_delete; }
  void recordStream(const DataPtr &block, CUDAStream) override { stats.num_device_free += block.get_deleter() == native_delete; }
  DeviceStats getDeviceStats(DeviceIndex device) override { return device == 0 ? stats : DeviceStats{}; }
  std::string name() override { return getenv("STANDIN_BACKEND") ?: "native"; }
} allocator;

CUDAAllocator *get() { return &allocator; }
}

namespace at {
static RecordFunctionCallback callback;

void addGlobalCallback(RecordFunctionCallback added) { callback = added; }
RecordFunction::RecordFunction(const char *name) : text(name) { callback.start(*this); }
RecordFunction::~RecordFunction() { callback.end(*this, nullptr); }
}
