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
  int file, name, lines;                          // PyCodeObject
} layouts[] = {
    {10, 24, NONE, 24, 32, 96, 352, NONE, 104, 112, 120},
    {11, 56, 8, 48, 32, 56, 72, 69, 112, 120, 136},
    {12, 56, 0, 8, 0, 56, 72, 70, 112, 120, 136},
    {13, 72, NONE, 8, 0, 56, 72, 70, 112, 120, 136},
    {14, 72, NONE, 8, 0, 56, 80, 74, 112, 120, 136},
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

bool learn_frame_layout(int minor_version, object *running_code) {
  for (size_t i = 0; i < COUNT(layouts); i++) {
    if (layouts[i].minor_version == minor_version) layout = &layouts[i];
  }
  readable = layout && top_frame() && reference(top_frame(), layout->code) == running_code;
  return readable;
}

void stop_reading_frames(void) { readable = false; }
void set_layer_code(object *code) { layer_code = code; }

static bool is_shim(const struct layout *at, const char *frame) {
  return at->owner != NONE && frame[at->owner] >= OWNED_BY_INTERPRETER;
}

// A dead code object's address is used again, so its parts go into the key too.
static uint64_t frame_key(const struct layout *at, const char *frame, const object *code) {
  uintptr_t parts = (uintptr_t)field(code, at->file) + ((uintptr_t)field(code, at->name) << 9) + ((uintptr_t)field(code, at->lines) << 18);
  return parts + ((uintptr_t)code << 27) + (uintptr_t)field(frame, at->instruction) * 0xff51afd7ed558ccd;
}

// Every event comes this way, so it keeps only a key of the stack.
void read_frames(struct frames *stack) {
  stack->key = stack->layer_count = 0;
  if (!readable) return;
  const struct layout at = *layout; // a copy stays in registers
  uint64_t key = 0;
  int count = 0;
  for (char *frame = top_frame(); frame && count < MAX_FRAMES; frame = field(frame, at.previous)) {
    if (is_shim(&at, frame)) continue;
    object *code = reference(frame, at.code);
    count++;
    key = mix(key, frame_key(&at, frame, code));
    object *self = code == layer_code ? reference(frame, at.locals) : NULL;
    if (self && stack->layer_count < MAX_LAYERS) stack->layers[stack->layer_count++] = self;
  }
  stack->key = key;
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
    if (!is_shim(layout, frame)) frames[count++] = frame;
  }
  uint32_t id = 0;
  for (uint64_t key = RECORD_FRAME; count--;) {
    object *code = reference(frames[count], layout->code);
    uint32_t parent = id;
    key = mix(key, frame_key(layout, frames[count], code));
    if ((id = recall(key))) continue;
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
