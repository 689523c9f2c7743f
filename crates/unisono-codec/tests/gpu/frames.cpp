// Has one warp do its share of a job. With ALONE, it is one of a kernel that only encodes or
// decodes.

#include "platform.h"
#include "arithmetic.cuh"
#include "pieces.cuh"
#include "frames.cuh"

using namespace unisono;
using namespace unisono::frames;

struct Call {
  const Job* job;
  Workshop* workshop;
  u8* shared;
  u32 warp, warps;
};

static Call call;

u8* unisono::frames::shared_of_warp() { return call.shared; }

extern "C" u32 shared_bytes() { return Coders::SHARED_BYTES; }

extern "C" const char* run(const Call* given, u32 seed) {
  call = *given;
  return emulator::run_warp(seed, [] {
    const auto [job, workshop, _, warp, warps] = call;
#ifdef ALONE
    auto code = code_alone<true, ALONE>;
    if (job->is(Job::HAS_OUTPUT)) code = code_alone<false, ALONE>;
    code(*job, workshop, warp, warps, SCRATCH_BYTES_EACH);
#else
    transcode(*job, workshop, warp, warp, warps);
#endif
  });
}
