// A cache of places by a key that is quick to make. Between two events the program pushes much of ours out of the
// processor's caches and TLB, so a lookup in a hash table costs more than all else. But programs repeat themselves.
// Places therefore lie in the order in which they first came, and each names the one that followed it last time.
#include <string.h>

#include "hook.h"

enum { SLOTS = 1 << 16 };

// Threads share the slots without a lock. The key is stored mixed with the place, so a torn slot matches nothing.
static struct slot {
  uint64_t check, place;
  uint16_t next;
} slots[SLOTS];
static uint16_t slot_by_key[4 * SLOTS], newest; // the oldest slot is used again when newest wraps around
static uint64_t epoch;
static THREAD_LOCAL uint16_t last;

uint64_t recent_key(uint64_t key) { return mix(key, LOAD(epoch)); }

void forget_recent_places(void) { __atomic_add_fetch(&epoch, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED); }

static bool holds(uint16_t at, uint64_t key, struct place *found) {
  uint64_t place = LOAD(slots[at].place);
  memcpy(found, &place, sizeof place);
  return (LOAD(slots[at].check) ^ mix(0, place)) == key;
}

static void move_to(uint16_t at) {
  STORE(slots[last].next, at);
  last = at;
  __builtin_prefetch(&slots[at] + 4);
}

bool recent_place(uint64_t key, struct place *found) {
  if (holds(last, key, found)) return true;
  uint16_t at = LOAD(slots[last].next);
  if (!holds(at, key, found) && !holds(at = LOAD(slot_by_key[key % COUNT(slot_by_key)]), key, found)) return false;
  move_to(at);
  return true;
}

void keep_recent_place(uint64_t key, struct place kept) {
  uint16_t at = __atomic_add_fetch(&newest, 1, __ATOMIC_RELAXED);
  uint64_t place;
  memcpy(&place, &kept, sizeof place);
  STORE(slots[at].place, place);
  STORE(slots[at].check, key ^ mix(0, place));
  STORE(slot_by_key[key % COUNT(slot_by_key)], at);
  move_to(at);
}
