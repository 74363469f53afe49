// Replaces single virtual methods of a live C++ object. PyTorch's allocator gains and changes
// methods with every release, so this is much less fragile than a subclass that forwards them all.
#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

// Puts a function, which takes the object as its first argument, in the place of a method.
// *original is set before any thread can reach the function. Returns false if the system refuses.
template <class Method, class Function> bool replace_method(void *object, Method method, Function function, Function *original) {
  // Under the Itanium C++ ABI, a pointer to a virtual member holds its offset in the vtable.
  uintptr_t offset;
  memcpy(&offset, &method, sizeof offset);
  void **slot = *static_cast<void ***>(object) + offset / sizeof(void *);
  uintptr_t page = getpagesize();
  if (mprotect(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(slot) & -page), page, PROT_READ | PROT_WRITE)) return false;
  *original = reinterpret_cast<Function>(*slot);
  __atomic_store_n(slot, reinterpret_cast<void *>(function), __ATOMIC_RELEASE);
  return true;
}
