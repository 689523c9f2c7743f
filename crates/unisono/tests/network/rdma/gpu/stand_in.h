// A GPU with a NIC beside it, made of the stand-in for NVIDIA's driver and Soft-RoCE. It is one
// library, to be preloaded, which passes for the driver, NVRTC and libibverbs.

#pragma once
#define _GNU_SOURCE
#include <stdatomic.h>

#include "device.h"

// How NICs can reach its memory. With the last, registering succeeds and reads fail.
typedef enum { BY_DMA_BUF, AS_PEER_MEMORY, NOT_AT_ALL, OVER_A_BLOCKED_BUS } Reach;
extern _Atomic Reach reach;

// What a stand-in for a DMA-BUF holds.
typedef struct {
  void* address;
  size_t bytes;
} Export;

// Crashes if a NIC can write there and has not flushed since the last such call.
void expect_flushed(uint64_t address);

// The mover kernel's parameter, and then the constants that it was compiled with.
typedef struct {
  _Atomic uint64_t* pinned;
  void* crew;
  _Atomic uint32_t* failed;
  uint64_t request;
  const char* constants;
} Mover;

void run_mover(void* mover);
