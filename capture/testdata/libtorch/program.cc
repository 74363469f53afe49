// Programs that use the stand-in libtorch. The first argument names the one to run.
#include <ATen/core/TensorBase.h>
#include <ATen/record_function.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" {
#include "cuda.h"
}

static void use_pools() {
  auto *allocator = c10::cuda::CUDACachingAllocator::get();
  allocator->setMemoryFraction(0.25, 0);
  int64_t node = at::sequence_number::get_and_increment();
  {
    at::RecordFunction step(at::RecordScope::USER_SCOPE, "Optimizer.step#Outer.step");
    at::RecordFunction inner(at::RecordScope::USER_SCOPE, "Optimizer.step#SGD.step");
    allocator->raw_delete(allocator->allocate(1));
  }
  allocator->beginAllocateToPool(0, {0, 1}, [](void *) { return true; });
  at::RecordFunction backward(at::RecordScope::BACKWARD_FUNCTION, "MulBackward0", node);
  allocator->raw_delete(allocator->allocate(2));
  allocator->allocate(513);
  allocator->endAllocateToPool(0, {0, 1});
  allocator->releasePool(0, {0, 1});
  allocator->emptyCache({});
}

static void use_other_releases_calls() {
  c10::cuda::CUDACachingAllocator::get()->allocateWithAddress(7, (void *)4096);
  c10::cuda::CUDACachingAllocator::setAllocatorSettings("max_split_size_mb:32");
  c10::CachingAllocator::AcceleratorAllocatorConfig().parseArgs("max_split_size_mb:48");
}

static void train_for_ever() {
  for (auto *allocator = c10::cuda::CUDACachingAllocator::get();; puts("step")) {
    at::RecordFunction step(at::RecordScope::USER_SCOPE, "Optimizer.step#SGD.step");
    allocator->raw_delete(allocator->allocate(1));
  }
}

// Prints the nanoseconds of each request. They come 20, 40 or 60 µs apart.
static void keep_time() {
  auto now = [] { return long(std::chrono::steady_clock::now().time_since_epoch().count()); };
  auto *allocator = c10::cuda::CUDACachingAllocator::get();
  for (int i = 0; i < 600; i++) {
    long time = now();
    allocator->raw_delete(allocator->allocate(1));
    printf("%ld\n", time);
    while (now() < time + 20000 * (1 + i % 3)) continue;
  }
}

int main(int count, char **arguments) {
  std::string name = arguments[1];
  CUcontext context;
  CUdeviceptr segment;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  if (name == "pluggable") c10::cuda::CUDACachingAllocator::plug_in_another();
  cuMemAlloc_v2(&segment, 512);
  if (name == "pools") use_pools();
  if (name == "tensors") at::run_operators();
  if (name == "releases") use_other_releases_calls();
  if (name == "times") keep_time();
  if (name == "training") train_for_ever();
}

// Some sandboxes refuse to make a library's memory writable.
extern "C" int mprotect(void *addr, size_t size, int protection) { return getenv("STANDIN_REFUSE_MPROTECT") ? -1 : syscall(SYS_mprotect, addr, size, protection); }
