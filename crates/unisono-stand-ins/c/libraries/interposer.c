// What Unisono's C library is to the real NCCL: the same names, for other handles.

int unisonoCommInitRank(void) { return 4; }

int ncclGetVersion(void) { return 4; }

int ncclCommGetAsyncError(void) { return 4; }
