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

static int instruction_offset(const char *frame, const object *code) {
  if (layout->minor_version == 10) return *(const int *)(frame + layout->instruction) * 2;
  return (char *)field(frame, layout->instruction) - ((const char *)code + code->type->basic_size);
}

void read_frames(struct frames *stack) {
  stack->count = stack->layer_count = 0;
  if (!readable) return;
  for (char *frame = top_frame(); frame && stack->count < MAX_FRAMES; frame = field(frame, layout->previous)) {
    if (layout->owner != NONE && frame[layout->owner] >= OWNED_BY_INTERPRETER) continue;
    object *code = reference(frame, layout->code);
    stack->frames[stack->count++] = (struct frame){code, instruction_offset(frame, code)};
    object *self = code == layer_code ? reference(frame, layout->locals) : NULL;
    if (self && stack->layer_count < MAX_LAYERS) stack->layers[stack->layer_count++] = self;
  }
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

// A dead code object's address is used again, so its parts go into the key too.
static uint64_t frame_key(uint64_t caller, struct frame frame) {
  uintptr_t parts = (uintptr_t)field(frame.code, layout->file) * 31 + (uintptr_t)field(frame.code, layout->name) * 8191 +
                    (uintptr_t)field(frame.code, layout->lines) * 524287;
  return mix(caller, mix((uintptr_t)frame.code ^ (uint64_t)frame.offset << 47, parts));
}

uint32_t stack_id(const struct frames *stack) {
  uint64_t keys[MAX_FRAMES], key = RECORD_FRAME;
  for (int i = stack->count - 1; i >= 0; i--) keys[i] = key = frame_key(key, stack->frames[i]);
  uint32_t id = 0;
  int unknown = 0;
  while (unknown < stack->count && !(id = recall(keys[unknown]))) unknown++;
  while (unknown--) {
    struct frame frame = stack->frames[unknown];
    id = define_node((struct node_record){.kind = RECORD_FRAME,
                                          .parent = id,
                                          .name = string_id(field(frame.code, layout->name)),
                                          .file = string_id(field(frame.code, layout->file)),
                                          .line = python.PyCode_Addr2Line(frame.code, frame.offset)});
    remember(keys[unknown], id);
  }
  return id;
}
