/* Making and ending communicators, and their failures. */

#include <pthread.h>

#include "harness.h"

#define ON self->comm, self->stream

static const int ALL[] = {0, 1, 2};

static ncclResult_t reduce_some(Rank *self, ncclComm_t comm, size_t count) {
  float *buffer = floats(self, count);
  return outcome(self, comm, ncclAllReduce(buffer, buffer, count, ncclFloat, ncclSum, comm, self->stream));
}

CASE(every_way_to_join) {
  ncclComm_t comms[3];
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 2;
  OK(ncclCommInitRank(&comms[0], RANKS, self->ids[0], self->rank));
  OK(ncclCommInitRankConfig(&comms[1], RANKS, self->ids[1], self->rank, &config));
  OK(ncclCommInitRankScalable(&comms[2], RANKS, self->rank, 2, self->ids + 2, NULL));
  for (int it = 0, device; it < 3; ++it) {
    uint64_t bytes;
    expect_members(self, comms[it], RANKS, ALL);
    OK(ncclCommCuDevice(comms[it], &device));
    OK(ncclCommMemStats(comms[it], ncclStatGpuMemTotal, &bytes));
    EXPECT(device == self->device && (bytes > 0) == (device != UNISONO_CPU));
    OK(ncclCommFinalize(comms[it]));
    GIVES(ncclInvalidArgument, ncclCommFinalize(comms[it]));
    GIVES(ncclInvalidUsage, unisonoBarrier(comms[it], self->stream));
    OK(ncclCommDestroy(comms[it]));
  }
}

static void drive_two(Rank *pair, ncclComm_t *comms) {
  float *buffers[2];
  for (size_t n = 10; n <= 1000000; n *= 100000) {
    for (int it = 0; it < 2; ++it) buffers[it] = floats(&pair[it], n);
    for (Rank *self = pair; self < pair + 2; ++self) FILL(buffers[self - pair], n, datum(self - pair, i));
    OK(ncclGroupStart());
    for (int it = 0; it < 2; ++it)
      OK(ncclAllReduce(buffers[it], buffers[it], n, ncclFloat, ncclSum, comms[it], pair[it].stream));
    OK(ncclGroupEnd());
    for (int it = 0; it < 2; ++it) OK(outcome(&pair[it], comms[it], ncclSuccess));
    for (Rank *self = pair; self < pair + 2; ++self) HOLDS(buffers[self - pair], n, datum(0, i) + datum(1, i));
  }
}

CASE(one_thread_drives_several_ranks) {
  if (self->rank != 1) return;
  ncclComm_t all[2], joined[2], halves[2];
  ncclWindow_t windows[2];
  ncclUniqueId id;
  Rank pair[2] = {*self, *self};
  equip(&pair[1], self->rank + 1);
  const bool has_gpus = self->device != UNISONO_CPU;
  OK(ncclCommInitAll(all, 2, has_gpus ? (int[]){pair[0].device, pair[1].device} : (int[]){0, 0}));
  drive_two(pair, all);

  OK(ncclGetUniqueId(&id));
  OK(ncclGroupStart());
  for (int it = 0; it < 2; ++it) {
    enter(&pair[it]);
    OK(ncclCommInitRank(&joined[it], 2, id, it));
  }
  OK(ncclGroupEnd());
  OK(ncclGroupStart());
  for (int it = 0; it < 2; ++it) OK(ncclCommSplit(joined[it], 7, it, &halves[it], NULL));
  for (int it = 0; it < 2 && !has_nccl(); ++it)
    OK(ncclCommWindowRegister(joined[it], floats(&pair[it], 4), 16, &windows[it], 0));
  OK(ncclGroupEnd());
  drive_two(pair, halves);

  OK(ncclGroupStart());
  for (int it = 0; it < 2; ++it) {
    OK(ncclCommDestroy(all[it]));
    OK(ncclCommDestroy(joined[it]));
    OK(ncclCommDestroy(halves[it]));
  }
  OK(ncclGroupEnd());
  GIVES(ncclInvalidArgument, ncclCommDestroy(halves[1]));
}

CASE(non_blocking_communicators) {
  ncclComm_t comm, half;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclResult_t state;
  config.blocking = 0;
  if (self->rank == 2) meet();
  GIVES(ncclInProgress, ncclCommInitRankConfig(&comm, RANKS, self->ids[0], self->rank, &config));
  if (self->rank != 2) {
    OK(ncclCommGetAsyncError(comm, &state));
    EXPECT(state == ncclInProgress);
    GIVES(ncclInvalidArgument, unisonoBarrier(comm, self->stream));
    meet();
  }
  OK(settled(comm, ncclInProgress));
  expect_members(self, comm, RANKS, ALL);
  OK(settled(comm, ncclCommSplit(comm, self->rank == 1 ? NCCL_SPLIT_NOCOLOR : 0, -self->rank, &half, NULL)));
  if (self->rank == 1) EXPECT(half == NULL);
  else expect_members(self, half, 2, (int[]){2, 0});
  OK(ncclCommDestroy(half));
  OK(settled(comm, ncclCommFinalize(comm)));
  OK(ncclCommDestroy(comm));
}

CASE(a_join_that_nobody_answers_can_be_aborted) {
  ncclComm_t comm;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  GIVES(ncclInProgress, ncclCommInitRankConfig(&comm, RANKS, self->ids[self->rank], self->rank, &config));
  usleep(50000);
  OK(ncclCommAbort(comm));
  GIVES(ncclInvalidArgument, ncclCommAbort(comm));
  meet();
}

CASE(ranks_that_disagree_on_their_number_get_no_communicator) {
  ncclComm_t comm;
  const int ranks = self->rank == 1 ? RANKS + 1 : RANKS;
  GIVES(ncclInvalidUsage, ncclCommInitRank(&comm, ranks, self->ids[0], self->rank));
  SAYS("rank 1 joined a job of 4 ranks");
  EXPECT(comm == NULL);
  meet();
}

CASE(shrink_and_grow_back) {
  ncclComm_t smaller = NULL, larger;
  ncclUniqueId id;
  float *carrier = floats(self, sizeof id / sizeof(float));
  if (self->rank != 2) {
    OK(ncclCommShrink(self->comm, (int[]){2}, 1, &smaller, NULL, NCCL_SHRINK_DEFAULT));
    expect_members(self, smaller, 2, ALL);
  }
  if (self->rank == 1) {
    OK(ncclCommGetUniqueId(smaller, &id));
    copy(self, carrier, &id, sizeof id);
  }
  OK(ncclBcast(carrier, sizeof id, ncclChar, 1, ON));
  copy(self, &id, carrier, sizeof id);
  OK(ncclCommGrow(smaller, RANKS, self->rank == 0 ? NULL : &id, smaller ? -1 : 2, &larger, NULL));
  expect_members(self, larger, RANKS, ALL);
  OK(ncclCommDestroy(smaller));
  OK(ncclCommDestroy(larger));
}

CASE(survivors_name_a_lost_rank_and_shrink) {
  if (self->rank == 0 && is_layout("threads")) return;
  if (self->rank == 0) _exit(0);
  GIVES(ncclRemoteError, reduce_some(self, self->comm, 1000));
  EXPECT(strstr(ncclGetLastError(self->comm), "rank 0 (host"));
  ncclComm_t smaller;
  OK(ncclCommShrink(self->comm, (int[]){0}, 1, &smaller, NULL, NCCL_SHRINK_ABORT));
  expect_members(self, smaller, 2, (int[]){1, 2});
  OK(ncclCommAbort(self->comm));
  self->comm = smaller;
}

CASE(different_calls_are_shown) {
  GIVES(ncclInvalidUsage, reduce_some(self, self->comm, self->rank == 2 ? 101 : 100));
  SAYS("all-reduce(count 101");
  SAYS("all-reduce(count 100");
}

static void *abort_soon(void *comm) {
  usleep(200000);
  OK(ncclCommAbort(comm));
  return NULL;
}

CASE(another_thread_aborts_a_call_that_waits) {
  if (self->rank == 1) {
    pthread_t thread;
    float *buffer = floats(self, 8);
    pthread_create(&thread, NULL, abort_soon, self->comm);
    const ncclResult_t returned = ncclAllReduce(buffer, buffer, 8, ncclFloat, ncclSum, ON);
    EXPECT(returned == (self->stream ? ncclSuccess : ncclRemoteError));
    pthread_join(thread, NULL);
    /* The stream is free, and the context still works. */
    FILL(buffer, 8, i);
    HOLDS(buffer, 8, i);
    self->comm = NULL;
  }
  meet();
  if (self->comm) GIVES(ncclRemoteError, reduce_some(self, self->comm, 8));
}

CASE(aborting_a_finished_rank_spares_the_others) {
  float *buffer = floats(self, 8);
  FILL(buffer, 8, datum(self->rank, i));
  if (self->rank == 1) {
    OK(outcome(self, self->comm, ncclSend(buffer, 8, ncclFloat, 2, ON)));
    OK(ncclCommAbort(self->comm));
    self->comm = NULL;
  }
  meet();
  if (self->rank != 2) return;
  OK(outcome(self, self->comm, ncclRecv(buffer, 8, ncclFloat, 1, ON)));
  HOLDS(buffer, 8, datum(1, i));
}

CASE(a_revoked_communicator_can_be_split) {
  ncclComm_t again;
  ncclResult_t state;
  meet();
  GIVES(ncclInvalidArgument, ncclCommRevoke(self->comm, 1));
  OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
  OK(ncclCommGetAsyncError(self->comm, &state));
  EXPECT(state == ncclSuccess);
  GIVES(ncclInvalidUsage, unisonoBarrier(ON));
  GIVES(ncclInvalidArgument, ncclCommFinalize(self->comm));
  OK(ncclCommSplit(self->comm, 0, -self->rank, &again, NULL));
  expect_members(self, again, RANKS, (int[]){2, 1, 0});
  OK(ncclCommDestroy(again));
}
