// Reads the calling thread's Python stack in place. Its frames cannot change
// while it is in C, so this needs no GIL; and the public API would make a frame
// object for each, which the collector counts.
#include "cpython.h"

enum { NONE = -1, OWNED_BY_INTERPRETER = 3 };

// Byte offsets in the structures of 64-bit CPython.
static const struct layout {
  int minor_version;
  int top, top_within;                            // PyThreadState, _PyCFrame
  int previous, code, instruction, locals, owner; // the frame
  int file, name;                                 // PyCodeObject
} layouts[] = {
    {10, 24, NONE, 24, 32, 96, 352, NONE, 104, 112},
    {11, 56, 8, 48, 32, 56, 72, 69, 112, 120},
    {12, 56, 0, 8, 0, 56, 72, 70, 112, 120},
    {13, 72, NONE, 8, 0, 56, 72, 70, 112, 120},
    {14, 72, NONE, 8, 0, 56, 80, 74, 112, 120},
    {15, 72, NONE, 8, 0, 56, 80, 74, 112, 120},
};

static const struct layout *layout;
static bool readable;
static object *layer_code;

static void *field(const void *base, int offset) { return *(void *const *)((const char *)base + offset); }

// From 3.14 a frame's references carry tags in their low bits.
static object *reference(const void *frame, int offset) { return (object *)((uintptr_t)field(frame, offset) & ~(uintptr_t)3); }

static char *top_frame(void) {
  void *thread = python.PyGILState_GetThisThreadState();
  char *top = thread ? field(thread, layout->top) : NULL;
  return top && layout->top_within != NONE ? field(top, layout->top_within) : top;
}

// A dead code object's address is used again, as for each cell of a notebook. Holding on
// to it would move the collector's count, so its death changes the keys of its address.
static uint32_t deaths[1 << 14];
static void (*destroy_code)(object *);

static uint32_t *deaths_at(const object *code) { return &deaths[(uintptr_t)code / 16 % COUNT(deaths)]; }
static uint64_t seen_key(const object *code) { return mix(mix(RECORD_FRAME, 0), (uintptr_t)code); }

static void on_code_death(object *code) {
  if (recall(seen_key(code))) {
    __atomic_add_fetch(deaths_at(code), 1, __ATOMIC_RELAXED);
    forget_recent_places();
  }
  destroy_code(code);
}

bool learn_frame_layout(int minor_version, object *running_code) {
  for (size_t i = 0; i < COUNT(layouts); i++) {
    if (layouts[i].minor_version == minor_version) layout = &layouts[i];
  }
  readable = layout && top_frame() && reference(top_frame(), layout->code) == running_code;
  if (readable && !destroy_code) {
    destroy_code = running_code->type->destroy;
    running_code->type->destroy = on_code_death;
  }
  return readable;
}

void stop_reading_frames(void) { readable = false; }
void set_layer_code(object *code) { layer_code = code; }

static bool is_interpreters_own(const struct layout *at, const char *frame) {
  return at->owner != NONE && frame[at->owner] >= OWNED_BY_INTERPRETER;
}

static uint64_t frame_key(const struct layout *at, const char *frame, const object *code) {
  uint64_t life = LOAD(*deaths_at(code));
  return ((uintptr_t)code << 16) + life + (uintptr_t)field(frame, at->instruction) * 0xff51afd7ed558ccd;
}

// Where the frames of the last glance lay, in whichever thread. These are only hints.
static const char *glanced[2 * MAX_FRAMES];
static size_t glanced_count;

// Each frame names the next, so a walk would wait for one line of memory after another.
static void prefetch_frames(void) {
  for (size_t i = LOAD(glanced_count); i--;) {
    const char *frame = LOAD(glanced[i]);
    __builtin_prefetch(frame);
    __builtin_prefetch(frame + 64);
  }
}

// Every event comes this way. So it reads nothing but the frames, and adds up their hashes, which need not wait for each other.
uint64_t glance_at_frames(void) {
  uint64_t key = RECORD_FRAME;
  if (!readable) return key;
  prefetch_frames();
  const struct layout at = *layout; // a copy stays in registers
  const object *layers = layer_code;
  size_t count = 0;
  for (const char *frame = top_frame(); frame; frame = field(frame, at.previous)) {
    if (count == COUNT(glanced)) return 0;
    STORE(glanced[count++], frame);
    object *subject = reference(frame, at.code);
    if (subject == layers) subject = reference(frame, at.locals);
    key += fold_product((uintptr_t)subject ^ count * 0x9e3779b97f4a7c15, (uintptr_t)field(frame, at.instruction) ^ 0xff51afd7ed558ccd);
  }
  STORE(glanced_count, count);
  return key;
}

void read_frames(struct frames *stack) {
  stack->key = stack->layers_key = stack->layer_count = 0;
  if (!readable) return;
  const struct layout at = *layout;
  uint64_t key = mix(RECORD_FRAME, 1); // far from define_stack's seed, or a count of deaths could make up the difference
  int count = 0;
  for (char *frame = top_frame(); frame && count < MAX_FRAMES; frame = field(frame, at.previous)) {
    if (is_interpreters_own(&at, frame)) continue;
    object *code = reference(frame, at.code);
    count++;
    key = mix(key, frame_key(&at, frame, code));
    object *self = code == layer_code ? reference(frame, at.locals) : NULL;
    if (!self || stack->layer_count == MAX_LAYERS) continue;
    stack->layers[stack->layer_count++] = self;
    stack->layers_key = mix(stack->layers_key, layer_key(self));
  }
  if (count) stack->key = key;
}

// Python's own encoder allocates, and so needs the GIL.
void copy_string(char *out, size_t size, object *string) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  char *last = out + size - 5;
  for (ssize_t i = 0, length = python.PyUnicode_GetLength(string); i < length && out <= last; i++) {
    uint32_t c = python.PyUnicode_ReadChar(string, i);
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    *out++ = leads[more] | c >> 6 * more;
    while (more--) *out++ = 0x80 | (c >> 6 * more & 0x3f);
  }
  *out = 0;
}

static uint32_t string_id(object *string) {
  char text[1024];
  copy_string(text, sizeof text, string);
  return allocsim_text(text);
}

static int line_of(const char *frame, object *code) {
  if (layout->minor_version == 10) return python.PyCode_Addr2Line(code, *(const int *)(frame + layout->instruction) * 2);
  return python.PyCode_Addr2Line(code, (char *)field(frame, layout->instruction) - ((const char *)code + code->type->basic_size));
}

// Writes the frames that no earlier stack began with.
static uint32_t define_stack(void) {
  char *frames[MAX_FRAMES];
  int count = 0;
  for (char *frame = top_frame(); frame && count < MAX_FRAMES; frame = field(frame, layout->previous)) {
    if (!is_interpreters_own(layout, frame)) frames[count++] = frame;
  }
  uint32_t id = 0;
  for (uint64_t key = RECORD_FRAME; count--;) {
    object *code = reference(frames[count], layout->code);
    uint32_t parent = id;
    key = mix(key, frame_key(layout, frames[count], code));
    if ((id = recall(key))) continue;
    remember(seen_key(code), 1);
    id = define_node((struct node_record){.kind = RECORD_FRAME,
                                          .parent = parent,
                                          .name = string_id(field(code, layout->name)),
                                          .file = string_id(field(code, layout->file)),
                                          .line = line_of(frames[count], code)});
    remember(key, id);
  }
  return id;
}

uint32_t stack_id(const struct frames *stack) {
  if (!stack->key) return 0;
  uint32_t id = recall(stack->key);
  if (!id) remember(stack->key, id = define_stack());
  return id;
}
