// Texts, frames and scopes are written once and then named by id.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hook.h"

struct entry {
  uint64_t key;
  uint32_t id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *table;
static size_t capacity, used;
static uint32_t last_id;

static struct entry *find(struct entry *entries, size_t size, uint64_t key) {
  size_t i = key & (size - 1);
  while (entries[i].id && entries[i].key != key) i = (i + 1) & (size - 1);
  return &entries[i];
}

static bool grow(void) {
  size_t size = capacity ? 2 * capacity : 4096;
  struct entry *entries = calloc(size, sizeof *entries);
  if (!entries) return false;
  for (size_t i = 0; i < capacity; i++) {
    if (table[i].id) *find(entries, size, table[i].key) = table[i];
  }
  free(table);
  table = entries;
  capacity = size;
  return true;
}

uint32_t recall(uint64_t key) {
  pthread_mutex_lock(&lock);
  uint32_t id = capacity ? find(table, capacity, key)->id : 0;
  pthread_mutex_unlock(&lock);
  return id;
}

// Two threads may define one thing twice, which costs a record and harms nothing.
void remember(uint64_t key, uint32_t id) {
  pthread_mutex_lock(&lock);
  if (id && (2 * used < capacity || grow())) {
    *find(table, capacity, key) = (struct entry){key, id};
    used++;
  }
  pthread_mutex_unlock(&lock);
}

// For the child of a fork, where the table may be half updated.
void forget_symbols(void) {
  pthread_mutex_init(&lock, NULL);
  table = NULL;
  capacity = used = 0;
}

static uint32_t new_id(void) { return __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED); }

uint32_t define_text(const char *bytes, size_t length) {
  if (!length || !allocsim_recording()) return 0;
  struct text_record piece = {.kind = RECORD_TEXT, .id = new_id()};
  for (size_t done = 0; done < length; done += piece.length) {
    piece.length = length - done < TEXT_BYTES ? length - done : TEXT_BYTES;
    memcpy(piece.bytes, bytes + done, piece.length);
    append_bytes(&piece, sizeof piece);
  }
  return piece.id;
}

uint64_t hash_text(const char *text) {
  uint64_t hash = RECORD_TEXT;
  while (*text) hash = mix(hash, (unsigned char)*text++);
  return hash;
}

uint32_t allocsim_text(const char *text) {
  uint64_t key = hash_text(text);
  uint32_t id = recall(key);
  if (!id) remember(key, id = define_text(text, strlen(text)));
  return id;
}

uint32_t define_node(struct node_record node) {
  node.id = new_id();
  return append_bytes(&node, sizeof node) ? node.id : 0;
}

// child_node is define_node for a node that may be known already.
uint32_t child_node(struct node_record node) {
  uint64_t key = mix(mix(node.kind << 8 | node.scope_kind, (uint64_t)node.parent << 32), node.name);
  key = mix(key, (uint64_t)node.file << 32 | (uint32_t)node.line);
  uint32_t id = recall(key);
  if (!id) remember(key, id = define_node(node));
  return id;
}
