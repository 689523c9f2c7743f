// Runs any Program of a collective on elements of type ELEMENT.

#include "prelude.cuh"

using namespace unisono;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR)
    run(const __grid_constant__ Arguments arguments) {
  const Setup& setup = arguments.setup;
  const Call& call = arguments.call;
  const Part& part = arguments.part;
  Entry entry = {};
  if (threadIdx.x < call.entries) {
    const u8* inline_table = arguments.blob + arguments.table_offset;
    if (arguments.spilled_table == 0) entry = ((const Entry*)inline_table)[threadIdx.x];
    else entry = ((const Entry*)arguments.spilled_table)[threadIdx.x];
  }
  state.entries[threadIdx.x] = entry;
  await_previous_kernel();
  if (part.admits_next) admit_next_kernel();

  // Calls are counted here, not by the host, so that the replays of a graph count too.
  const bool is_clerk = threadIdx.x == FIRST_KEEPER + WARP;
  if (is_clerk) {
    const u32 sequence = load4(setup.sequences + 4 * blockIdx.x) + 1;
    state.call = u64(sequence) << 32 | call.signature;
    state.count = call.count >> call.count_shift;
    state.failed = 0;
    if (blockIdx.x == 0) store_pair(log_entry(setup.log, sequence), state.call, state.count);
    if (blockIdx.x == 0 && setup.sliced_peers != 0) note_stream_wait(setup, Part{}, 0, 0);
  }

#pragma unroll 1
  for (u32 round = part.first_round; round < part.end_round; ++round) {
    const u64 index = u64(round) * gridDim.x + blockIdx.x;
    if (index >= call.tiles) break;
    if (round != part.first_round) __syncthreads();
    if (!run_round<ELEMENT, true>(arguments, call, Track{}, index, part.first_phase, part.end_phase)) return;
  }

  const u32 kept = threadIdx.x - FIRST_KEEPER;
  if (part.ends_call && kept < MAX_RANKS && (call.flush >> kept & 1)) {
    const u32 sent = state.links[kept].sent_after;
    await_credit(setup, kept, sent - 1, sent);
  }
  if (is_clerk) {
    // Blocks that were not launched must have counted the call too.
    for (u32 block = blockIdx.x; part.ends_call && block < setup.blocks; block += gridDim.x) {
      ((u32*)setup.sequences)[block] = u32(state.call >> 32);
    }
    if (blockIdx.x == 0 && part.awaited != 0) note_stream_wait(setup, part, state.call, state.count);
  }
}
