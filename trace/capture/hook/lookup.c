// A program reaches the driver by linking to it, through dlsym, or through
// cuGetProcAddress. This file puts the wrappers on the last two routes.
#include <dlfcn.h>
#include <string.h>

#include "driver.h"

// Only addresses are taken here, so the wrappers are declared under other names and without their types.
#define AS_DECLARATION(symbol, ...) extern char wrapper_##symbol[] __asm__(#symbol);
DRIVER_CALLS(AS_DECLARATION)

#define AS_ENTRY(symbol, name, version, form) {#symbol, #name, version, form, wrapper_##symbol},
static struct entry {
  const char *symbol, *name;
  int version;
  enum stream_form form;
  void *wrapper, *real;
} calls[] = {DRIVER_CALLS(AS_ENTRY)};

// AddressSanitizer calls dlsym while it starts, before it can check any access.
#define UNSANITIZED __attribute__((no_sanitize_address))

typedef void *dlsym_function(void *, const char *);

UNSANITIZED __attribute__((noinline)) static dlsym_function *libc_dlsym(void) {
  static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
  static dlsym_function *found;
  for (size_t i = 0; !found && i < COUNT(versions); i++) found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
  return found;
}

// The empty asm forbids a tail call, so that RTLD_NEXT counts from this library.
void *real_dlsym(void *handle, const char *name) {
  void *symbol = libc_dlsym()(handle, name);
  __asm__ volatile("");
  return symbol;
}

void *hidden_symbol(const char *name, const char *library) {
  void *symbol = real_dlsym(RTLD_NEXT, name);
  if (symbol) return symbol;
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle ? real_dlsym(handle, name) : NULL;
}

const char *call_name(enum call call) { return calls[call].name; }

void *real_call(enum call call) {
  struct entry *entry = &calls[call];
  if (!entry->real) entry->real = hidden_symbol(entry->symbol, DRIVER_LIBRARY);
  return entry->real;
}

static bool is_in_driver(void *function) {
  Dl_info info;
  return dladdr(function, &info) && info.dli_fname && strstr(info.dli_fname, "libcuda.so");
}

// Another interposer's function is left alone: it will come to ours on its way to the driver.
static void *wrap(struct entry *entry, void *function) {
  if (!function || function == entry->wrapper || !is_in_driver(function)) return function;
  if (!entry->real) entry->real = function;
  return entry->wrapper;
}

UNSANITIZED __attribute__((noinline)) static struct entry *entry_of(const char *symbol) {
  if (symbol[0] != 'c' || symbol[1] != 'u') return NULL;
  for (struct entry *entry = calls; entry < calls + CALL_COUNT; entry++) {
    if (!strcmp(entry->symbol, symbol)) return entry;
  }
  return NULL;
}

__attribute__((noinline)) static void *look_up(void *handle, struct entry *entry) {
  void *function = real_dlsym(handle, entry->symbol);
  // A program that probes for the driver must not find our wrapper alone.
  if (function == entry->wrapper && !real_call(entry - calls)) return real_dlsym(RTLD_NEXT, entry->symbol);
  return wrap(entry, function);
}

// Other names go on by a tail call, since glibc takes the meaning of RTLD_NEXT
// and RTLD_DEFAULT from the return address.
PUBLIC void *dlsym(void *handle, const char *name) {
  struct entry *entry = entry_of(name);
  if (entry) return look_up(handle, entry);
  return libc_dlsym()(handle, name);
}

static int wrap_procedure(int status, const char *name, void **function, int version, uint64_t flags) {
  enum { PER_THREAD_DEFAULT_STREAM = 2 };
  enum stream_form form = flags & PER_THREAD_DEFAULT_STREAM ? PER_THREAD_STREAM : LEGACY_STREAM;
  for (struct entry *entry = calls; status == CUDA_SUCCESS && entry < calls + CALL_COUNT; entry++) {
    if (!strcmp(entry->name, name) && version >= entry->version && (entry->form == ANY_STREAM || entry->form == form)) {
      *function = wrap(entry, *function);
      break;
    }
  }
  return status;
}

PUBLIC int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
  return wrap_procedure(FORWARD(cuGetProcAddress, name, function, version, flags), name, function, version, flags);
}

PUBLIC int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
  int status = FORWARD(cuGetProcAddress_v2, name, function, version, flags, found);
  return wrap_procedure(status, name, function, version, flags);
}
