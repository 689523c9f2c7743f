// Encodes a buffer into one frame, or with DECODES does the reverse.

#include "platform.cuh"
#include "arithmetic.cuh"
#include "constants.cuh"
#include "pieces.cuh"
#include "frames.cuh"

using namespace unisono;

// frames.rs describes each field.
struct Arguments {
  frames::Job job;
  frames::Operand operands[2];
  frames::Workshop* workshop;
};

constexpr u32 WARPS = THREADS / WARP;

__shared__ uint4 for_codec[WARPS][frames::Coders::SHARED_BYTES / sizeof(uint4)];

INLINE u8* unisono::frames::shared_of_warp() { return (u8*)for_codec[threadIdx.x / WARP]; }

KERNEL(Arguments) {
  const Arguments& arguments = ARGUMENT;
  frames::code_alone<DECODES, FLAGS, MEMORY_WORDS>(arguments.job, arguments.workshop,
                                                   blockIdx.x * WARPS + threadIdx.x / WARP,
                                                   gridDim.x * WARPS, SCRATCH_BYTES_EACH);
}
