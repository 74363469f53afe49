// Puts the policy in the place of PyTorch's allocator, by replacing the methods that concern
// ordinary blocks. All other methods, those of future releases too, stay PyTorch's own.
#include <ATen/record_function.h>
#include <c10/cuda/CUDAStream.h>
#include <pthread.h>

#include "router.h"
#include "vtable.h"

namespace live {
namespace {

// It is never destroyed, because tensors are still freed while the process exits.
Router &router = *new Router;
bool all_replaced = true;

// Replaces a method by a lambda, whose first parameter is the method as it was. Returns that method too.
// Each lambda has a type of its own, and so its own statics.
template <class Base, class Result, class... Arguments, class Replacement>
auto replace(Result (Base::*method)(Arguments...), Replacement) {
  using Function = Result (*)(Allocator *, Arguments...);
  static Function function_before;
  static constexpr auto original = [](Arguments... arguments) { return function_before(router.native.self, std::forward<Arguments>(arguments)...); };
  Function function = [](Allocator *, Arguments... arguments) -> Result { return Replacement{}(original, std::forward<Arguments>(arguments)...); };
  all_replaced &= replace_method(router.native.self, method, function, &function_before);
  return original;
}

// CUDA graph trees compare a tensor's deleter with raw_deleter(), so the blocks of both allocators have this one.
void free_block(void *pointer) { router.free(pointer); }

void adopt(c10::DataPtr &native_block) { (void)native_block.compare_exchange_deleter(router.native.deleter, free_block); }

void *allocate_on(c10::DeviceIndex device, size_t size, std::optional<cudaStream_t> chosen = std::nullopt) {
  c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
  cudaStream_t stream = chosen.value_or(current.stream());
  // The ids of PyTorch's own streams are odd, or 0. That of an external stream is its address.
  bool is_pytorchs = !stream || (stream == current.stream() && current.id() % 2 == 1);
  return router.allocate(device, size, stream, is_pytorchs);
}

template <class Result> Result served_natively(Result result) {
  router.follow_native();
  return result;
}

void replace_requests() {
  replace(&Allocator::allocate, [](auto original, size_t size) {
    c10::DeviceIndex device = c10::cuda::current_device();
    if (void *block = allocate_on(device, size)) return c10::DataPtr(block, block, free_block, c10::Device(c10::DeviceType::CUDA, device));
    c10::DataPtr block = original(size);
    adopt(block);
    return size ? served_natively(std::move(block)) : std::move(block);
  });
  replace(&Allocator::raw_alloc, [](auto original, size_t size) {
    return allocate_on(c10::cuda::current_device(), size) ?: served_natively(original(size));
  });
  replace(&Allocator::raw_alloc_with_stream, [](auto original, size_t size, cudaStream_t stream) {
    return allocate_on(c10::cuda::current_device(), size, stream) ?: served_natively(original(size, stream));
  });
  replace(&Allocator::setCheckpointPoolState, [](auto original, auto... arguments) {
    auto changes = original(std::move(arguments)...);
    for (c10::DataPtr &block : changes.dataptrs_allocd) adopt(block);
    return served_natively(std::move(changes));
  });
}

void replace_frees() {
  router.native.deleter = router.native.self->raw_deleter();
  replace(&Allocator::raw_delete, [](auto, void *pointer) { free_block(pointer); });
  c10::DeleterFnPtr (*get_deleter)(Allocator *) = [](Allocator *) { return &free_block; }, (*unused)(Allocator *);
  all_replaced &= replace_method(router.native.self, &Allocator::raw_deleter, get_deleter, &unused);

  void (Allocator::*record_stream)(const c10::DataPtr &, c10::cuda::CUDAStream) = &Allocator::recordStream;
  replace(record_stream, [](auto original, const c10::DataPtr &block, c10::cuda::CUDAStream stream) {
    if (block.get_deleter() != free_block) return original(block, stream);
    if (!block.get() || router.record_stream(block.get(), {stream.device_index(), stream.stream()})) return;
    // PyTorch ignores a block that lacks its own deleter. Without a context, this copy frees nothing.
    original(c10::DataPtr(block.get(), nullptr, router.native.deleter, block.device()), stream);
  });
}

// From 2.8, emptyCache may name one private pool.
bool is_whole_cache(auto... pool) { return ((pool == Pool::PoolID{}) && ...); }

void replace_cache() {
  auto empty_cache = replace(&Allocator::emptyCache, [](auto original, auto... pool) {
    original(pool...);
    router.follow_native();
    if (is_whole_cache(pool...)) router.for_each_pool([](Pool &each) { each.empty_cache(); });
  });
  router.native.empty_cache = [](auto original) {
    return [original] {
      if constexpr (std::is_invocable_v<decltype(original)>) original();
      else original({});
    };
  }(empty_cache);
  // cuDNN sizes its workspaces by this.
  replace(&Allocator::cacheInfo, [](auto original, c10::DeviceIndex device, size_t *largest) {
    original(device, largest);
    *largest = std::max(*largest, router.pool(device).largest_hole());
  });
}

void replace_private_pools() {
  replace(&Allocator::beginAllocateToPool, [](auto original, c10::DeviceIndex device, auto pool, auto... rest) {
    std::optional<double> fraction = router.pool(device).begin_scope(pool);
    try {
      if (fraction) router.native.set_fraction(*fraction, device);
      original(device, pool, std::move(rest)...);
    } catch (...) {
      router.pool(device).end_scope(pool);
      throw;
    }
  });
  replace(&Allocator::endAllocateToPool, [](auto original, c10::DeviceIndex device, auto pool) {
    router.pool(device).end_scope(pool);
    original(device, pool);
  });
}

// A is always Allocator. As a parameter it lets the code name methods that only some releases have.
template <class A> void replace_limits() {
  router.native.set_fraction = replace(&A::setMemoryFraction, [](auto original, double fraction, c10::DeviceIndex device) {
    original(fraction, device); // which checks both
    router.pool(device).fraction = fraction;
  });
  if constexpr (requires { &A::getMemoryFraction; }) {
    router.native.fraction = replace(&A::getMemoryFraction, [](auto, c10::DeviceIndex device) { return router.pool(device).fraction.load(); });
  }
  replace(&A::attachOutOfMemoryObserver, [](auto original, OutOfMemoryObserver observer) {
    router.add_observer(observer);
    original(std::move(observer));
  });
}

void replace_statistics() {
  router.native.stats = replace(&Allocator::getDeviceStats, [](auto original, c10::DeviceIndex device) {
    DeviceStats native = original(device);
    if (router.forked) return native;
    router.pool(device).follow_native(native);
    return router.pool(device).stats();
  });
  replace(&Allocator::resetPeakStats, [](auto original, c10::DeviceIndex device) {
    original(device);
    router.pool(device).reset_peaks();
  });
  replace(&Allocator::resetAccumulatedStats, [](auto original, c10::DeviceIndex device) {
    original(device);
    router.pool(device).reset_accumulated();
  });
  replace(&Allocator::recordHistory, [](auto original, bool enabled, auto &&...rest) {
    if (enabled) {
      TORCH_WARN_ONCE("Under allocsim run, PyTorch's memory history lacks the policy's blocks. Have allocsim write the trace instead.");
    }
    original(enabled, std::forward<decltype(rest)>(rest)...);
  });
}

template <class A> void replace_sharing() {
  auto refuse_ours = [](auto original, void *pointer, auto... rest) {
    TORCH_CHECK(!router.owns(pointer), "allocsim run cannot share a GPU tensor with another process, because its memory belongs to this ",
                "process's policy. Send a copy on the CPU, or make the tensor inside torch.cuda.use_mem_pool, which PyTorch's own allocator serves.");
    return original(pointer, rest...);
  };
  replace(&A::getBaseAllocation, refuse_ours);
  if constexpr (requires { &A::shareIpcHandle; }) replace(&A::shareIpcHandle, refuse_ours);

  replace(&A::enablePeerAccess, [](auto original, c10::DeviceIndex user, c10::DeviceIndex owner) {
    original(user, owner);
    router.pool(owner).open_to_peer(user);
  });
  // Without peer access, only the driver's copy between contexts can reach mapped memory.
  replace(&A::memcpyAsync, [](auto original, void *to, int to_device, const void *from, int from_device, size_t size, cudaStream_t stream, bool peers) {
    if (peers || to_device == from_device || !(router.pool(to_device).has_mappings() || router.pool(from_device).has_mappings())) {
      return original(to, to_device, from, from_device, size, stream, peers);
    }
    OnDevice current(c10::cuda::current_device());
    cu::copy_to_peer(Address(to), cu::primary_context(to_device), Address(from), cu::primary_context(from_device), size, stream);
    return cudaSuccess;
  });
}

// An optimizer may wrap another, and then only the outer step counts.
std::atomic<int> open_steps;

bool is_step(const at::RecordFunction &range) { return std::string_view(range.name()).starts_with("Optimizer.step#"); }

std::unique_ptr<at::ObserverContext> enter_range(const at::RecordFunction &range) {
  open_steps += is_step(range);
  return nullptr;
}

void leave_range(const at::RecordFunction &range, at::ObserverContext *) {
  if (is_step(range) && --open_steps == 0) router.for_each_pool([time = now()](Pool &pool) { pool.end_step(time); });
}

} // namespace
} // namespace live

// Returns why the policy cannot be installed, or null.
extern "C" __attribute__((visibility("default"))) const char *allocsim_install_policy() {
  using namespace live;
  if (TORCH_VERSION_MAJOR != 2 || TORCH_VERSION_MINOR < 4) return "it needs a release of PyTorch 2 from 2.4 on, and this is " TORCH_VERSION;
  router.native.self = c10::cuda::CUDACachingAllocator::get();
  if (router.native.self->name() != "native") return "the program has chosen another allocator, such as backend:cudaMallocAsync or a pluggable one";
  replace_limits<Allocator>();
  replace_statistics();
  replace_cache();
  replace_private_pools();
  replace_sharing<Allocator>();
  replace_frees();
  replace_requests();
  if (!all_replaced) return "the system does not allow the methods of PyTorch's allocator to be replaced";
  at::addGlobalCallback(at::RecordFunctionCallback(enter_range, leave_range).scopes({at::RecordScope::USER_SCOPE}));
  pthread_atfork(nullptr, nullptr, [] { router.after_fork_in_child(); });
  return nullptr;
}
