#pragma once

#include <nccl.h>

struct C_CCLComm_st {
  ncclComm_t handle;
  size_t rank, ranks;
};
