// The shape of PyTorch's allocator, as far as the shim touches it.
#pragma once
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <utility>

namespace c10 {
using DeviceIndex = signed char;
using MempoolId_t = std::pair<unsigned long long, unsigned long long>;
struct Device {
  signed char type, index;
};
void reportMemoryUsageToProfiler(void *, long, size_t, size_t, Device);
}

namespace c10::cuda::CUDACachingAllocator {
struct TraceEntry {
  enum { ALLOC, FREE_REQUESTED, FREE_COMPLETED, SEGMENT_ALLOC, SEGMENT_FREE, SEGMENT_MAP, SEGMENT_UNMAP, OOM } action_;
  size_t addr_, size_;
  MempoolId_t mempool_;
  DeviceIndex device_;
  void *stream_;
  struct {
    size_t approx_t_ = 3 * std::chrono::steady_clock::now().time_since_epoch().count();
  } time_;
};

struct CUDAAllocator {
  virtual bool initialized() { return true; }
  virtual std::string name() { return "native"; }
  virtual void attachAllocatorTraceTracker(std::function<void(const TraceEntry &)>) = 0;
  virtual void *allocate(size_t) = 0;
  virtual void *allocateWithAddress(size_t, void *) = 0;
  virtual void *raw_alloc(size_t) { return nullptr; }
  virtual void *raw_alloc_with_stream(size_t, void *) { return nullptr; }
  virtual void raw_delete(void *) = 0;
  virtual void emptyCache(MempoolId_t) {}
  virtual void setMemoryFraction(double, DeviceIndex) {}
  virtual void createOrIncrefPool(DeviceIndex, MempoolId_t, CUDAAllocator *) {}
  virtual void releasePool(DeviceIndex, MempoolId_t) {}
  virtual void beginAllocateToPool(DeviceIndex, MempoolId_t, std::function<bool(void *)>) = 0;
  virtual void endAllocateToPool(DeviceIndex, MempoolId_t) {}
  virtual void setUseOnOOM(DeviceIndex, MempoolId_t, bool) {}
  virtual void setCheckpointPoolState(DeviceIndex) {}
};

CUDAAllocator *get();
void plug_in_another();
void setAllocatorSettings(const std::string &); // up to 2.9
}

namespace c10::CachingAllocator {
struct AcceleratorAllocatorConfig {
  void parseArgs(const std::string &); // from 2.10
};
}
