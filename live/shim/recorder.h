// Reports to capture's hook, if allocsim has loaded that too.
#pragma once
#include <dlfcn.h>

#include <cstdlib>

#include "pool_event.h"

namespace live::recorder {

template <class Function> Function *find(const char *name, const char *wanted_if_set) {
  return getenv(wanted_if_set) ? reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name)) : nullptr;
}

// A policy may want call sites although no trace is wanted.
inline auto *const find_place = find<decltype(allocsim_pool_place)>("allocsim_pool_place", "ALLOCSIM_POLICY");
inline auto *const add_fact = find<decltype(allocsim_pool_fact)>("allocsim_pool_fact", "ALLOCSIM_POLICY");
inline auto *const add_event = find<decltype(allocsim_pool_event)>("allocsim_pool_event", "ALLOCSIM_POLICY_TRACE");

inline pool_place place_of_request() { return find_place ? find_place(true) : pool_place{}; }
inline pool_place place_of_free() { return add_event ? find_place(false) : pool_place{}; }

inline void fact(const char *key, const char *value) {
  if (add_fact) add_fact(key, value);
}

} // namespace live::recorder
