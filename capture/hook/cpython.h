// The little of CPython that the hook uses, found at run time so that one build
// serves every interpreter and needs no Python.h.
#ifndef ALLOCSIM_CPYTHON_H
#define ALLOCSIM_CPYTHON_H

#include <sys/types.h>

#include "hook.h"

typedef struct object {
  ssize_t references;
  struct type {
    ssize_t references;
    void *type;
    ssize_t size;
    const char *name;
    ssize_t basic_size, item_size;
    void (*destroy)(struct object *);
  } *type;
} object;

struct method {
  const char *name;
  object *(*function)(object *self, object *const *arguments, ssize_t count);
  int flags;
  const char *doc;
};
enum { METH_FASTCALL = 0x80 };

#define PYTHON_FUNCTIONS(X)                                                  \
  X(int, PyBytes_AsStringAndSize, object *, char **, ssize_t *)              \
  X(object *, PyCFunction_NewEx, struct method *, object *, object *)        \
  X(int, PyCode_Addr2Line, object *, int)                                    \
  X(object *, PyDict_GetItemString, object *, const char *)                  \
  X(int, PyDict_Next, object *, ssize_t *, object **, object **)             \
  X(void, PyErr_Fetch, object **, object **, object **)                      \
  X(void, PyErr_Restore, object *, object *, object *)                       \
  X(int, PyGILState_Check, void)                                             \
  X(int, PyGILState_Ensure, void)                                            \
  X(void *, PyGILState_GetThisThreadState, void)                             \
  X(void, PyGILState_Release, int)                                           \
  X(int, PyGC_Disable, void)                                                 \
  X(int, PyGC_Enable, void)                                                  \
  X(void *, PyInterpreterState_Get, void)                                    \
  X(unsigned long long, PyLong_AsUnsignedLongLongMask, object *)             \
  X(object *, PyLong_FromLong, long)                                         \
  X(object *, PyModule_Create2, void *, int)                                 \
  X(object *, PyObject_GenericGetDict, object *, void *)                     \
  X(const char *, PyUnicode_AsUTF8, object *)                                \
  X(ssize_t, PyUnicode_GetLength, object *)                                  \
  X(uint32_t, PyUnicode_ReadChar, object *, ssize_t)                         \
  X(object *, PyWeakref_NewRef, object *, object *)                          \
  X(void, Py_DecRef, object *)

#define AS_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
extern struct python {
  PYTHON_FUNCTIONS(AS_FIELD)
  int *collector_count; // containers made, less those freed, since the last collection
} python;
// cpython.c. Fills in the functions, and returns false if the interpreter lacks one.
bool find_python(void);

enum { MAX_FRAMES = 256, MAX_LAYERS = 64 };

// The calling thread's Python stack: a hash of it, or 0 for none, and its layers, innermost first, with a hash of those.
struct frames {
  uint64_t key, layers_key;
  int layer_count;
  object *layers[MAX_LAYERS];
};

// frames.c
bool learn_frame_layout(int minor_version, object *running_code);
void stop_reading_frames(void);
void set_layer_code(object *code);
// A hash of the addresses of the stack's instructions and layers, good until one of those dies. It is 0 for a very deep stack.
uint64_t glance_at_frames(void);
void read_frames(struct frames *stack);
uint32_t stack_id(const struct frames *stack);
void copy_string(char *out, size_t size, object *string);

// deaths.c. Layers whose addresses share a slot are merely named again when one of them dies.
enum { LAYER_SLOTS = 1 << 14 };
extern uint32_t layer_deaths[LAYER_SLOTS];
static inline size_t layer_slot(const object *layer) { return (uintptr_t)layer / 16 % LAYER_SLOTS; }
// Tells a watched layer from the dead ones that had its address.
static inline uint64_t layer_key(const object *layer) {
  return (uintptr_t)layer + LOAD(layer_deaths[layer_slot(layer)]) * 0xff51afd7ed558ccd;
}
// Makes and frees Python objects, so the caller holds the GIL and restores the collector's count.
void watch_layer(object *layer);

// layers.c. Returns the text of a layer's name, or 0 if it is not known yet and cannot be looked up now.
uint32_t layer_name(object *outer, object *layer, bool may_look_up);

#endif
