/* Unisono's calls as non-blocking ones of MPI's, so that waiting for them can be given up. */

#include "island.h"

enum { SPIN_NANOSECONDS = 200000, LONGEST_NAP_NANOSECONDS = 1000000 };

#define START(function, ...) CALL(function, __VA_ARGS__, island->comm, request)

static MPI_Datatype mpi_type(int32_t type) {
  switch (type) {
    case UNISONO_ISLAND_I8: return MPI_INT8_T;
    case UNISONO_ISLAND_U8: return MPI_UINT8_T;
    case UNISONO_ISLAND_I32: return MPI_INT32_T;
    case UNISONO_ISLAND_U32: return MPI_UINT32_T;
    case UNISONO_ISLAND_I64: return MPI_INT64_T;
    case UNISONO_ISLAND_U64: return MPI_UINT64_T;
    case UNISONO_ISLAND_F32: return MPI_FLOAT;
    case UNISONO_ISLAND_F64: return MPI_DOUBLE;
    default: return MPI_DATATYPE_NULL;
  }
}

static MPI_Op mpi_op(int32_t op) {
  switch (op) {
    case UNISONO_ISLAND_SUM: return MPI_SUM;
    case UNISONO_ISLAND_PROD: return MPI_PROD;
    case UNISONO_ISLAND_MAX: return MPI_MAX;
    case UNISONO_ISLAND_MIN: return MPI_MIN;
    case UNISONO_ISLAND_BIT_AND: return MPI_BAND;
    case UNISONO_ISLAND_BIT_OR: return MPI_BOR;
    case UNISONO_ISLAND_BIT_XOR: return MPI_BXOR;
    default: return MPI_OP_NULL;
  }
}

int32_t offers(const UnisonoIsland *island, int32_t collective, int32_t type, int32_t op) {
  (void)island;
  if (collective > UNISONO_ISLAND_ALL_TO_ALL) return false;
  if (mpi_type(type) == MPI_DATATYPE_NULL || mpi_op(op) == MPI_OP_NULL) return false;
  /* Releases in wide use compare unsigned integers as signed, and saturate sums of bytes. */
  if (op == UNISONO_ISLAND_MAX || op == UNISONO_ISLAND_MIN)
    return type != UNISONO_ISLAND_U8 && type != UNISONO_ISLAND_U32 && type != UNISONO_ISLAND_U64;
  const bool reduces = collective == UNISONO_ISLAND_REDUCE ||
                       collective == UNISONO_ISLAND_ALL_REDUCE ||
                       collective == UNISONO_ISLAND_REDUCE_SCATTER;
  return !(reduces && op == UNISONO_ISLAND_SUM && element_bytes(type) == 1);
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ll + time.tv_nsec;
}

/* MPI only works while it is polled, so a nap is a small part of the time waited so far. */
static UnisonoIslandStatus go_on_waiting(UnisonoIsland *island, int64_t since) {
  if (island->is_aborted || is_exiting()) return UNISONO_ISLAND_ABORTED;
  const int64_t waited = now() - since;
  const long nap = waited / 16 < LONGEST_NAP_NANOSECONDS ? waited / 16 : LONGEST_NAP_NANOSECONDS;
  if (waited > SPIN_NANOSECONDS) nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
  return UNISONO_ISLAND_OK;
}

static UnisonoIslandStatus start_tile(UnisonoIsland *island, const Tile *tile,
                                      UnisonoIslandError *error) {
  char *in = island->staging.in, *out = island->staging.out;
  const int count = tile->count, root = tile->call->root;
  MPI_Datatype type = mpi_type(tile->call->type);
  MPI_Op op = mpi_op(tile->call->op);
  MPI_Request *request = island->requests;
  switch (tile->call->collective) {
    case UNISONO_ISLAND_BROADCAST: return START(MPI_Ibcast, in, count, type, root);
    case UNISONO_ISLAND_GATHER: return START(MPI_Igather, in, count, type, out, count, type, root);
    case UNISONO_ISLAND_SCATTER:
      return START(MPI_Iscatter, in, count, type, out, count, type, root);
    case UNISONO_ISLAND_REDUCE: return START(MPI_Ireduce, in, out, count, type, op, root);
    case UNISONO_ISLAND_ALL_REDUCE: return START(MPI_Iallreduce, in, out, count, type, op);
    case UNISONO_ISLAND_ALL_GATHER: return START(MPI_Iallgather, in, count, type, out, count, type);
    case UNISONO_ISLAND_REDUCE_SCATTER:
      return START(MPI_Ireduce_scatter_block, in, out, count, type, op);
    case UNISONO_ISLAND_ALL_TO_ALL: return START(MPI_Ialltoall, in, count, type, out, count, type);
    default: return report(error, UNISONO_ISLAND_FAILED, "a send or receive among collectives");
  }
}

static UnisonoIslandStatus run_collective(UnisonoIsland *island, const UnisonoIslandCall *call,
                                          UnisonoIslandError *error) {
  for (Tile tile = {.call = call}; stage_next(&island->staging, &tile);) {
    UnisonoIslandStatus status = start_tile(island, &tile, error);
    int has_ended = false;
    for (const int64_t since = now(); !status && !has_ended;) {
      status = go_on_waiting(island, since);
      if (!status) status = CALL(MPI_Test, island->requests, &has_ended, MPI_STATUS_IGNORE);
    }
    if (status) return status;
    deliver(&island->staging, &tile);
  }
  return UNISONO_ISLAND_OK;
}

/* Ends the lane's tile if MPI has, and starts its next. `tiles` counts those that have ended. */
static UnisonoIslandStatus advance(UnisonoIsland *island, int number,
                                   const UnisonoIslandCall *calls, size_t count, size_t *tiles,
                                   UnisonoIslandError *error) {
  const Staging *staging = &island->staging;
  const int peer = number % staging->members;
  const bool sends = number < staging->members;
  char *room = staging->in + number * staging->tile_bytes;
  Lane *lane = &island->lanes[number];
  MPI_Request *request = &island->requests[number];

  if (*request != MPI_REQUEST_NULL) {
    int has_ended, bytes;
    MPI_Status message;
    UnisonoIslandStatus status = CALL(MPI_Test, request, &has_ended, &message);
    if (status || !has_ended) return status;
    if (!sends) {
      MPI_Get_count(&message, MPI_BYTE, &bytes);
      if (bytes != lane->bytes)
        return report(error, UNISONO_ISLAND_FAILED, "member %d sent another length", peer);
      memcpy((char *)calls[lane->call].output + lane->moved, room, bytes);
    }
    ++*tiles;
    lane->moved += lane->bytes;
    if (lane->moved == calls[lane->call].count) *lane = (Lane){.call = lane->call + 1};
  }

  for (; lane->call < count; lane->call++) {
    const UnisonoIslandCall *call = &calls[lane->call];
    if (call->root != peer || (call->input != NULL) != sends) continue;
    const uint64_t left = call->count - lane->moved;
    lane->bytes = left < staging->tile_bytes ? left : staging->tile_bytes;
    /* With room for any tile, since MPICH reports a truncation to MPI_COMM_WORLD's handler. */
    if (!sends) return START(MPI_Irecv, room, staging->tile_bytes, MPI_BYTE, peer, 0);
    memcpy(room, (const char *)call->input + lane->moved, lane->bytes);
    return START(MPI_Isend, room, lane->bytes, MPI_BYTE, peer, 0);
  }
  return UNISONO_ISLAND_OK;
}

static UnisonoIslandStatus run_messages(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                        size_t count, UnisonoIslandError *error) {
  const int lanes = 2 * island->staging.members;
  memset(island->lanes, 0, lanes * sizeof(Lane));
  for (int64_t since = now();;) {
    bool has_ended = true;
    size_t tiles = 0;
    UnisonoIslandStatus status = go_on_waiting(island, since);
    for (int number = 0; number < lanes && !status; number++) {
      status = advance(island, number, calls, count, &tiles, error);
      has_ended &= island->lanes[number].call == count;
    }
    if (status || has_ended) return status;
    if (tiles > 0) since = now();
  }
}

UnisonoIslandStatus run_calls(UnisonoIsland *island, const UnisonoIslandCall *calls, size_t count,
                              UnisonoIslandError *error) {
  if (calls->collective == UNISONO_ISLAND_SEND_RECV)
    return run_messages(island, calls, count, error);
  UnisonoIslandStatus status = UNISONO_ISLAND_OK;
  for (size_t i = 0; i < count && !status; i++) status = run_collective(island, &calls[i], error);
  return status;
}
