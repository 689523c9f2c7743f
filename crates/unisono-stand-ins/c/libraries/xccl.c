// Kunlunxin's library, which has no average, gather, scatter or query of errors.

#include <bkcl.h>

#include "island.h"

static Type type_of(BKCLDataType type) {
  static const Type TYPES[] = {F32, F16, F64, I64, I32, U8, BF16};
  return type >= BKCL_FLOAT && type <= BKCL_BFLOAT16 ? TYPES[type - BKCL_FLOAT] : NO_TYPE;
}

static Op op_of(BKCLOp op) {
  static const Op OPS[] = {MIN, PROD, SUM, MAX};
  return op >= BKCL_MIN && op <= BKCL_MAX ? OPS[op - BKCL_MIN] : NO_OP;
}

#define SUBMIT(kind, from, to, op, root) \
  island_submit(__func__, comm, stream, (Call){kind, from, to, count, type_of(type), op, root})

BKCLResult_t bkcl_get_unique_id(BKCLUniqueId* id) {
  FAULT();
  return island_create_id(id, sizeof *id);
}

BKCLResult_t bkcl_init_rank(Comm** comm, int member, int members, BKCLUniqueId* id) {
  FAULT();
  int status = island_join(comm, id, sizeof *id, member, members);
  if (!status) island_await_others(*comm);
  return status;
}

BKCLResult_t bkcl_destroy_context(Comm* comm) {
  FAULT();
  return island_destroy(comm);
}

BKCLResult_t bkcl_comm_abort(Comm* comm) {
  FAULT();
  return island_abort(comm);
}

BKCLResult_t bkcl_group_start(void) { return island_group_start(); }

BKCLResult_t bkcl_group_end(void) { return island_group_end(); }

BKCLResult_t bkcl_send(Comm* comm, const void* from, size_t count, int peer, BKCLDataType type,
                       XPUStream stream) {
  return SUBMIT(SEND, from, NULL, SUM, peer);
}

BKCLResult_t bkcl_recv(Comm* comm, void* to, size_t count, int peer, BKCLDataType type,
                       XPUStream stream) {
  return SUBMIT(RECV, NULL, to, SUM, peer);
}

BKCLResult_t bkcl_broadcast(Comm* comm, const void* from, void* to, size_t count, BKCLDataType type,
                            int root, XPUStream stream) {
  return from ? SUBMIT(BROADCAST, from, to, SUM, root) : BAD_ARGUMENT;
}

BKCLResult_t bkcl_all_gather(Comm* comm, const void* from, size_t count, void* to,
                             BKCLDataType type, XPUStream stream) {
  return SUBMIT(ALL_GATHER, from, to, SUM, 0);
}

BKCLResult_t bkcl_all_to_all(Comm* comm, const void* from, size_t count, void* to,
                             BKCLDataType type, XPUStream stream) {
  return SUBMIT(ALL_TO_ALL, from, to, SUM, 0);
}

BKCLResult_t bkcl_all_reduce(Comm* comm, const void* from, void* to, size_t count,
                             BKCLDataType type, BKCLOp op, XPUStream stream) {
  return SUBMIT(ALL_REDUCE, from, to, op_of(op), 0);
}

BKCLResult_t bkcl_reduce_scatter(Comm* comm, const void* from, void* to, size_t count,
                                 BKCLDataType type, BKCLOp op, XPUStream stream) {
  return SUBMIT(REDUCE_SCATTER, from, to, op_of(op), 0);
}
