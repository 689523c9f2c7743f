/* Making and destroying what kernels take. The kernels themselves are tested from Rust. */

#include <unisono_primitives.h>

#include "harness.h"

CASE(primitives_are_made_and_destroyed) {
  ncclComm_t comm = self->comm;
  const bool has_gpu = self->device != UNISONO_CPU;
  const ncclResult_t with_gpu = has_gpu ? ncclSuccess : ncclInvalidUsage;
  unisonoPrimitive_t memory, adopted, semaphores, proxy;
  OK(unisonoMemoryCreate(comm, 400, &memory));
  OK(ncclGroupStart());
  OK(unisonoSemaphoresCreate(comm, 2, &semaphores));
  float *own = floats(self, 8);
  OK(unisonoMemoryRegister(comm, own, 32, &adopted));
  OK(ncclGroupEnd());
  GIVES(with_gpu, unisonoProxyCreate(comm, &proxy));
  EXPECT((proxy != NULL) == has_gpu);

  void *start;
  size_t size;
  OK(unisonoMemoryGetPointer(comm, memory, &start, &size));
  EXPECT(size == 400);
  HOLDS(start, 100, 0);
  OK(unisonoMemoryGetPointer(comm, adopted, &start, &size));
  EXPECT(start == own && size == 32);
  GIVES(ncclInvalidArgument, unisonoMemoryGetPointer(comm, semaphores, &start, &size));

  unisonoHandle_t first = {0}, second = {0};
  GIVES(with_gpu, unisonoPrimitiveGetHandle(comm, memory, &first, sizeof first));
  GIVES(with_gpu, unisonoPrimitiveGetHandle(comm, semaphores, &second, sizeof second));
  EXPECT((memcmp(&first, &second, sizeof first) != 0) == has_gpu);
  GIVES(ncclInvalidArgument, unisonoPrimitiveGetHandle(comm, memory, &first, 8));
  SAYS("a handle has 64 bytes");
  GIVES(ncclInvalidArgument, unisonoPrimitiveGetHandle(comm, memory, NULL, sizeof first));

  OK(unisonoPrimitiveDestroy(comm, proxy));
  OK(unisonoPrimitiveDestroy(comm, memory));
  GIVES(ncclInvalidArgument, unisonoPrimitiveDestroy(comm, memory));
  SAYS("null, destroyed, or another communicator's");
}

CASE(wrong_primitives_are_refused_on_all_ranks) {
  ncclComm_t comm = self->comm;
  unisonoPrimitive_t first, second;
  GIVES(ncclInvalidArgument, unisonoMemoryCreate(comm, 16, NULL));
  GIVES(ncclInvalidArgument, unisonoMemoryCreate(comm, 16 + self->rank, &first));
  SAYS("different numbers of bytes");
  GIVES(ncclInvalidArgument, unisonoMemoryRegister(comm, NULL, 16, &first));
  GIVES(ncclInvalidArgument, unisonoSemaphoresCreate(comm, -1, &first));
  if (!getenv("UNISONO_TEST_SEVERAL_GPUS")) {
    GIVES(ncclInvalidUsage, unisonoSwitchCreate(comm, 16, &first, &second));
    EXPECT(!first && !second);
  }
  expect_members(self, comm, RANKS, (int[]){0, 1, 2});
}
