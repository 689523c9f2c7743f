/* Averages a buffer over the ranks of a job, on CPUs.
 *
 *   cc all_reduce.c $(pkg-config --cflags --libs unisono) -o all_reduce
 *   unisono run --ranks 4 -- ./all_reduce
 */

#include <stdio.h>
#include <stdlib.h>
#include <unisono.h>

enum { COUNT = 1000 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetLastError(NULL));
  exit(1);
}

int main(void) {
  ncclComm_t comm;
  int rank, ranks;
  check(unisonoCommInitFromEnv(&comm, UNISONO_CPU, NULL));
  check(ncclCommUserRank(comm, &rank));
  check(ncclCommCount(comm, &ranks));

  float gradients[COUNT];
  for (int i = 0; i < COUNT; ++i) gradients[i] = (float)rank;
  /* With a GPU, the buffers are on it, and the last argument is a stream. */
  check(ncclAllReduce(gradients, gradients, COUNT, ncclFloat32, ncclAvg, comm, NULL));
  printf("rank %d of %d has the average %g\n", rank, ranks, gradients[0]);

  check(ncclCommDestroy(comm));
  return 0;
}
