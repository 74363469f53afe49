// The ledger of who holds what is a file that every process maps.
#include "machine.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct account {
  atomic_int pid;
  _Atomic int64_t bytes[MAX_GPUS];
} *ledger;

__attribute__((constructor)) static void open_ledger(void) {
  size_t size = MAX_PROCESSES * sizeof *ledger;
  int fd = open(LEDGER, O_RDWR | O_CREAT, 0600);
  if (fd < 0 || ftruncate(fd, size) != 0 ||
      (ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
    perror(LEDGER);
    abort();
  }
  close(fd);
}

int64_t setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  return text && *text ? atoll(text) : otherwise;
}

int gpu_count(void) {
  int count = setting("STANDIN_DEVICES", 2);
  return count < MAX_GPUS ? count : MAX_GPUS;
}

int64_t gpu_capacity(void) { return setting("STANDIN_CAPACITY", 4LL << 30); }

static bool alive(int pid) { return pid != 0 && kill(pid, 0) == 0; }

int64_t held(int slot, int gpu, int *pid) {
  *pid = ledger[slot].pid;
  return alive(*pid) ? ledger[slot].bytes[gpu] : 0;
}

int64_t gpu_free(int gpu) {
  int64_t left = gpu_capacity();
  for (int slot = 0, pid; slot < MAX_PROCESSES; slot++) left -= held(slot, gpu, &pid);
  return left;
}

static struct account *own_account(void) {
  static struct account *own;
  if (own && own->pid == getpid()) return own;
  for (own = ledger; own < ledger + MAX_PROCESSES; own++) {
    int last = own->pid;
    if (alive(last) || !atomic_compare_exchange_strong(&own->pid, &last, getpid())) continue;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) own->bytes[gpu] = 0;
    return own;
  }
  abort();
}

bool charge(int gpu, int64_t bytes) {
  if (bytes > 0 && bytes > gpu_free(gpu)) return false;
  own_account()->bytes[gpu] += bytes;
  return true;
}
