// Meeting, enqueuing and ending. An id names a file without a name, through /proc.

#define _GNU_SOURCE
#include "comm.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
  int process, file;
} Id;

static _Thread_local struct {
  int depth;
  Stream* stream;
  Batch batch;
} group;

int island_create_id(void* id, size_t bytes) {
  Id own = {getpid(), memfd_create("island", MFD_CLOEXEC)};
  if (own.file < 0 || ftruncate(own.file, sizeof(Board))) return SYSTEM_ERROR;
  for (size_t index = 0; index < bytes; index++) ((char*)id)[index] = (char)(index | 1);
  memcpy(id, &own, sizeof own);
  return 0;
}

int island_join(Comm** comm, const void* id, size_t bytes, int member, int members) {
  if (member < 0 || member >= members || members > MOST_MEMBERS) return BAD_ARGUMENT;
  for (size_t index = sizeof(Id); index < bytes; index++)
    if (((const char*)id)[index] != (char)(index | 1)) return BAD_ARGUMENT;
  Id theirs;
  memcpy(&theirs, id, sizeof theirs);
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", theirs.process, theirs.file);
  int file = open(path, O_RDWR | O_CLOEXEC);
  Board* board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (file >= 0) close(file);
  if (board == MAP_FAILED) return SYSTEM_ERROR;
  *comm = malloc(sizeof **comm);
  bool is_own = member == 0 && theirs.process == getpid();
  **comm = (Comm){board, member, members, standin_current(), .file = is_own ? theirs.file : -1};
  board->processes[member] = getpid();
  board->joined++;
  return 0;
}

void island_await_others(Comm* comm) {
  while (comm->board->joined < comm->members) usleep(500);
  if (comm->file >= 0) close(comm->file);
}

int island_neighbours(Comm* comm) {
  int count = 0;
  for (int member = 0; member < comm->members; member++)
    count += comm->board->processes[member] == getpid();
  return count;
}

static Comm* live(Comm* comm) {
  if (comm->is_gone) standin_crash("a communicator was used after its end");
  return comm;
}

void island_set_timeout(Comm* comm, int seconds) { comm->timeout = seconds; }

int island_member(Comm* comm) { return live(comm)->member; }

int island_device(Comm* comm) { return live(comm)->device; }

int island_status(Comm* comm) {
  int fault = standin_fault(island_device(comm), "async");
  return fault ? fault : comm->status;
}

int island_group_start(void) {
  group.depth++;
  return 0;
}

int island_group_end(void) {
  if (!group.depth) return BAD_USAGE;
  if (--group.depth || !group.batch.length) return 0;
  size_t bytes = offsetof(Batch, calls) + group.batch.length * sizeof(Call);
  int status = standin_enqueue(group.stream, island_run, &group.batch, bytes);
  group.batch.length = 0;
  return status ? BAD_ARGUMENT : 0;
}

int island_submit(const char* name, Comm* comm, Stream* stream, Call call) {
  int fault = standin_fault(island_device(comm), name);
  while (fault == HANG && !comm->is_interrupted) usleep(500);
  if (fault) return fault == HANG ? INTERNAL_ERROR : fault;

  const char* input;
  char* output;
  if (call.type >= NO_TYPE || call.op >= NO_OP || call.root < 0 || call.root >= comm->members)
    return BAD_ARGUMENT;
  if (!island_buffers(comm, &call, &input, &output)) return BAD_ARGUMENT;
  if (standin_current() != comm->device || comm->is_interrupted) return BAD_USAGE;
  // A group here holds only sends and receives, of one communicator and stream.
  bool fits = group.batch.comm == comm && group.stream == stream && group.batch.length < MOST_CALLS;
  if ((group.depth && call.kind > RECV) || (group.batch.length && !fits)) return BAD_USAGE;

  island_group_start();
  group.batch.comm = comm;
  group.stream = stream;
  group.batch.calls[group.batch.length++] = call;
  return island_group_end();
}

int island_interrupt(Comm* comm) {
  live(comm)->is_interrupted = true;
  return 0;
}

int island_abort(Comm* comm) {
  island_interrupt(comm);
  while (comm->running) usleep(200);
  comm->is_gone = true;
  return munmap(comm->board, sizeof(Board)) ? SYSTEM_ERROR : 0;
}

int island_destroy(Comm* comm) {
  standin_await_idle(island_device(comm));
  return island_abort(comm);
}
