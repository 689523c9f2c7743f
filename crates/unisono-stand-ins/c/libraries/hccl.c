// Huawei's library, which has no abort, group, average or gather. A call that waits ends only after
// HCCL_EXEC_TIMEOUT seconds, or those of the fault `timeout`.

#include <stdlib.h>

#include "island.h"

enum { ROOT_INFO_BYTES = 4108, NOT_SUPPORT = 5, DEFAULT_TIMEOUT = 1836 };

typedef struct {
  int is_receive;
  void* buffer;
  uint64_t count;
  int type;
  uint32_t peer;
} Item;

static Type type_of(unsigned code) {
  static const Type TYPES[] = {I8, NO_TYPE, I32, F16, F32, I64, U64, U8, NO_TYPE, U32, F64, BF16};
  return code < sizeof TYPES / sizeof *TYPES ? TYPES[code] : NO_TYPE;
}

static bool can_reduce(Type type, Op op) {
  if (type == BF16) return op != PROD && op < AVG && !standin_fault(standin_current(), "old-chip");
  return op < AVG && (type == I8 || type == I32 || type == I64 || type == F16 || type == F32);
}

#define SUBMIT(kind, input, output, op, root) \
  island_submit(__func__, comm, stream, (Call){kind, input, output, count, type_of(type), op, root})

const char* HcclGetErrorString(int code) { return code ? "some error" : "success"; }

int HcclGetRootInfo(void* info) {
  FAULT();
  return standin_current() < 0 ? BAD_USAGE : island_create_id(info, ROOT_INFO_BYTES);
}

int HcclCommInitRootInfo(uint32_t members, const void* info, uint32_t member, Comm** comm) {
  FAULT();
  if (standin_current() < 0) return BAD_USAGE;
  int status = island_join(comm, info, ROOT_INFO_BYTES, member, members);
  if (status) return status;
  const char* setting = getenv("HCCL_EXEC_TIMEOUT");
  int timeout = standin_fault(standin_current(), "timeout");
  island_set_timeout(*comm, timeout ? timeout : setting ? atoi(setting) : DEFAULT_TIMEOUT);
  island_await_others(*comm);
  return 0;
}

int HcclGetCommAsyncError(Comm* comm, int* status) {
  *status = island_status(comm);
  return 0;
}

int HcclCommDestroy(Comm* comm) {
  FAULT();
  return island_destroy(comm);
}

// Like the real one, it does not keep to the order of the list.
int HcclBatchSendRecv(Item* items, uint32_t length, Comm* comm, Stream* stream) {
  int status = island_group_start();
  for (uint32_t step = 0; step < length && !status; step++) {
    Item item = items[island_member(comm) % 2 ? step : length - 1 - step];
    uint64_t count = item.count;
    int type = item.type;
    status = SUBMIT(item.is_receive ? RECV : SEND, item.buffer, item.buffer, SUM, item.peer);
  }
  int ended = island_group_end();
  return status ? status : ended;
}

int HcclBroadcast(void* buffer, uint64_t count, int type, uint32_t root, Comm* comm,
                  Stream* stream) {
  return SUBMIT(BROADCAST, buffer, buffer, SUM, root);
}

int HcclScatter(void* send, void* receive, uint64_t count, int type, uint32_t root, Comm* comm,
                Stream* stream) {
  return SUBMIT(SCATTER, send, receive, SUM, root);
}

int HcclAllReduce(void* send, void* receive, uint64_t count, int type, Op op, Comm* comm,
                  Stream* stream) {
  return can_reduce(type_of(type), op) ? SUBMIT(ALL_REDUCE, send, receive, op, 0) : NOT_SUPPORT;
}

int HcclReduceScatter(void* send, void* receive, uint64_t count, int type, Op op, Comm* comm,
                      Stream* stream) {
  return can_reduce(type_of(type), op) ? SUBMIT(REDUCE_SCATTER, send, receive, op, 0) : NOT_SUPPORT;
}

int HcclAllGather(void* send, void* receive, uint64_t count, int type, Comm* comm, Stream* stream) {
  return SUBMIT(ALL_GATHER, send, receive, SUM, 0);
}

int HcclAlltoAll(const void* send, uint64_t count, int type, const void* receive,
                 uint64_t receive_count, int receive_type, Comm* comm, Stream* stream) {
  if (send == receive || count != receive_count || type != receive_type) return BAD_ARGUMENT;
  return SUBMIT(ALL_TO_ALL, send, (void*)receive, SUM, 0);
}
