/* Registration, windows and one-sided calls. */

#include "harness.h"

#define ON self->comm, self->stream

static float *allocated(size_t count) {
  void *start;
  OK(ncclMemAlloc(&start, count * sizeof(float)));
  return start;
}

static void wait_for(Rank *self, int peer, int count) {
  OK(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = count, .peer = peer}, ON));
}

/* The test that runs this reads in the log that only the calls of 6000001 elements were lent. */
CASE(registered_buffers) {
  const size_t n = 6000001;
  for (int round = 0; round < 2; ++round) {
    float *block = allocated(4 * n + 1), *in = block + 1, *out = in + RANKS * n;
    FILL(in, RANKS * n, datum(self->rank, i + round));
    OK(ncclAllReduce(in, out, n - 1, ncclFloat, ncclSum, ON));
    HOLDS(out, n - 1, total(i + round));
    /* Ranks need not agree on this. */
    void *handle = NULL;
    if (round == 0 || self->rank != 2) OK(ncclCommRegister(self->comm, in, 16 * n, &handle));
    for (int repeat = 0; repeat < 4; ++repeat) {
      FILL(out, n, -1);
      OK(ncclAllReduce(in, out, n, ncclFloat, ncclSum, ON));
      HOLDS(out, n, total(i + round));
    }
    OK(ncclReduceScatter(in, out, n, ncclFloat, ncclSum, ON));
    HOLDS(out, n, total(self->rank * n + i + round));
    OK(ncclAllGather(out, in, n, ncclFloat, ON));
    HOLDS(in, RANKS * n, total(i + round));
    OK(ncclAllReduce(in, in, n, ncclFloat, ncclSum, ON));
    HOLDS(in, n, RANKS * total(i + round));
    OK(ncclCommDeregister(self->comm, handle));
    if (handle) GIVES(ncclInvalidUsage, ncclCommDeregister(self->comm, handle));
    OK(ncclAllReduce(out, in, n - 2, ncclFloat, ncclMin, ON));
    OK(outcome(self, self->comm, ncclSuccess));
    OK(ncclMemFree(block));
    GIVES(ncclInvalidArgument, ncclMemFree(block));
    /* Another thread's next block may get this one's address. */
    meet();
  }
}

CASE(any_memory_can_be_registered) {
  const size_t n = 1 << 20;
  float *buffer = floats(self, n);
  void *handle;
  FILL(buffer, n, datum(self->rank, i));
  OK(ncclCommRegister(self->comm, buffer, n * sizeof(float), &handle));
  OK(ncclAllReduce(buffer, buffer, n, ncclFloat, ncclSum, ON));
  HOLDS(buffer, n, total(i));
  OK(ncclCommDeregister(self->comm, handle));
}

static void pass_around(Rank *self, float *memory, size_t n) {
  float *inbox = memory + 3, *outbox = floats(self, n);
  ncclWindow_t window;
  void *start;
  FILL(inbox, n + 2, -1);
  OK(ncclCommWindowRegister(self->comm, inbox, (n + 2) * sizeof(float), &window, NCCL_WIN_COLL_SYMMETRIC));
  OK(ncclWinGetUserPtr(self->comm, window, &start));
  EXPECT(start == inbox);
  for (int round = 0; round < 3; ++round) {
    const size_t half = n / 2;
    FILL(outbox, n, datum(self->rank, i + round));
    /* The wait comes first, and must not hold up the puts of its group. */
    OK(ncclGroupStart());
    wait_for(self, self->previous, 2);
    OK(ncclPutSignal(outbox, half, ncclFloat, self->next, window, 4, 0, 0, 0, ON));
    OK(ncclPutSignal(outbox + half, n - half, ncclFloat, self->next, window, 4 + 4 * half, 0, 0, 0, ON));
    OK(ncclGroupEnd());
    HOLDS(inbox, n + 2, i == 0 || i > n ? -1 : datum(self->previous, i - 1 + round));
    OK(ncclSignal(self->previous, 0, 0, 0, ON));
    wait_for(self, self->next, 1);
  }
  OK(outcome(self, self->comm, unisonoBarrier(ON)));
  OK(ncclPutSignal(outbox, 1, ncclFloat, self->rank, window, 0, 0, 0, 0, ON));
  wait_for(self, self->rank, 1);
  HOLDS(inbox, 1, datum(self->rank, 2));

  GIVES(ncclInvalidArgument, ncclPutSignal(outbox, n, ncclFloat, self->next, window, 12, 0, 0, 0, ON));
  SAYS("window has");
  GIVES(ncclInvalidArgument, ncclPutSignal(outbox, 1, ncclFloat, RANKS, window, 0, 0, 0, 0, ON));
  GIVES(ncclInvalidArgument, ncclPutSignal(NULL, 1, ncclFloat, 0, window, 0, 0, 0, 0, ON));
  OK(ncclCommWindowDeregister(self->comm, window));
  GIVES(ncclInvalidArgument, ncclPutSignal(outbox, 1, ncclFloat, 0, window, 0, 0, 0, 0, ON));
  GIVES(ncclInvalidArgument, ncclCommWindowDeregister(self->comm, window));
}

CASE(puts_into_allocated_windows) { pass_around(self, allocated(700010), 700001); }
CASE(puts_into_ordinary_windows) { pass_around(self, floats(self, 700010), 700001); }

CASE(a_wait_for_a_rank_that_has_left_names_it) {
  if (self->rank == 0) return;
  const ncclResult_t returned = ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 1}, ON);
  GIVES(ncclRemoteError, outcome(self, self->comm, returned));
  SAYS("rank 0");
}

CASE(a_wait_for_a_signal_has_a_deadline) {
  ncclComm_t hasty;
  meet();
  if (!is_layout("threads") || self->rank == 0) setenv("UNISONO_TIMEOUT", "2s", 1);
  meet();
  OK(ncclCommInitRank(&hasty, RANKS, self->ids[0], self->rank));
  if (self->rank == 1) {
    const ncclResult_t returned = ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 1}, hasty, self->stream);
    GIVES(ncclTimeout, outcome(self, hasty, returned));
    SAYS("kept rank 1 waiting");
  }
  meet();
  OK(ncclCommDestroy(hasty));
}
