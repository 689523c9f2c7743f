/* Aborts, revokes and exits that come at awkward moments. None may wait for the timeout. */

#include <pthread.h>
#include <time.h>

#include "harness.h"

#define ON self->comm, self->stream
#define PROMPTLY(statement)                \
  do {                                     \
    const time_t started = time(NULL);     \
    statement;                             \
    EXPECT(time(NULL) - started < 5);      \
  } while (0)

static ncclComm_t non_blocking(Rank *self) {
  ncclComm_t comm;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclResult_t returned = ncclCommInitRankConfig(&comm, RANKS, self->ids[0], self->rank, &config);
  OK(settled(comm, returned));
  return comm;
}

static void *abort_now(void *comm) {
  OK(ncclCommAbort(comm));
  return NULL;
}

static ncclComm_t left_over;

static void clean_up(void) {
  OK(ncclGroupStart());
  OK(ncclCommDestroy(left_over));
  OK(ncclGroupEnd());
  GIVES(ncclInvalidArgument, ncclCommDestroy(left_over));
  SAYS("destroyed");
}

CASE(handlers_for_the_exit_can_use_the_library) {
  if (self->rank != 0) return;
  OK(ncclGroupStart());
  GIVES(ncclInvalidArgument, ncclCommCount(NULL, NULL));
  SAYS("null");
  OK(ncclGroupEnd());
  left_over = self->comm, self->comm = NULL;
  atexit(clean_up);
}

CASE(a_failure_ends_its_whole_group) {
  ncclComm_t other;
  OK(ncclCommSplit(self->comm, 0, 0, &other, NULL));
  for (size_t n = 8; n <= 8 << 20; n <<= 20) {
    ncclComm_t first, second;
    OK(ncclCommSplit(other, 0, 0, &first, NULL));
    OK(ncclCommSplit(other, 0, 0, &second, NULL));
    float *buffer = floats(self, n + 2), *inbox = floats(self, n);
    OK(ncclGroupStart());
    if (self->device == UNISONO_CPU) OK(ncclRecv(inbox, n, ncclFloat, self->next, second, NULL));
    OK(ncclAllReduce(buffer, buffer, n + self->rank, ncclFloat, ncclSum, first, self->stream));
    PROMPTLY(GIVES(ncclInvalidUsage, outcome(self, first, ncclGroupEnd())));
    SAYS("same calls in the same order");
    meet();
    OK(ncclCommDestroy(first));
    OK(ncclCommDestroy(second));
  }
  OK(ncclCommDestroy(other));
}

CASE(an_abort_never_misses_a_call_that_is_starting) {
  float *buffer = floats(self, 8);
  for (int round = 0; round < (self->stream || is_layout("mixed") ? 3 : 60); ++round) {
    ncclComm_t comm;
    OK(ncclCommSplit(self->comm, 0, 0, &comm, NULL));
    if (self->rank == 1) {
      pthread_t thread;
      pthread_create(&thread, NULL, abort_now, comm);
      usleep(3 * round);
      PROMPTLY({
        ncclRecv(buffer, 8, ncclFloat, 0, comm, self->stream);
        FILL(buffer, 8, i);
        pthread_join(thread, NULL);
      });
    }
    meet();
    if (self->rank != 1) OK(ncclCommDestroy(comm));
  }
}

CASE(a_shrink_that_nobody_joins_can_be_aborted) {
  ncclComm_t parent = non_blocking(self), child;
  if (self->rank == 1) {
    GIVES(ncclInProgress, ncclCommShrink(parent, (int[]){2}, 1, &child, NULL, NCCL_SHRINK_DEFAULT));
    usleep(50000);
    OK(ncclCommAbort(child));
    PROMPTLY(OK(settled(parent, ncclInProgress)));
  }
  meet();
  OK(ncclCommDestroy(parent));
}

static void revoke_pending(Rank *self, ncclComm_t parent, bool is_split) {
  ncclComm_t child, smaller;
  meet();
  if (self->rank == 1) {
    GIVES(ncclInProgress, is_split ? ncclCommSplit(parent, 0, 0, &child, NULL)
                                   : ncclCommShrink(parent, (int[]){0}, 1, &child, NULL, 0));
    GIVES(ncclInvalidArgument, unisonoBarrier(parent, self->stream));
    PROMPTLY(OK(settled(parent, ncclCommRevoke(parent, NCCL_REVOKE_DEFAULT))));
    GIVES(ncclRemoteError, settled(child, ncclInProgress));
    OK(ncclCommDestroy(child));
  }
  meet();
  if (self->rank != 2) {
    OK(settled(parent, ncclCommShrink(parent, (int[]){2}, 1, &smaller, NULL, NCCL_SHRINK_ABORT)));
    expect_members(self, smaller, 2, (int[]){0, 1});
    OK(ncclCommDestroy(smaller));
  }
  OK(ncclCommDestroy(parent));
}

/* Each is a thread, and either may start first. */
CASE(a_pending_split_or_shrink_is_neither_overtaken_nor_safe_from_a_revoke) {
  ncclComm_t source = non_blocking(self), parent;
  for (int round = 0; round < (self->stream || is_layout("mixed") ? 2 : 12); ++round) {
    OK(settled(source, ncclCommSplit(source, 0, 0, &parent, NULL)));
    OK(settled(parent, ncclInProgress));
    revoke_pending(self, parent, round % 3 != 1);
  }
  OK(ncclCommDestroy(source));
}

CASE(a_window_that_fails_is_null) {
  ncclWindow_t window;
  if (self->rank == 2) return;
  GIVES(ncclRemoteError, ncclCommWindowRegister(self->comm, floats(self, 4), 16, &window, 0));
  EXPECT(window == NULL);
}
