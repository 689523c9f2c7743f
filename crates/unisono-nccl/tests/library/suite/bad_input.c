/* Each of these gets an error, and leaves the communicator usable. */

#include "harness.h"

#define ON self->comm, self->stream
#define REFUSED(call) GIVES(ncclInvalidArgument, call)

static const int ALL[] = {0, 1, 2};

CASE(null_stale_and_wild_handles) {
  ncclComm_t stale, reuser, child;
  ncclResult_t state;
  ncclRedOp_t op;
  ncclWindow_t window;
  void *handle;
  float *buffer = floats(self, 8), scalar = 1;
  int number;
  OK(ncclCommSplit(self->comm, 0, 0, &stale, NULL));
  OK(ncclCommDestroy(stale));
  OK(ncclCommSplit(self->comm, 0, 0, &reuser, NULL));
  const ncclComm_t handles[] = {NULL, stale, (ncclComm_t)&number, (ncclComm_t)-1};
  for (int it = 0; it < 4; ++it) {
    const ncclComm_t comm = handles[it];
    REFUSED(ncclAllReduce(buffer, buffer, 8, ncclFloat, ncclSum, comm, self->stream));
    REFUSED(ncclSend(buffer, 8, ncclFloat, 0, comm, self->stream));
    REFUSED(ncclSignal(0, 0, 0, 0, comm, self->stream));
    REFUSED(ncclCommCount(comm, &number));
    REFUSED(ncclCommGetAsyncError(comm, &state));
    REFUSED(ncclCommSplit(comm, 0, 0, &child, NULL));
    REFUSED(ncclCommRegister(comm, buffer, 4, &handle));
    REFUSED(ncclCommWindowRegister(comm, buffer, 4, &window, 0));
    REFUSED(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat, ncclScalarHostImmediate, comm));
    EXPECT(strstr(ncclGetLastError(comm), "`comm`"));
    const ncclResult_t ending = comm ? ncclInvalidArgument : ncclSuccess;
    GIVES(ending, ncclCommFinalize(comm));
    GIVES(ending, ncclCommRevoke(comm, 0));
    GIVES(ending, ncclCommDestroy(comm));
    GIVES(ending, ncclCommAbort(comm));
  }
  expect_members(self, reuser, RANKS, ALL);
  OK(ncclCommDestroy(reuser));
}

CASE(wrong_arguments) {
  float *buffer = floats(self, 64);
  ncclComm_t child;
  ncclUniqueId foreign = {{1}}, blank = {{0}};
  ncclRedOp_t op;
  uint64_t value;
  REFUSED(ncclAllReduce(NULL, buffer, 8, ncclFloat, ncclSum, ON));
  SAYS("null");
  REFUSED(ncclAllGather(buffer, NULL, 8, ncclFloat, ON));
  REFUSED(ncclRecv(NULL, 8, ncclFloat, self->next, ON));
  OK(ncclAllReduce(NULL, NULL, 0, ncclFloat, ncclSum, ON));
  REFUSED(ncclAllReduce(buffer, buffer + 1, 8, ncclFloat, ncclSum, ON));
  REFUSED(ncclAllGather(buffer, buffer, SIZE_MAX / 4, ncclFloat, ON));
  const int unknown[] = {-1, 12, 1 << 30, INT_MIN};
  for (int it = 0; it < 4; ++it) {
    REFUSED(ncclAllReduce(buffer, buffer, 8, unknown[it], ncclSum, ON));
    REFUSED(ncclAllReduce(buffer, buffer, 8, ncclFloat, unknown[it], ON));
    REFUSED(ncclBcast(buffer, 8, ncclFloat, unknown[it], ON));
    REFUSED(ncclSend(buffer, 8, ncclFloat, unknown[it], ON));
    REFUSED(ncclSignal(unknown[it], 0, 0, 0, ON));
    REFUSED(ncclSignal(0, unknown[it], 0, 0, ON));
    REFUSED(ncclRedOpCreatePreMulSum(&op, buffer, ncclFloat, unknown[it], self->comm));
    REFUSED(ncclCommMemStats(self->comm, unknown[it], &value));
    REFUSED(ncclCommInitRank(&child, RANKS, self->ids[0], unknown[it]));
    REFUSED(ncclCommShrink(self->comm, (int[]){unknown[it]}, 1, &child, NULL, 0));
    REFUSED(ncclCommShrink(self->comm, &self->next, 1, &child, NULL, unknown[it]));
    EXPECT(strcmp(ncclGetErrorString(unknown[it]), "unknown result code") == 0);
  }
  REFUSED(ncclAllReduce(buffer, buffer, 8, ncclFloat, ncclNumOps, ON));
  REFUSED(ncclCommInitRank(&child, RANKS, foreign, 0));
  if (getenv("NCCL_COMM_ID")) {
    OK(ncclCommInitRank(&child, RANKS, blank, self->rank));
    OK(ncclCommDestroy(child));
  } else {
    REFUSED(ncclCommInitRank(&child, RANKS, blank, 0));
  }
  REFUSED(ncclCommInitRank(NULL, 1, self->ids[0], 0));
  REFUSED(ncclCommInitAll(&child, -1, NULL));
  REFUSED(ncclCommInitAll(&child, INT_MAX, NULL));
  SAYS("`ndev` is 2147483647");
  REFUSED(ncclCommInitRankScalable(&child, 1, 0, 1, NULL, NULL));
  REFUSED(ncclCommSplit(self->comm, -2, 0, &child, NULL));
  REFUSED(ncclCommShrink(self->comm, &self->rank, 1, &child, NULL, 0));
  REFUSED(ncclCommGrow(self->comm, RANKS, NULL, -1, &child, NULL));
  REFUSED(ncclCommGrow(NULL, RANKS, NULL, 0, &child, NULL));
  REFUSED(ncclWaitSignal(1, NULL, ON));
  REFUSED(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 0}, ON));
  REFUSED(ncclGetUniqueId(NULL));
  REFUSED(ncclGetVersion(NULL));
  REFUSED(ncclCommUserRank(self->comm, NULL));
  REFUSED(ncclMemAlloc(NULL, 8));
  expect_members(self, self->comm, RANKS, ALL);
}

CASE(unbalanced_and_spoilt_groups) {
  float *buffer = floats(self, 8);
  ncclComm_t child;
  FILL(buffer, 8, 1);
  GIVES(ncclInvalidUsage, ncclGroupEnd());
  OK(ncclGroupStart());
  OK(ncclAllReduce(buffer, buffer, 8, ncclFloat, ncclSum, ON));
  OK(ncclCommSplit(self->comm, 0, 0, &child, NULL));
  REFUSED(ncclSend(buffer, 8, ncclFloat, RANKS, ON));
  REFUSED(ncclGroupEnd());
  SAYS("nothing of the group was issued");
  GIVES(ncclInvalidUsage, ncclGroupEnd());
  EXPECT(child == NULL);
  HOLDS(buffer, 8, 1);
  OK(ncclGroupStart());
  OK(ncclGroupEnd());
  expect_members(self, self->comm, RANKS, ALL);
}

CASE(configurations_of_other_versions) {
  ncclComm_t child;
  const ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
  struct {
    ncclConfig_t known;
    int later[16];
  } newer = {usual, {-7, -7}};
  newer.known.size = sizeof newer, newer.known.version = NCCL_VERSION(2, 99, 0);
  /* The first version ended after `blocking`; what lies beyond is not its own. */
  ncclConfig_t older = usual;
  older.size = 24, older.version = NCCL_VERSION(2, 14, 3);
  older.cgaClusterSize = older.minCTAs = older.maxCTAs = -5;
  for (int it = 0; it < 2; ++it) {
    OK(ncclCommSplit(self->comm, 0, 0, &child, it ? &older : &newer.known));
    expect_members(self, child, RANKS, ALL);
    OK(ncclCommDestroy(child));
  }
  ncclConfig_t wrong[] = {{0}, usual, usual, usual, usual};
  wrong[1].blocking = 2;
  wrong[2].maxCTAs = 0;
  wrong[3].minCTAs = 8, wrong[3].maxCTAs = 4;
  wrong[4].size = 3;
  for (int it = 0; it < 5; ++it) REFUSED(ncclCommSplit(self->comm, 0, 0, &child, &wrong[it]));
}

CASE(what_is_missing_says_so) {
  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  ncclParamHandle_t parameter;
  ncclEncryptionConfig_t encryption = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  GIVES(ncclInvalidUsage, ncclCommSuspend(self->comm, NCCL_SUSPEND_MEM));
  SAYS("ncclCommSuspend: Unisono cannot");
  GIVES(ncclInvalidUsage, ncclParamBind(&parameter, "NCCL_DEBUG"));
  OK(ncclSetEncryption(&encryption));
  encryption.mode = NCCL_ENCRYPTION_MODE_PSK;
  GIVES(ncclInvalidUsage, ncclSetEncryption(&encryption));
  OK(ncclGroupStart());
  OK(unisonoBarrier(ON));
  GIVES(ncclInvalidUsage, ncclGroupSimulateEnd(&estimate));
  expect_members(self, self->comm, RANKS, ALL);
}
