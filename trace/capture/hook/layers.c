// Names the nn.Modules found on the Python stack. No hook is put on them, so
// they take the same paths through PyTorch and torch.compile as without capture.
#include <string.h>

#include "cpython.h"

enum { MAX_NAME = 256, MAX_NESTING = 4 };

static object *children_of(object *layer) {
  object *attributes = python.PyObject_GenericGetDict(layer, NULL);
  if (!attributes) return NULL;
  object *children = python.PyDict_GetItemString(attributes, "_modules");
  python.Py_DecRef(attributes);
  return children;
}

// Appends the path from outer to a layer that lies exactly depth levels below it.
static bool find_path(object *outer, object *layer, int depth, char *path, size_t size) {
  object *children = children_of(outer), *key, *child;
  for (ssize_t at = 0; children && size > 8 && python.PyDict_Next(children, &at, &key, &child);) {
    if (depth == 1 && child != layer) continue;
    copy_string(path, size - 1, key);
    if (depth == 1) return true;
    size_t length = strlen(path);
    path[length++] = '.';
    if (find_path(child, layer, depth - 1, path + length, size - length)) return true;
  }
  return false;
}

// Containers such as ModuleList are never called, so a layer may lie several levels down.
static bool find_name(object *outer, object *layer, char *name) {
  int gil = python.PyGILState_Ensure(), collector_was_on = python.PyGC_Disable(), count = *python.collector_count;
  object *type, *value, *traceback;
  python.PyErr_Fetch(&type, &value, &traceback);
  watch_layer(layer);
  bool found = false;
  for (int depth = 1; outer && !found && depth <= MAX_NESTING; depth++) found = find_path(outer, layer, depth, name, MAX_NAME);
  python.PyErr_Restore(type, value, traceback);
  *python.collector_count = count;
  if (collector_was_on) python.PyGC_Enable();
  python.PyGILState_Release(gil);
  return found;
}

// A layer that is no part of the one around it goes by its class.
uint32_t layer_scope(uint32_t outer_scope, object *outer_layer, object *layer, bool may_name) {
  uint64_t key = mix(mix(mix(outer_scope, RECORD_SCOPE), layer_key(outer_layer)), layer_key(layer));
  uint32_t id = recall(key);
  if (id) return id;
  char path[MAX_NAME];
  const char *name = may_name && find_name(outer_layer, layer, path) ? path : layer->type->name;
  id = child_node((struct node_record){.kind = RECORD_SCOPE, .scope_kind = SCOPE_MODULE, .parent = outer_scope, .name = allocsim_text(name)});
  if (may_name) remember(key, id);
  return id;
}
