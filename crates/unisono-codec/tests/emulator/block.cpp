// Calls a codec for one block.

#include "platform.h"
#include "arithmetic.cuh"
#include "codec.cuh"
#include "sources.cuh"

using namespace unisono;
using source_0::Coder;

struct Call {
  Coder::Value* values;
  float* memory;
  u8 *bytes, *shared;
  u32 count, len, decodes, outcome;
};

extern "C" u32 shared_bytes() { return Coder::SHARED_BYTES; }

extern "C" const char* run(Call* call, u32 seed) {
  return emulator::run_warp(seed, [call] {
    const auto [values, memory, bytes, shared, count, len, decodes, _] = *call;
    const u32 outcome = decodes ? Coder::decode(bytes, len, memory, values, count, shared)
                                : Coder::encode(values, count, memory, bytes, shared);
    call->outcome = from_lane(outcome, 0);
    if (outcome != call->outcome) emulator::fail("lane %u returns another result", lane_index());
  });
}
