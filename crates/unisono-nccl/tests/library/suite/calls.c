/* Collectives, operators, sends, receives and groups. */

#include <time.h>

#include "harness.h"

#define ON self->comm, self->stream

CASE(every_collective) {
  const size_t counts[] = {0, 1, 1000, 300007};
  for (int round = 0; round < 4; ++round) {
    const size_t n = counts[round], own = self->rank * n;
    const int root = round % RANKS;
    float *in = floats(self, RANKS * n), *out = floats(self, RANKS * n);
    float *in_at_root = self->rank == root ? in : NULL, *out_at_root = self->rank == root ? out : NULL;
    FILL(in, RANKS * n, datum(self->rank, i));

    OK(ncclAllReduce(in, out, n, ncclFloat, ncclSum, ON));
    HOLDS(out, n, total(i));
    OK(ncclReduce(in, out_at_root, n, ncclFloat, ncclMax, root, ON));
    HOLDS(out, n, self->rank == root ? datum(2, i) : total(i));
    OK(ncclReduceScatter(in, out, n, ncclFloat, ncclAvg, ON));
    /* NCCL divides before it adds, so its average of three is not exact. */
    HOLDS_WITHIN(out, n, datum(1, own + i), has_nccl() ? 1e-4f : 0);
    OK(ncclBroadcast(in_at_root, out, n, ncclFloat, root, ON));
    HOLDS(out, n, datum(root, i));
    OK(ncclAllGather(in, out, n, ncclFloat, ON));
    HOLDS(out, RANKS * n, datum(i / n, i % n));
    OK(ncclAlltoAll(in, out, n, ncclFloat, ON));
    HOLDS(out, RANKS * n, datum(i / n, own + i % n));
    OK(ncclGather(in, out_at_root, n, ncclFloat, root, ON));
    if (out_at_root) HOLDS(out, RANKS * n, datum(i / n, i % n));
    OK(ncclScatter(in_at_root, out, n, ncclFloat, root, ON));
    HOLDS(out, n, datum(root, own + i));

    OK(ncclBcast(in, n, ncclFloat, root, ON));
    HOLDS(in, n, datum(root, i));
    OK(ncclAllReduce(in, in, n, ncclFloat, ncclProd, ON));
    HOLDS(in, n, datum(root, i) * datum(root, i) * datum(root, i));
  }
}

/* The ranks hold -1, 2 and 2, whose bits tell the types apart. */
CASE(every_type_has_its_number) {
  const struct {
    size_t bytes;
    uint64_t minus_one, two, sum, max;
  } types[ncclNumTypes] = {
      [ncclInt8] = {1, 0xff, 2, 3, 2},
      [ncclUint8] = {1, 0xff, 2, 3, 0xff},
      [ncclInt32] = {4, 0xffffffff, 2, 3, 2},
      [ncclUint32] = {4, 0xffffffff, 2, 3, 0xffffffff},
      [ncclInt64] = {8, ~0ull, 2, 3, 2},
      [ncclUint64] = {8, ~0ull, 2, 3, ~0ull},
      [ncclFloat16] = {2, 0xbc00, 0x4000, 0x4200, 0x4000},
      [ncclFloat32] = {4, 0xbf800000, 0x40000000, 0x40400000, 0x40000000},
      [ncclFloat64] = {8, 0xbffull << 52, 0x4ull << 60, 0x4008ull << 48, 0x4ull << 60},
      [ncclBfloat16] = {2, 0xbf80, 0x4000, 0x4040, 0x4000},
      [ncclFloat8e4m3] = {1, 0xb8, 0x40, 0x44, 0x40},
      [ncclFloat8e5m2] = {1, 0xbc, 0x40, 0x42, 0x40},
  };
  float *in = floats(self, 2), *out = floats(self, 4);
  for (int type = 0; type < ncclNumTypes; ++type) {
    uint64_t results[2] = {0};
    copy(self, in, self->rank == 0 ? &types[type].minus_one : &types[type].two, types[type].bytes);
    copy(self, out, results, sizeof results);
    OK(ncclAllReduce(in, out, 1, type, ncclSum, ON));
    OK(ncclAllReduce(in, out + 2, 1, type, ncclMax, ON));
    copy(self, results, out, sizeof results);
    EXPECT(results[0] == types[type].sum && results[1] == types[type].max);
  }
}

CASE(minimum_and_bitwise_operators) {
  const ncclRedOp_t ops[] = {ncclMin, unisonoBitAnd, unisonoBitOr, unisonoBitXor};
  const int inputs[RANKS] = {0x13, 0x15, 0x11}, expected[] = {0x11, 0x11, 0x17, 0x17};
  float *buffer = floats(self, 1);
  for (int op = 0, result; op < 4; ++op) {
    const int input = inputs[self->rank] | (self->rank < 2 ? 0x40 : 0x20);
    const int high[] = {0x20, 0, 0x60, 0x20};
    copy(self, buffer, &input, sizeof input);
    OK(ncclAllReduce(buffer, buffer, 1, ncclInt, ops[op], ON));
    copy(self, &result, buffer, sizeof result);
    EXPECT(result == (expected[op] | high[op]));
  }
  GIVES(ncclInvalidArgument, ncclAllReduce(buffer, buffer, 1, ncclFloat, unisonoBitOr, ON));
}

CASE(premultiplied_sums) {
  const size_t n = 70001;
  float *in = floats(self, n), *out = floats(self, n), *resident = floats(self, 1);
  float immediate = self->rank + 1.0f;
  ncclRedOp_t fixed, varying;
  FILL(in, n, datum(self->rank, i));
  OK(ncclRedOpCreatePreMulSum(&fixed, &immediate, ncclFloat, ncclScalarHostImmediate, self->comm));
  OK(ncclRedOpCreatePreMulSum(&varying, resident, ncclFloat, ncclScalarDevice, self->comm));
  immediate = 0;
  OK(ncclGroupStart());
  OK(ncclAllReduce(in, out, n, ncclFloat, fixed, ON));
  OK(ncclRedOpDestroy(fixed, self->comm));
  OK(ncclGroupEnd());
  HOLDS(out, n, datum(0, i) + 2 * datum(1, i) + 3 * datum(2, i));
  for (int factor = 1; factor <= 6; ++factor) {
    FILL(resident, 1, self->rank == 1 ? factor : 1);
    OK(ncclAllReduce(in, out, factor % 2 ? n : 5, ncclFloat, varying, ON));
    HOLDS(out, factor % 2 ? n : 5, total(i) + (factor - 1) * datum(1, i));
  }
  GIVES(ncclInvalidArgument, ncclAllReduce(in, out, n, ncclFloat, fixed, ON));
  GIVES(ncclInvalidArgument, ncclAllReduce(in, out, n, ncclInt, varying, ON));
  GIVES(ncclInvalidArgument, ncclRedOpDestroy(ncclSum, self->comm));
  OK(ncclRedOpDestroy(varying, self->comm));
}

CASE(variable_counts) {
  const size_t counts[RANKS] = {5, 0, 3000}, offsets[RANKS] = {3001, 0, 0}, own = counts[self->rank];
  float *in = floats(self, 9000), *out = floats(self, 9000);
  FILL(in, 9000, datum(self->rank, i));
  FILL(out, 9000, -1);
  OK(unisonoAllGatherv(in, out, counts, offsets, ncclFloat, ON));
  HOLDS(out, 3007, i < 3000 ? datum(2, i) : i == 3000 || i == 3006 ? -1 : datum(0, i - 3001));
  OK(unisonoReduceScatterv(in, counts, NULL, out, ncclFloat, ncclSum, ON));
  HOLDS(out, own, total(i + (self->rank == 0 ? 0 : 5)));
  const size_t received[RANKS] = {own, own, own};
  OK(unisonoAlltoAllv(in, counts, offsets, out, received, NULL, ncclFloat, ON));
  HOLDS(out, RANKS * own, datum(i / own, offsets[self->rank] + i % own));
  GIVES(ncclInvalidArgument, unisonoAllGatherv(in, out, NULL, NULL, ncclFloat, ON));
}

CASE(a_barrier_waits_for_the_last_rank) {
  float *flag = floats(self, 1);
  if (self->rank == 2) usleep(100000);
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  OK(outcome(self, self->comm, unisonoBarrier(ON)));
  clock_gettime(CLOCK_MONOTONIC, &after);
  /* All ranks share this clock, so none may have left before the last came. */
  FILL(flag, 1, before.tv_sec % 1000 * 1000 + before.tv_nsec / 1000000);
  OK(ncclBcast(flag, 1, ncclFloat, 2, ON));
  float came;
  copy(self, &came, flag, sizeof came);
  EXPECT((after.tv_sec % 1000 * 1000 + after.tv_nsec / 1000000 - (long)came + 1000000) % 1000000 < 500000);
}

CASE(nested_groups_over_two_communicators) {
  const size_t n = 1 << 20;
  ncclComm_t other;
  OK(ncclCommSplit(self->comm, 0, self->rank, &other, NULL));
  float *in = floats(self, n), *ring = floats(self, n), *sum = floats(self, n), *own = floats(self, 8);
  FILL(in, n, datum(self->rank, i));
  OK(ncclGroupStart());
  OK(ncclRecv(ring, n, ncclFloat, self->previous, ON));
  OK(ncclGroupStart());
  OK(ncclAllReduce(in, sum, n, ncclFloat, ncclSum, other, self->stream));
  OK(ncclRecv(own, 8, ncclFloat, self->rank, ON));
  OK(ncclGroupEnd());
  OK(ncclSend(in, n, ncclFloat, self->next, ON));
  OK(ncclSend(in + 1, 8, ncclFloat, self->rank, ON));
  OK(ncclGroupEnd());
  HOLDS(ring, n, datum(self->previous, i));
  HOLDS(sum, n, total(i));
  HOLDS(own, 8, datum(self->rank, i + 1));
  OK(ncclCommDestroy(other));

  if (self->rank == 0) OK(ncclSend(in, 100, ncclFloat, 2, ON));
  if (self->rank == 2) OK(ncclRecv(sum, 100, ncclFloat, 0, ON));
  if (self->rank == 2) HOLDS(sum, 100, datum(0, i));
}

CASE(calls_with_a_configuration) {
  float *buffer = floats(self, 4);
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  FILL(buffer, 4, datum(self->rank, i));
  config.algSelection = "NVLS";
  GIVES(ncclInvalidUsage, ncclAllReduceConfig(buffer, buffer, 4, ncclFloat, ncclSum, ON, &config));
  config.forceAlgSelection = 0;
  OK(ncclAllReduceConfig(buffer, buffer, 4, ncclFloat, ncclSum, ON, &config));
  OK(ncclReduceConfig(buffer, buffer, 4, ncclFloat, ncclSum, 1, ON, NULL));
  HOLDS(buffer, 4, total(i) * (self->rank == 1 ? RANKS : 1));
  config.magic = 0;
  GIVES(ncclInvalidArgument, ncclBroadcastConfig(buffer, buffer, 4, ncclFloat, 0, ON, &config));
}
