// Two-phase all-reduce of f32 by hand: each rank reads its slice from every input, sums it in rank
// order, and writes it to every output. RANKS and ADMITS are defined before this text.

#include <unisono.cuh>

using namespace unisono::primitives;

constexpr unsigned THREADS = 512;
// Vectors from each rank that a thread has in flight.
constexpr unsigned DEPTH = RANKS < 16 ? 16 / RANKS : 1;

struct Arguments {
  RegisteredMemory input, output;
  Semaphores semaphores;
  // In each rank's slice.
  unsigned long long vectors;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments it) {
  const unsigned vectors = it.vectors, stride = gridDim.x * THREADS;
  const unsigned long long slice = it.vectors * it.input.rank();
  // All that can be looked up while the kernel before this one is ending.
  const float4* inputs[RANKS];
  float4* outputs[RANKS];
#pragma unroll
  for (unsigned rank = 0; rank < RANKS; ++rank) {
    inputs[rank] = it.input.of<float4>(rank) + slice;
    outputs[rank] = it.output.of<float4>(rank) + slice;
  }
  const bool meets = threadIdx.x < RANKS && threadIdx.x != it.input.rank();
  const Semaphore peer = it.semaphores.with(meets ? threadIdx.x : 0, blockIdx.x);
  await_previous_kernel();

  if (__syncthreads_or(meets && !(peer.signal_relaxed() && peer.wait()))) return;
  if (ADMITS) admit_next_kernel();
  for (unsigned first = blockIdx.x * THREADS + threadIdx.x; first < vectors;
       first += DEPTH * stride) {
    float4 parts[DEPTH][RANKS];
#pragma unroll
    for (unsigned k = 0; k < DEPTH; ++k) {
#pragma unroll
      for (unsigned rank = 0; rank < RANKS; ++rank) {
        if (first + k * stride < vectors) parts[k][rank] = inputs[rank][first + k * stride];
      }
    }
#pragma unroll
    for (unsigned k = 0; k < DEPTH; ++k) {
      if (first + k * stride >= vectors) break;
      float4 sum = parts[k][0];
#pragma unroll
      for (unsigned rank = 1; rank < RANKS; ++rank) {
        const float4 next = parts[k][rank];
        sum = make_float4(sum.x + next.x, sum.y + next.y, sum.z + next.z, sum.w + next.w);
      }
#pragma unroll
      for (unsigned rank = 0; rank < RANKS; ++rank) outputs[rank][first + k * stride] = sum;
    }
  }
  __syncthreads();
  if (meets && peer.signal()) peer.wait();
}
