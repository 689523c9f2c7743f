// The inside of a communicator.

#pragma once
#include <stdatomic.h>

#include "island.h"

enum { MOST_MEMBERS = 16, MOST_CALLS = 256, RING_BYTES = 1 << 16 };

typedef struct {
  _Atomic uint64_t written, taken;
  char data[RING_BYTES];
} Ring;

// In memory that all members map. Collectives have other rings than sends and receives.
typedef struct {
  _Atomic int joined, processes[MOST_MEMBERS];
  Ring rings[2][MOST_MEMBERS][MOST_MEMBERS];
} Board;

// Never freed, so that a late use is caught.
struct Comm {
  Board* board;
  int member, members, device, timeout;
  // The descriptor that the id names, if it is this member's to close, or -1.
  int file;
  _Atomic int status, running;
  atomic_bool is_interrupted, is_gone;
};

// Calls that make progress together.
typedef struct {
  Comm* comm;
  int length;
  Call calls[MOST_CALLS];
} Batch;

// A stream's work: sends and receives, or one collective.
void island_run(void* batch);
// The contents of this member's input or output. False if one that it needs is not device memory.
bool island_buffers(Comm* comm, const Call* call, const char** input, char** output);
