// What torch.cuda.memory_stats shows: the policy's figures plus those of PyTorch's own allocator.
#pragma once
#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <array>

#include "deferred.h"

namespace live {

using Allocator = c10::cuda::CUDACachingAllocator::CUDAAllocator;
// These types have moved between namespaces.
using DeviceStats = decltype(std::declval<Allocator>().getDeviceStats(0));
using StatArray = decltype(DeviceStats::allocation);

class Statistics {
public:
  void allocated(const Block &block) {
    change_allocated(block, +1);
    change_active(block, +1);
  }
  void free_requested(const Block &block) { change_allocated(block, -1); }
  void free_completed(const Block &block) { change_active(block, -1); }

  // As in PyTorch, mapped pages count as reserved bytes but not as segments.
  void reserved(int64_t bytes, bool is_segment) {
    constexpr int64_t small_segment = 2 << 20;
    // Pages need not be unmapped in the runs in which they were mapped, so they all count as large.
    bool small = is_segment && std::abs(bytes) <= small_segment;
    change(sums.reserved_bytes, small, bytes);
    if (is_segment) change(sums.segment, small, bytes > 0 ? 1 : -1);
    (bytes > 0 ? sums.num_device_alloc : sums.num_device_free)++;
  }

  void retried() { sums.num_alloc_retries++; }
  void refused() { sums.num_ooms++; }

  // Adds the changes in the native allocator as they happen, because the sum of two peaks is not a peak.
  void follow_native(const DeviceStats &latest) {
    for (auto array : arrays) {
      for (size_t pool = 0; pool < (latest.*array).size(); pool++) change((sums.*array)[pool], (latest.*array)[pool].current - (native.*array)[pool].current);
    }
    native = latest;
  }

  DeviceStats combined() const {
    DeviceStats all = native;
    for (auto array : arrays) all.*array = sums.*array;
    for (auto counter : counts) all.*counter += sums.*counter;
    return all;
  }

  void reset_peaks() {
    for (auto array : arrays) {
      for (auto &stat : sums.*array) stat.peak = stat.current;
    }
  }

  void reset_accumulated() {
    for (auto array : arrays) {
      for (auto &stat : sums.*array) stat.allocated = stat.freed = 0;
    }
    for (auto counter : counts) sums.*counter = 0;
  }

  int64_t allocated_bytes() const { return sums.allocated_bytes[ALL].current; }
  int64_t reserved_bytes() const { return sums.reserved_bytes[ALL].current; }
  int64_t native_allocated_bytes() const { return native.allocated_bytes[ALL].current; }
  int64_t native_reserved_bytes() const { return native.reserved_bytes[ALL].current; }

private:
  enum { ALL, SMALL, LARGE };
  static constexpr size_t small_block = 1 << 20;
  static constexpr std::array arrays{
      &DeviceStats::allocation,   &DeviceStats::segment,        &DeviceStats::active,         &DeviceStats::allocated_bytes,
      &DeviceStats::active_bytes, &DeviceStats::reserved_bytes, &DeviceStats::requested_bytes};
  static constexpr std::array counts{&DeviceStats::num_alloc_retries, &DeviceStats::num_ooms, &DeviceStats::num_device_alloc, &DeviceStats::num_device_free};

  DeviceStats sums, native;

  static void change(StatArray::value_type &stat, int64_t amount) {
    stat.current += amount;
    stat.peak = std::max(stat.peak, stat.current);
    (amount > 0 ? stat.allocated : stat.freed) += std::abs(amount);
  }

  static void change(StatArray &array, bool small, int64_t amount) {
    change(array[ALL], amount);
    change(array[small ? SMALL : LARGE], amount);
  }

  void change_allocated(const Block &block, int64_t sign) {
    bool small = block.requested <= small_block;
    change(sums.allocation, small, sign);
    change(sums.allocated_bytes, small, sign * block.size);
  }

  void change_active(const Block &block, int64_t sign) {
    bool small = block.requested <= small_block;
    change(sums.active, small, sign);
    change(sums.active_bytes, small, sign * block.size);
    change(sums.requested_bytes, small, sign * block.requested);
  }
};

} // namespace live
