// A device address is one that the host cannot read or write, so a missing copy crashes.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "device.h"

#ifndef PINNED_OFFSET
// Nothing promises more alignment than malloc's.
#define PINNED_OFFSET 16
#endif
#define CAPACITY ((size_t)4 << 30)

typedef struct Block {
  struct Block* next;
  Space space;
  int device;
  char *address, *contents;
  size_t bytes;
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block* blocks;

static char* map(size_t bytes, int access) {
  char* start = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) standin_crash("out of address space");
  return start;
}

int standin_allocate(Space space, void** address, size_t bytes) {
  if (!bytes || standin_current() < 0) return INVALID;
  if (bytes > CAPACITY) return NO_MEMORY;
  Block* block = malloc(sizeof *block);
  char* contents = map(bytes + PINNED_OFFSET, PROT_READ | PROT_WRITE) + PINNED_OFFSET;
  memset(contents, 0xa5, bytes);
  *address = space == PINNED ? contents : map(bytes, PROT_NONE);
  pthread_mutex_lock(&lock);
  *block = (Block){blocks, space, standin_current(), *address, contents, bytes};
  blocks = block;
  pthread_mutex_unlock(&lock);
  return 0;
}

int standin_free(Space space, void* address) {
  if (standin_current() < 0) return INVALID;
  standin_await_idle(standin_current());
  pthread_mutex_lock(&lock);
  Block** link = &blocks;
  while (*link && (*link)->address != address) link = &(*link)->next;
  Block* block = *link;
  if (!block || block->space != space || block->device != standin_current())
    standin_crash("a free of something that the current device did not allocate");
  *link = block->next;
  pthread_mutex_unlock(&lock);
  munmap(block->contents - PINNED_OFFSET, block->bytes + PINNED_OFFSET);
  if (space == ON_DEVICE) munmap(block->address, block->bytes);
  free(block);
  return 0;
}

void* standin_resolve(Space space, const void* address, size_t bytes) {
  void* contents = NULL;
  pthread_mutex_lock(&lock);
  for (Block* block = blocks; block && !contents; block = block->next) {
    size_t offset = (uintptr_t)address - (uintptr_t)block->address;
    if (block->space == space && offset < block->bytes && bytes <= block->bytes - offset)
      contents = block->contents + offset;
  }
  pthread_mutex_unlock(&lock);
  return contents;
}

typedef struct {
  void* to;
  const void* from;
  Space to_space, from_space;
  size_t bytes;
} Copy;

static void copy(void* data) {
  Copy* copy = data;
  void* to = standin_resolve(copy->to_space, copy->to, copy->bytes);
  void* from = standin_resolve(copy->from_space, copy->from, copy->bytes);
  if (!to || !from) standin_crash("memory was freed before a copy of it ran");
  memmove(to, from, copy->bytes);
}

int standin_copy(Stream* stream, void* to, bool to_device, const void* from, bool from_device,
                 size_t bytes) {
  Copy job = {to, from, to_device ? ON_DEVICE : PINNED, from_device ? ON_DEVICE : PINNED, bytes};
  void* target = standin_resolve(job.to_space, to, bytes);
  const void* source = standin_resolve(job.from_space, from, bytes);
  if (target && source) return standin_enqueue(stream, copy, &job, sizeof job);
  if (!target && (to_device || standin_resolve(ON_DEVICE, to, 1))) return INVALID;
  if (!source && (from_device || standin_resolve(ON_DEVICE, from, 1))) return INVALID;
  // As in real runtimes, a copy of pageable memory waits for the stream.
  int status = standin_synchronize(stream);
  if (!status) memcpy(target ? target : to, source ? source : from, bytes);
  return status;
}
