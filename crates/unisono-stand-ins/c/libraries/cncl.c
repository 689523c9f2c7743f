// Cambricon's library, which has no f64, average, gather or scatter.

#include "island.h"

enum { REINIT = 0x71, ASYNC_IN_PROGRESS = 0x06, ASYNC_ERROR = 0x16 };

typedef struct {
  char data[128];
  uint64_t hash;
} CliqueId;

static Type type_of(int code) {
  static const Type TYPES[][4] = {
      {F16, BF16, F32, NO_TYPE}, {I8, NO_TYPE, I32, I64}, {U8, NO_TYPE, U32, U64}};
  int family = code / 16 - 1, width = code % 16;
  return family >= 0 && family < 3 && width < 4 ? TYPES[family][width] : NO_TYPE;
}

#define SUBMIT(kind, input, output, op, root) \
  island_submit(__func__, comm, queue,        \
                (Call){kind, input, output, count, type_of(type), op < AVG ? op : NO_OP, root})

const char* cnclGetErrorStr(int code) { return code ? "some error" : "success"; }

// The fault `version=MINOR` makes it another one.
int cnclGetLibVersion(int* major, int* minor, int* patch) {
  int other = standin_fault(standin_current(), "version");
  *major = 1, *minor = other ? other : 25, *patch = 0;
  return 0;
}

int cnclGetCliqueId(CliqueId* id) {
  FAULT();
  return island_create_id(id, sizeof *id);
}

int cnclInitComms(Comm** comms, int count, const int* devices, const int* members, int size,
                  CliqueId* id) {
  FAULT();
  int before = standin_current(), status = 0;
  for (int index = 0; index < count && !status; index++) {
    standin_select(devices[index]);
    status = island_join(&comms[index], id, sizeof *id, members[index], size);
  }
  standin_select(before);
  if (!status && island_neighbours(comms[0]) != count) return REINIT;
  for (int index = 0; index < count && !status; index++) island_await_others(comms[index]);
  return status;
}

// A healthy communicator answers either way.
int cnclGetCommAsyncError(Comm* comm) {
  return island_status(comm) ? ASYNC_ERROR : island_member(comm) % 2 * ASYNC_IN_PROGRESS;
}

int cnclAbortComm(Comm* comm) {
  FAULT();
  return island_abort(comm);
}

int cnclFreeComm(Comm* comm) {
  FAULT();
  return island_destroy(comm);
}

int cnclGroupStart(void) { return island_group_start(); }

int cnclGroupEnd(void) { return island_group_end(); }

int cnclSend(void* buffer, size_t count, int type, int peer, Comm* comm, Stream* queue) {
  return SUBMIT(SEND, buffer, NULL, SUM, peer);
}

int cnclRecv(void* buffer, size_t count, int type, int peer, Comm* comm, Stream* queue) {
  return SUBMIT(RECV, NULL, buffer, SUM, peer);
}

int cnclBroadcast(const void* from, void* to, size_t count, int type, int root, Comm* comm,
                  Stream* queue) {
  return from ? SUBMIT(BROADCAST, from, to, SUM, root) : BAD_ARGUMENT;
}

int cnclReduce(const void* from, void* to, size_t count, int type, Op op, int root, Comm* comm,
               Stream* queue) {
  return SUBMIT(REDUCE, from, to, op, root);
}

int cnclAllReduce(const void* from, void* to, size_t count, int type, Op op, Comm* comm,
                  Stream* queue) {
  return SUBMIT(ALL_REDUCE, from, to, op, 0);
}

int cnclReduceScatter(const void* from, void* to, size_t count, int type, Op op, Comm* comm,
                      Stream* queue) {
  return SUBMIT(REDUCE_SCATTER, from, to, op, 0);
}

int cnclAllGather(const void* from, void* to, size_t count, int type, Comm* comm, Stream* queue) {
  return SUBMIT(ALL_GATHER, from, to, SUM, 0);
}

int cnclAlltoAll(const void* from, void* to, size_t count, int type, Comm* comm, Stream* queue) {
  return from == to ? BAD_ARGUMENT : SUBMIT(ALL_TO_ALL, from, to, SUM, 0);
}
