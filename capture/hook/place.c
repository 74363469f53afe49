// Puts together a thread's stack and scope from its Python frames, its open
// ranges and the autograd node that it runs.
#include <stdlib.h>
#include <string.h>

#include "cpython.h"

enum { MAX_RANGES = 64 };

// A name is written only once something is allocated under it.
struct range {
  bool open;
  int layers_outside;
  uint32_t text;
  char name[116];
};

bool allocsim_places_wanted;
// The first range_count, outermost first, may be open. They are never freed, since another thread may close one.
static THREAD_LOCAL struct range **ranges;
static THREAD_LOCAL int range_count;
static THREAD_LOCAL struct place backward;
static THREAD_LOCAL int backward_depth;
static THREAD_LOCAL uint32_t engine_stack;
// A backward pass may be started from inside a layer, and run on that same thread.
static THREAD_LOCAL bool engine_has_layers;

static bool make_ranges(void) {
  struct {
    struct range *order[MAX_RANGES], slots[MAX_RANGES];
  } *made = calloc(1, sizeof *made);
  if (!made) return false;
  for (int i = 0; i < MAX_RANGES; i++) made->order[i] = &made->slots[i];
  ranges = made->order;
  return true;
}

// Ranges need not close in the order in which they opened.
static void drop_closed_ranges(void) {
  int kept = 0;
  for (int i = 0; i < range_count; i++) {
    struct range *range = ranges[i];
    if (!LOAD(range->open)) continue;
    ranges[i] = ranges[kept];
    ranges[kept++] = range;
  }
  range_count = kept;
}

struct range *allocsim_open_range(const char *name) {
  if (!allocsim_places_wanted || !name || (!ranges && !make_ranges())) return NULL;
  drop_closed_ranges();
  if (range_count == MAX_RANGES) return NULL;
  struct frames stack;
  read_frames(&stack);
  struct range *range = ranges[range_count++];
  *range = (struct range){.open = true, .layers_outside = stack.layer_count};
  memcpy(range->name, name, strnlen(name, sizeof range->name - 1));
  return range;
}

void allocsim_close_range(struct range *range) {
  if (range) STORE(range->open, false);
}

static uint32_t range_scope(uint32_t outer, const struct range *range) {
  return child_node((struct node_record){.kind = RECORD_SCOPE, .scope_kind = SCOPE_RANGE, .parent = outer, .name = range->text});
}

static uint32_t layer_scope(uint32_t outer, uint32_t name) {
  return child_node((struct node_record){.kind = RECORD_SCOPE, .scope_kind = SCOPE_MODULE, .parent = outer, .name = name});
}

// A layer's home is its path from the model's root, without ranges, where it first ran.
static uint64_t home_key(const object *layer) { return mix(mix(RECORD_SCOPE, 3), layer_key(layer)); }

// Layers that run within an autograd node are being recomputed, as under checkpointing. Their
// callers are not on this stack, and the node's own layer is merely the one that set them off.
static uint32_t recomputed_home(const struct frames *stack) {
  return backward_depth && !engine_has_layers && stack->layer_count ? recall(home_key(stack->layers[stack->layer_count - 1])) : 0;
}

// Sets *is_final unless a layer had to go by its class for now.
static uint32_t define_scope(uint32_t scope, const struct frames *stack, bool may_name, bool *is_final) {
  object *outer = NULL;
  int depth = 0, next = 0;
  uint32_t home = recomputed_home(stack);
  if (home) {
    scope = child_node((struct node_record){.kind = RECORD_SCOPE, .scope_kind = SCOPE_RECOMPUTED, .parent = home});
    outer = stack->layers[stack->layer_count - ++depth];
  }
  for (*is_final = true; depth < stack->layer_count; depth++) {
    while (next < range_count && ranges[next]->layers_outside <= depth) scope = range_scope(scope, ranges[next++]);
    object *layer = stack->layers[stack->layer_count - 1 - depth];
    uint32_t name = layer_name(outer, layer, may_name && *is_final);
    if (!name) *is_final = false, name = allocsim_text(layer->type->name);
    scope = layer_scope(scope, name);
    home = layer_scope(home, name);
    if (*is_final && !recall(home_key(layer))) remember(home_key(layer), home);
    outer = layer;
  }
  while (next < range_count) scope = range_scope(scope, ranges[next++]);
  return scope;
}

// All that a scope depends on besides its layers.
static uint64_t surroundings_key(void) {
  drop_closed_ranges();
  uint64_t key = mix(mix(RECORD_SCOPE, 1), (uint64_t)backward.scope << 1 | (backward_depth > 0));
  for (int i = 0; i < range_count; i++) {
    if (!ranges[i]->text) ranges[i]->text = allocsim_text(ranges[i]->name);
    key = mix(key, (uint64_t)ranges[i]->layers_outside << 32 | ranges[i]->text);
  }
  return key;
}

// One lookup serves a scope that has been seen whole.
static uint32_t scope_id(const struct frames *stack, bool may_name, bool *is_final) {
  uint64_t key = mix(surroundings_key(), stack->layers_key);
  *is_final = true;
  if (!range_count && !stack->layer_count) return backward.scope;
  uint32_t id = recall(key);
  if (id) return id;
  id = define_scope(backward.scope, stack, may_name, is_final);
  if (*is_final) remember(key, id);
  return id;
}

// Between two nodes the engine adds up gradients, and that is charged to the
// node that made them. Another Python stack shows that the thread has left the engine.
static void follow_engine(uint32_t stack) {
  if (backward_depth) engine_stack = stack;
  else if (stack && stack != engine_stack) backward = (struct place){0};
}

// Apart, so that the common case needs little of the thread's stack.
__attribute__((noinline)) static struct place find_place(uint64_t key, bool may_name) {
  struct frames stack;
  read_frames(&stack);
  struct place found = {.stack = stack_id(&stack)};
  follow_engine(found.stack);
  bool is_final;
  found.scope = scope_id(&stack, may_name, &is_final);
  if (key && is_final) keep_recent_place(key, found);
  return found;
}

struct place allocsim_place(bool may_name_layers) {
  if (!allocsim_places_wanted || !allocsim_recording()) return (struct place){0};
  uint64_t key = glance_at_frames();
  if (key) key = recent_key(mix(mix(surroundings_key(), backward_depth ? 0 : engine_stack), key));
  struct place found;
  if (key && recent_place(key, &found)) follow_engine(found.stack);
  else found = find_place(key, may_name_layers);
  return (struct place){found.stack ? found.stack : backward.stack, found.scope};
}

// A node with no forward pass, such as AccumulateGrad, carries on where the last one was.
void allocsim_enter_backward(const struct place *forward, const char *node) {
  if (!backward_depth++) {
    struct frames stack;
    read_frames(&stack);
    engine_has_layers = stack.layer_count > 0;
  }
  if (!forward) return;
  backward.scope = child_node((struct node_record){.kind = RECORD_SCOPE, .scope_kind = SCOPE_BACKWARD, .parent = forward->scope});
  backward.stack = child_node((struct node_record){
      .kind = RECORD_FRAME, .parent = forward->stack, .name = allocsim_text(node), .file = allocsim_text("torch/autograd")});
}

void allocsim_leave_backward(void) {
  if (backward_depth) backward_depth--;
}

void forget_places(void) {
  for (int i = 0; i < range_count; i++) ranges[i]->text = 0;
  backward = (struct place){0};
  engine_stack = 0;
  forget_recent_places();
}
