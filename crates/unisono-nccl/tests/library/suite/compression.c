/* Calls that ask for compression, and roles. */

#include "harness.h"

enum { COUNT = 30000 };

/* TACO keeps three bits after the first of each coefficient. */
#define NEARS(buffer, count, value)                                    \
  do {                                                                 \
    float *values = malloc((count) * sizeof(float));                   \
    copy(self, values, buffer, (count) * sizeof(float));               \
    double errors = 0, squares = 0;                                    \
    for (size_t i = 0; i < (count); ++i) {                             \
      const double exact = (value);                                    \
      errors += (values[i] - exact) * (values[i] - exact);             \
      squares += exact * exact;                                        \
    }                                                                  \
    EXPECT(errors > 0 && errors < 0.1 * 0.1 * squares);                \
    free(values);                                                      \
  } while (0)

/* A communicator whose policy has this head, and TACO for these rules. */
static ncclComm_t with_policy(Rank *self, const char *head, const char *const *rules) {
  static char path[] = "/tmp/unisono-policy-XXXXXX";
  const bool sets_it = !is_layout("threads") || self->rank == 0;
  meet();
  if (sets_it) {
    FILE *file = fdopen(mkstemp(path), "w");
    EXPECT(file && fprintf(file, "[autotune]\nenabled = false\n%s\n", head) > 0);
    for (; *rules; ++rules) fprintf(file, "[%s.default]\ncompressor = 'taco'\n", *rules);
    EXPECT(fclose(file) == 0 && setenv("UNISONO_CONFIG", path, 1) == 0);
  }
  meet();
  ncclComm_t comm;
  OK(unisonoCommInitRank(&comm, RANKS, self->ids[0], self->rank, self->device, NULL));
  if (sets_it) unlink(path);
  return comm;
}

CASE(explicit_calls_ignore_the_threshold_but_need_a_policy) {
  const int rank = self->rank;
  float *in = floats(self, RANKS * COUNT), *out = floats(self, RANKS * COUNT);
  FILL(in, RANKS * COUNT, datum(rank, i));
  GIVES(ncclInvalidArgument, unisonoAllReduceCompressed(in, out, COUNT, ncclFloat, ncclSum, self->comm, self->stream));
  SAYS("UNISONO_CONFIG names no policy");

  const char *const rules[] = {"normal.all_reduce", "normal.reduce_scatter", "normal.all_gather",
                               "normal.all_to_all", "normal.sendrecv", NULL};
  ncclComm_t comm = with_policy(self, "", rules);
  OK(outcome(self, comm, ncclAllReduce(in, out, COUNT, ncclFloat, ncclSum, comm, self->stream)));
  HOLDS(out, COUNT, total(i));
  OK(outcome(self, comm, unisonoAllReduceCompressed(in, out, COUNT, ncclFloat, ncclSum, comm, self->stream)));
  NEARS(out, COUNT, total(i));
  OK(outcome(self, comm, unisonoReduceScatterCompressed(in, out, COUNT, ncclFloat, ncclSum, comm, self->stream)));
  NEARS(out, COUNT, total(rank * COUNT + i));
  OK(outcome(self, comm, unisonoAllGatherCompressed(in, out, COUNT, ncclFloat, comm, self->stream)));
  NEARS(out, RANKS * COUNT, datum(i / COUNT, i % COUNT));
  OK(outcome(self, comm, unisonoAlltoAllCompressed(in, out, COUNT, ncclFloat, comm, self->stream)));
  NEARS(out, RANKS * COUNT, datum(i / COUNT, rank * COUNT + i % COUNT));
  OK(ncclGroupStart());
  OK(unisonoSendCompressed(in, COUNT, ncclFloat, self->next, comm, self->stream));
  OK(unisonoRecvCompressed(out, COUNT, ncclFloat, self->previous, comm, self->stream));
  OK(outcome(self, comm, ncclGroupEnd()));
  NEARS(out, COUNT, datum(self->previous, i));
  OK(ncclCommDestroy(comm));
}

CASE(a_role_selects_the_rules) {
  const char *const rules[] = {"training.tp.all_reduce", NULL};
  ncclComm_t comm = with_policy(self,
      "[runtime]\nmode = 'training'\ncompression_threshold_bytes = 0\n[training.classifier]\n"
      "data_parallel_size = 3\ntensor_parallel_size = 1\npipeline_parallel_size = 1", rules);
  float *in = floats(self, COUNT), *out = floats(self, COUNT);
  FILL(in, COUNT, datum(self->rank, i));
  int role;
  OK(unisonoCommGetRole(comm, &role));
  EXPECT(role == UNISONO_DATA_PARALLEL);
  OK(outcome(self, comm, ncclAllReduce(in, out, COUNT, ncclFloat, ncclSum, comm, self->stream)));
  HOLDS(out, COUNT, total(i));
  GIVES(ncclInvalidArgument, unisonoCommSetRole(comm, -1));
  OK(unisonoCommSetRole(comm, UNISONO_TENSOR_PARALLEL));
  OK(outcome(self, comm, ncclAllReduce(in, out, COUNT, ncclFloat, ncclSum, comm, self->stream)));
  NEARS(out, COUNT, total(i));
  OK(ncclCommDestroy(comm));
}
