/* The island plugin for Kunlunxin's XCCL, whose constants only its own header has. This is also
 * valid C++, in case that header is nothing else. */

#include <bkcl.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "../common/outcome.h"

/* How long a call may stay in the library before an abort takes it to be waiting for a peer. */
enum { GRACE_SECONDS = 2 };

struct UnisonoIsland {
  BKCLContext_t context;
  /* Held while the library has the context, which an abort may free. */
  pthread_mutex_t in_use;
  bool is_aborted, has_failed;
};

#define CALL(function, ...) checked(#function, function(__VA_ARGS__), error)

static UnisonoIslandStatus checked(const char *function, BKCLResult_t code,
                                   UnisonoIslandError *error) {
  if (code == BKCL_SUCCESS) return UNISONO_ISLAND_OK;
  return report(error, UNISONO_ISLAND_FAILED, "XCCL's %s failed with code %d", function, (int)code);
}

static bool find_type(int32_t type, BKCLDataType *found) {
  switch (type) {
    case UNISONO_ISLAND_U8: *found = BKCL_UINT8; return true;
    case UNISONO_ISLAND_I32: *found = BKCL_INT32; return true;
    case UNISONO_ISLAND_I64: *found = BKCL_INT64; return true;
    case UNISONO_ISLAND_F16: *found = BKCL_FLOAT16; return true;
    case UNISONO_ISLAND_BF16: *found = BKCL_BFLOAT16; return true;
    case UNISONO_ISLAND_F32: *found = BKCL_FLOAT; return true;
    case UNISONO_ISLAND_F64: *found = BKCL_FLOAT64; return true;
    default: return false;
  }
}

static bool find_op(int32_t op, BKCLOp *found) {
  switch (op) {
    case UNISONO_ISLAND_SUM: *found = BKCL_ADD; return true;
    case UNISONO_ISLAND_PROD: *found = BKCL_PRODUCT; return true;
    case UNISONO_ISLAND_MAX: *found = BKCL_MAX; return true;
    case UNISONO_ISLAND_MIN: *found = BKCL_MIN; return true;
    default: return false;
  }
}

static int32_t offers(const UnisonoIsland *island, int32_t collective, int32_t type, int32_t op) {
  (void)island;
  BKCLDataType their_type;
  BKCLOp their_op;
  switch (collective) {
    case UNISONO_ISLAND_SEND_RECV:
    case UNISONO_ISLAND_BROADCAST:
    case UNISONO_ISLAND_ALL_GATHER:
    case UNISONO_ISLAND_ALL_TO_ALL: return type == UNISONO_ISLAND_U8 && op == UNISONO_ISLAND_SUM;
    case UNISONO_ISLAND_ALL_REDUCE:
    case UNISONO_ISLAND_REDUCE_SCATTER:
      return find_type(type, &their_type) && find_op(op, &their_op);
    /* It has no gather or scatter, and its reduce is not known to do without an output anywhere. */
    default: return false;
  }
}

static UnisonoIslandStatus join(const UnisonoIslandSeat *seat, UnisonoIsland **joined,
                                UnisonoIslandError *error) {
  UnisonoIsland *island = (UnisonoIsland *)calloc(1, sizeof *island);
  /* Everyone's, and then this member's own. */
  BKCLUniqueId *ids = (BKCLUniqueId *)calloc(seat->members + 1, sizeof *ids);
  UnisonoIslandStatus status = island && ids ? UNISONO_ISLAND_OK : out_of_memory(error);
  if (!status && seat->member == 0) status = CALL(bkcl_get_unique_id, &ids[seat->members]);
  status = agree(seat, status, error);
  if (!status) status = seat->all_gather(seat->context, &ids[seat->members], sizeof *ids, ids);
  if (!status) status = CALL(bkcl_init_rank, &island->context, seat->member, seat->members, ids);
  free(ids);
  if (status) {
    free(island);
    return status;
  }
  pthread_mutex_init(&island->in_use, NULL);
  *joined = island;
  return UNISONO_ISLAND_OK;
}

static bool is_aborted(UnisonoIsland *island) {
  return __atomic_load_n(&island->is_aborted, __ATOMIC_SEQ_CST);
}

static UnisonoIslandStatus enqueue(UnisonoIsland *island, const UnisonoIslandCall *call,
                                   XPUStream stream, UnisonoIslandError *error) {
  BKCLDataType type;
  BKCLOp op;
  if (is_aborted(island)) return UNISONO_ISLAND_ABORTED;
  if (!find_type(call->type, &type) || !find_op(call->op, &op)) return UNISONO_ISLAND_UNSUPPORTED;
  BKCLContext_t context = island->context;
  const void *from = call->input;
  void *to = call->output;
  const size_t count = call->count;
  switch (call->collective) {
    case UNISONO_ISLAND_SEND_RECV:
      return from ? CALL(bkcl_send, context, from, count, call->root, type, stream)
                  : CALL(bkcl_recv, context, to, count, call->root, type, stream);
    case UNISONO_ISLAND_BROADCAST:
      return CALL(bkcl_broadcast, context, from ? from : to, to, count, type, call->root, stream);
    case UNISONO_ISLAND_ALL_GATHER:
      return CALL(bkcl_all_gather, context, from, count, to, type, stream);
    case UNISONO_ISLAND_ALL_TO_ALL:
      if (from == to) return report(error, UNISONO_ISLAND_UNSUPPORTED, "an all-to-all in place");
      return CALL(bkcl_all_to_all, context, from, count, to, type, stream);
    case UNISONO_ISLAND_ALL_REDUCE:
      return CALL(bkcl_all_reduce, context, from, to, count, type, op, stream);
    case UNISONO_ISLAND_REDUCE_SCATTER:
      return CALL(bkcl_reduce_scatter, context, from, to, count, type, op, stream);
    default: return UNISONO_ISLAND_UNSUPPORTED;
  }
}

static UnisonoIslandStatus perform(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                   size_t count, void *stream, UnisonoIslandError *error) {
  pthread_mutex_lock(&island->in_use);
  const bool are_transfers = count && calls->collective == UNISONO_ISLAND_SEND_RECV;
  UnisonoIslandStatus status =
      are_transfers ? checked("bkcl_group_start", bkcl_group_start(), error) : 0;
  const bool is_open = are_transfers && !status;
  for (size_t index = 0; index < count && !status; index++)
    status = enqueue(island, &calls[index], (XPUStream)stream, error);
  if (is_open) {
    /* Also after a failure, since an open group would swallow this thread's later calls. */
    const BKCLResult_t code = bkcl_group_end();
    if (!status) status = checked("bkcl_group_end", code, error);
  }
  if (status) island->has_failed = true;
  pthread_mutex_unlock(&island->in_use);
  return is_aborted(island) ? UNISONO_ISLAND_ABORTED : status;
}

static void give_up(UnisonoIsland *island) {
  __atomic_store_n(&island->is_aborted, true, __ATOMIC_SEQ_CST);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += GRACE_SECONDS;
  /* A call that is still inside by then has no other way out. */
  if (!pthread_mutex_timedlock(&island->in_use, &deadline)) pthread_mutex_unlock(&island->in_use);
  bkcl_comm_abort(island->context);
}

static void destroy(UnisonoIsland *island) {
  /* After a failure, enqueued calls may be waiting for peers that will never come. */
  if (island->has_failed && !is_aborted(island)) give_up(island);
  if (!is_aborted(island)) bkcl_destroy_context(island->context);
  pthread_mutex_destroy(&island->in_use);
  free(island);
}

const UnisonoIslandPlugin *unisonoIslandPlugin(void) {
  static const UnisonoIslandPlugin plugin = {
      .size = sizeof(UnisonoIslandPlugin),
      .version = UNISONO_ISLAND_VERSION,
      .description = "XCCL",
      .platform = "xpu",
      .join = join,
      .offers = offers,
      .perform = perform,
      .check = NULL,
      .abort = give_up,
      .destroy = destroy,
  };
  return &plugin;
}
