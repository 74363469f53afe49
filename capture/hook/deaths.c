// Learns of the death of each named layer, because its address may go to another.
// Callers and callbacks hold the GIL.
#include <stdlib.h>

#include "cpython.h"

struct watch {
  object *layer, *callback, *reference;
  struct watch *next;
};

uint32_t layer_deaths[LAYER_SLOTS];
static struct watch *living[LAYER_SLOTS], *ended;

static struct watch **link_to(const object *layer) {
  struct watch **link = &living[layer_slot(layer)];
  while (*link && (*link)->layer != layer) link = &(*link)->next;
  return link;
}

// Frees nothing, since that would lower the collector's count.
static object *on_death(object *self, object *const *arguments, ssize_t count) {
  struct watch *watch = (struct watch *)(uintptr_t)python.PyLong_AsUnsignedLongLongMask(self);
  __atomic_add_fetch(&layer_deaths[layer_slot(watch->layer)], 1, __ATOMIC_RELAXED);
  forget_recent_places();
  *link_to(watch->layer) = watch->next;
  watch->next = ended;
  ended = watch;
  return python.PyLong_FromLong(0);
}

static void free_ended(void) {
  for (struct watch *watch; (watch = ended); free(watch)) {
    ended = watch->next;
    python.Py_DecRef(watch->reference);
    python.Py_DecRef(watch->callback);
  }
}

void watch_layer(object *layer) {
  static struct method method = {"on_death", on_death, METH_FASTCALL, NULL};
  free_ended();
  struct watch *watch = *link_to(layer) ? NULL : calloc(1, sizeof *watch);
  if (!watch) return;
  object *self = python.PyLong_FromLong((uintptr_t)watch);
  watch->layer = layer;
  watch->callback = self ? python.PyCFunction_NewEx(&method, self, NULL) : NULL;
  watch->reference = watch->callback ? python.PyWeakref_NewRef(layer, watch->callback) : NULL;
  python.Py_DecRef(self);
  struct watch **list = watch->reference ? &living[layer_slot(layer)] : &ended;
  watch->next = *list;
  *list = watch;
}
