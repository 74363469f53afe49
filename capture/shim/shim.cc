// The part of the hook that must be compiled against the installed PyTorch,
// because the layout of its allocator changes from release to release.

// PyTorch builds its own library with this. Without it, the header warns of expandable segments and says that they are off.
#define PYTORCH_C10_DRIVER_API_SUPPORTED

#include <ATen/record_function.h>
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/version.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "../hook/hook.h"
#include "pools.h"
#include "shapes.h"
#include "vtable.h"

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using Allocator = caching::CUDAAllocator;
using Device = c10::DeviceIndex;

// ---- The allocator's events

uint32_t pool_name(Pool pool) { return pool.first || pool.second ? allocsim_pool_text(pool.first, pool.second) : 0; }

place place_of_event(bool may_name_layers) { return allocsim_places_wanted ? allocsim_place(may_name_layers) : place{}; }

record make_record(record_kind kind, int device, Pool pool, place where) {
  record made{};
  made.kind = kind;
  made.source = SOURCE_PYTORCH;
  made.device = device;
  made.text = pool_name(pool);
  made.stack = where.stack;
  made.scope = where.scope;
  return made;
}

// Reading the clock is a good part of an event's cost, so times within a millisecond or so of a reading follow from PyTorch's ticks.
int64_t time_at(uint64_t tick, allocator_call &call) {
  constexpr uint64_t ticks_served = 1 << 20;
  uint64_t ticks = tick - call.tick;
  if (ticks < ticks_served && call.tick_ns > 0) return call.time + static_cast<int64_t>(ticks * call.tick_ns);
  int64_t now = allocsim_now();
  if (ticks < ticks_served) return now;
  if (call.time) call.tick_ns = static_cast<float>(now - call.time) / ticks;
  call.tick = tick;
  return call.time = now;
}

// Runs under the allocator's lock, so the order of the records is the true one.
template <class Entry> void track(const Entry &entry) {
  allocator_call &call = allocsim_call;
  auto append = [&](record_kind kind, place where, size_t size) {
    Pool pool = pool_of(entry);
    bool is_request = kind == RECORD_ALLOC || kind == RECORD_OOM;
    uint32_t text = is_request && call.tensor ? allocsim_request_text(pool.first, pool.second) : pool_name(pool);
    record *made = allocsim_claim();
    if (!made) return made;
    made->source = SOURCE_PYTORCH;
    made->device = entry.device_;
    made->text = text;
    made->stack = where.stack;
    made->scope = where.scope;
    made->time = time_at(entry.time_.approx_t_, call);
    made->addr = entry.addr_;
    made->size = size;
    made->stream = reinterpret_cast<uintptr_t>(entry.stream_);
    __atomic_store_n(&made->kind, kind, __ATOMIC_RELEASE);
    return made;
  };
  record *requested = std::exchange(call.free_request, nullptr);
  switch (entry.action_) {
  case Entry::ALLOC:
    call.awaited = append(RECORD_ALLOC, call.where, entry.size_);
    return;
  case Entry::FREE_REQUESTED:
    call.awaited = call.free_request = append(RECORD_FREE_REQUESTED, place_of_event(false), entry.size_);
    return;
  case Entry::FREE_COMPLETED:
    // The block's size is reported as the free call returns. Until then, this is the same call.
    if (requested && requested->addr == entry.addr_ && !requested->block) requested->kind = RECORD_FREE;
    else append(RECORD_FREE_COMPLETED, {}, entry.size_);
    return;
  case Entry::OOM:
    allocsim_describe_device(entry.device_); // a cap may refuse before the driver is ever asked
    append(RECORD_OOM, call.where, call.size);
    return;
  case Entry::SEGMENT_ALLOC: append(RECORD_SEGMENT_ALLOC, call.where, entry.size_); return;
  case Entry::SEGMENT_FREE: append(RECORD_SEGMENT_FREE, {}, entry.size_); return;
  case Entry::SEGMENT_MAP: append(RECORD_MAP, call.where, entry.size_); return;
  case Entry::SEGMENT_UNMAP: append(RECORD_UNMAP, {}, entry.size_); return;
  default: return;
  }
}

// Expandable segments stay on when a later string leaves them out.
void record_settings() {
  bool expandable = caching::CUDAAllocatorConfig::expandable_segments();
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
  std::string settings = c10::CachingAllocator::getAllocatorSettings();
#else
  std::string settings = caching::CUDAAllocatorConfig::last_allocator_settings();
#endif
  if (expandable && settings.find("expandable_segments") == std::string::npos) {
    settings += settings.empty() ? "expandable_segments:True" : ",expandable_segments:True";
  }
  record made = make_record(RECORD_OPTIONS, 0, {}, {});
  made.text = allocsim_text(settings.c_str());
  allocsim_append(made);
}

std::atomic<bool> tracking;

// A tracker that is attached before the allocator is initialised attaches to nothing.
[[gnu::cold]] void start_tracking(Allocator *allocator) {
  static std::once_flag once;
  if (!allocator->initialized()) return;
  std::call_once(once, [&] {
    allocsim_start();
    allocsim_fact("pytorch", TORCH_VERSION);
    allocsim_fact("backend", allocator->name().c_str());
    if (allocator->name() == "native") {
      record_settings();
      allocator->attachAllocatorTraceTracker([](const auto &entry) { track(entry); });
    }
    allocsim_tracking_began();
    tracking.store(true, std::memory_order_release);
  });
}

// ---- The allocator's calls

bool all_watched = true;

// Has observe called with the arguments of a virtual method, just before the method.
// Each observer is a lambda, whose own type gives it its own statics.
template <class Base, class Result, class... Arguments, class Observer>
void before(Allocator *allocator, Result (Base::*method)(Arguments...), Observer observer) {
  using Function = Result (*)(Allocator *, Arguments...);
  static Observer observe = observer;
  static Function original;
  Function wrapper = [](Allocator *self, Arguments... arguments) -> Result {
    if (!tracking.load(std::memory_order_acquire)) start_tracking(self);
    observe(arguments...);
    return original(self, std::forward<Arguments>(arguments)...);
  };
  all_watched &= replace_method(allocator, method, wrapper, &original);
}

void begin_request(size_t size) {
  allocsim_call.where = place_of_event(true);
  allocsim_call.size = size;
}

void note_call(record_kind kind, int device, Pool pool, uint64_t size = 0) {
  record made = make_record(kind, device, pool, allocsim_place(false));
  made.size = size;
  allocsim_append(made);
}

// These are the methods that only some releases have.
template <class A> void watch_newer_calls(A *a) {
  auto retain = [](Device device, Pool pool, auto &...) { note_call(RECORD_POOL_RETAIN, device, pool); };
  if constexpr (requires { &A::ensureExistsAndIncrefPool; }) before(a, &A::ensureExistsAndIncrefPool, retain);
  if constexpr (requires { &A::createOrIncrefPool; }) before(a, &A::createOrIncrefPool, retain);
  if constexpr (requires { &A::setUseOnOOM; }) {
    before(a, &A::setUseOnOOM, [](Device device, Pool pool, auto... use) {
      if ((use && ...)) note_call(RECORD_POOL_USE_ON_OOM, device, pool);
    });
  }
  if constexpr (requires { &A::setNoSplit; }) {
    before(a, &A::setNoSplit, [](Device device, Pool pool) { note_call(RECORD_POOL_NO_SPLIT, device, pool); });
  }
  if constexpr (requires { &A::allocateWithAddress; }) {
    before(a, &A::allocateWithAddress, [](size_t size, void *) {
      static std::once_flag once;
      std::call_once(once, allocsim_fact, "addresses", "chosen");
      begin_request(size);
    });
  }
}

void watch_allocator(Allocator *a) {
  before(a, &Allocator::allocate, [](size_t size) { begin_request(size); });
  before(a, &Allocator::raw_alloc, [](size_t size) { begin_request(size); });
  before(a, &Allocator::raw_alloc_with_stream, [](size_t size, auto) { begin_request(size); });
  before(a, &Allocator::emptyCache, [](auto... pool) { note_call(RECORD_EMPTY_CACHE, -1, emptied_pool(pool...)); });
  before(a, &Allocator::setMemoryFraction, [](double fraction, Device device) {
    uint64_t bits;
    memcpy(&bits, &fraction, sizeof bits);
    allocsim_describe_device(device);
    note_call(RECORD_FRACTION, device, {}, bits);
  });
  before(a, &Allocator::releasePool, [](Device device, Pool pool) { note_call(RECORD_POOL_RELEASE, device, pool); });
  before(a, &Allocator::beginAllocateToPool, [](Device device, Pool pool, auto &accepts) {
    begin_routing(device, pool, accepts);
    note_call(RECORD_POOL_RETAIN, device, pool);
    note_call(RECORD_POOL_BEGIN, device, pool);
  });
  before(a, &Allocator::endAllocateToPool, [](Device device, Pool pool) {
    end_routing(device, pool);
    note_call(RECORD_POOL_END, device, pool);
  });
  before(a, &Allocator::setCheckpointPoolState, [](auto &...) {
    static std::once_flag once;
    std::call_once(once, allocsim_fact, "checkpoints", "restored");
    begin_request(0);
  });
  watch_newer_calls(a);
}

// A program may put a pluggable allocator in place of the one that we watch.
void watch_for_other_allocator() {
  static Allocator *watched = caching::get();
  allocsim_watch_for_other_allocator([] {
    static std::once_flag once;
    if (caching::get() == watched) return;
    std::call_once(once, [] {
      allocsim_fact("pytorch", TORCH_VERSION);
      allocsim_fact("backend", caching::get()->name().c_str());
    });
  });
}

// ---- Backward passes, ranges and steps

// Where the latest autograd nodes were made. One that has been overwritten goes without a scope.
struct Origin {
  uint64_t key;
  place where;
};
constexpr size_t origin_count = 1 << 20;
Origin *origins;

uint64_t node_key(uint64_t thread, uint64_t sequence) { return (thread << 48) + thread * 0x9e377 + sequence; }

void node_made(uint64_t sequence) {
  if (!allocsim_recording()) return;
  uint64_t key = node_key(at::RecordFunction::currentThreadId(), sequence);
  origins[key % origin_count] = {key, allocsim_place(true)};
}

std::unique_ptr<at::ObserverContext> enter_node(const at::RecordFunction &node) {
  uint64_t key = node_key(node.forwardThreadId(), node.seqNr());
  const Origin &origin = origins[key % origin_count];
  allocsim_enter_backward(origin.key == key ? &origin.where : nullptr, node.name());
  return nullptr;
}

struct OpenRange : at::ObserverContext {
  range *opened;
  bool is_step;
};

std::unique_ptr<at::ObserverContext> enter_range(const at::RecordFunction &function) {
  constexpr std::string_view step = "Optimizer.step#";
  auto context = std::make_unique<OpenRange>();
  context->opened = allocsim_open_range(function.name());
  context->is_step = !strncmp(function.name(), step.data(), step.size());
  allocsim_open_steps += context->is_step;
  return context;
}

void leave_range(const at::RecordFunction &, at::ObserverContext *context) {
  auto *open = static_cast<OpenRange *>(context);
  if (!open) return;
  allocsim_close_range(open->opened);
  if (open->is_step && --allocsim_open_steps == 0) {
    note_call(RECORD_STEP, -1, {});
    allocsim_step_ended();
  }
}

void watch_scopes() {
  at::addGlobalCallback(at::RecordFunctionCallback(enter_range, leave_range).scopes({at::RecordScope::USER_SCOPE}));
  if (!allocsim_places_wanted || !(origins = static_cast<Origin *>(calloc(origin_count, sizeof *origins)))) return;
  allocsim_watch_autograd(node_made);
  auto leave_node = [](const at::RecordFunction &, at::ObserverContext *) { allocsim_leave_backward(); };
  at::addGlobalCallback(at::RecordFunctionCallback(enter_node, leave_node).scopes({at::RecordScope::BACKWARD_FUNCTION}));
}

} // namespace

// May run inside the CUDA runtime's start-up, and so calls nothing of CUDA. Returns why it cannot record, or null.
extern "C" PUBLIC const char *allocsim_attach() {
  // When a policy of allocsim's serves the program, that policy's allocator writes the pool's records.
  if (caching::get() && !getenv("ALLOCSIM_POLICY")) {
    watch_allocator(caching::get());
    if (!all_watched) return "the system does not allow the methods of PyTorch's allocator to be replaced";
    watch_for_other_allocator();
  }
  watch_scopes();
  if (allocsim_places_wanted) watch_shapes();
  return nullptr;
}
