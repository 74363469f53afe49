// What the files of the hook share, from the bottom up: a file calls only those listed before it.
// The wrappers in driver.c and lookup.c are on top. The PyTorch shim also calls what is marked PUBLIC.
#ifndef ALLOCSIM_HOOK_H
#define ALLOCSIM_HOOK_H

#include <stdbool.h>
#include <stddef.h>

#include "../record.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PUBLIC __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define COUNT(array) (sizeof(array) / sizeof(array)[0])
// For a value that threads share, where the order of accesses does not matter.
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)

// AddressSanitizer calls dlsym while it starts, before it can check any access.
#define UNSANITIZED __attribute__((no_sanitize_address))

// loader.c
typedef void *dlsym_function(void *, const char *);
dlsym_function *libc_dlsym(void);
void *real_dlsym(void *handle, const char *name);
// Finds the definition that one of ours hides, even in a library that was opened privately.
void *hidden_symbol(const char *name, const char *library);

// imports.c. Stores the function that a library calls under a name in *original, and has it call the wrapper from now on.
PUBLIC void allocsim_redirect(const char *library, const char *symbol, void *wrapper, void **original);

// buffer.c. Only the first call of start_buffer in a process makes a file and returns true.
bool start_buffer(const char *folder);
PUBLIC bool allocsim_recording(void);
// Stamps the time and returns where the record lies, or NULL if nothing is being recorded.
PUBLIC struct record *allocsim_append(struct record record);
// Returns a slot of zeros to fill in place, its kind last, or NULL.
PUBLIC struct record *allocsim_claim(void);
PUBLIC int64_t allocsim_now(void);
struct record *append_bytes(const void *record, size_t size);
bool device_is_new(int device);
void publish_device(int device, const uint8_t uuid[16]);
void note_exit(int status);
void forget_buffer(void);

// symbols.c. Ids count from 1; 0 is none.
PUBLIC uint32_t allocsim_text(const char *text);
uint32_t define_text(const char *bytes, size_t length);
uint32_t define_node(struct node_record node);
uint32_t child_node(struct node_record node);
uint64_t hash_text(const char *text);
uint32_t recall(uint64_t key);
void remember(uint64_t key, uint32_t id);
void forget_symbols(void);

static inline uint64_t fold_product(uint64_t a, uint64_t b) {
  __uint128_t product = (__uint128_t)a * b;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}
static inline uint64_t mix(uint64_t hash, uint64_t value) { return fold_product(hash ^ value ^ 0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15); }

struct place {
  uint32_t stack, scope;
};

// recent.c. The other functions take a key from recent_key, which gives new ones after forget_recent_places.
uint64_t recent_key(uint64_t key);
bool recent_place(uint64_t key, struct place *found);
void keep_recent_place(uint64_t key, struct place kept);
void forget_recent_places(void);

// cpython.c. The rest of what reads Python is in cpython.h.
bool python_is_hooked(void);

// place.c: where in the program this thread is.
struct range;
extern PUBLIC bool allocsim_places_wanted; // set by process.c
// Naming a layer for the first time waits for the GIL, up to half a second, so it is not for callers that hold an allocator's lock.
PUBLIC struct place allocsim_place(bool may_name_layers);
PUBLIC struct range *allocsim_open_range(const char *name);
PUBLIC void allocsim_close_range(struct range *range);
// Says that this thread runs an autograd node, which was made at forward if that is not NULL.
PUBLIC void allocsim_enter_backward(const struct place *forward, const char *node);
PUBLIC void allocsim_leave_backward(void);
// For the child of a fork, whose file lacks the ids that this thread holds.
void forget_places(void);

// native.c
uint32_t native_stack(void);

// request.c
struct tensor {
  const char *type; // a string literal, since it is told from others by its address
  const int64_t *shape;
  size_t dimensions;
};
// The call that this thread is making into PyTorch's allocator.
struct allocator_call {
  struct place where; // of a request, found before the allocator takes its lock
  size_t size;
  const struct tensor *tensor;
  struct record *awaited; // what PyTorch's next report of a block's size is about
  struct record *free_request;
  uint64_t tick; // PyTorch's clock when ours last read time
  int64_t time;
  float tick_ns; // 0 until it is known
};
extern PUBLIC THREAD_LOCAL struct allocator_call allocsim_call;
// The text of a record of PyTorch's pool. That of a request also names the tensor that this thread is making.
PUBLIC uint32_t allocsim_pool_text(uint64_t pool_first, uint64_t pool_second);
PUBLIC uint32_t allocsim_request_text(uint64_t pool_first, uint64_t pool_second);

// process.c. A process records from its first use of CUDA, so most children leave no file.
PUBLIC void allocsim_start(void);
PUBLIC void allocsim_fact(const char *key, const char *value);
void note_rocm(void);

// queries.c
PUBLIC void allocsim_describe_device(int device);
// For the emulator, which has no NVML that allocsim could ask.
PUBLIC void allocsim_sample(int device, uint64_t held, uint64_t unused);
void wait_for_gpu(void);

// torch.c
enum shim_state { SHIM_UNTRIED, SHIM_LOADING, SHIM_LOADED, SHIM_FAILED };
enum shim_state load_shim(void);
// The shim's thread-local variables lie here, where they are reached without a call. Before
// glibc 2.39, a library that is opened late and has its own also slows those of all others.
extern PUBLIC THREAD_LOCAL int allocsim_open_steps; // an optimizer may wrap another
PUBLIC void allocsim_tracking_began(void);
// Until tracking begins, each request to the driver runs this check, which looks for a replaced allocator.
PUBLIC void allocsim_watch_for_other_allocator(void (*check)(void));
void check_allocator(void);
// Ends the process if it has made all the steps that were asked for.
PUBLIC void allocsim_step_ended(void);
PUBLIC void allocsim_watch_autograd(void (*node_made)(uint64_t sequence));

// xla.c
void divert_xla_log(int user_level);

#ifdef __cplusplus
}
#endif
#endif
