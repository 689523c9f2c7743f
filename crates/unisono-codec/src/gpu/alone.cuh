// Only encodes, or only decodes, between aligned buffers in this GPU's memory. The bits are those
// of transcode.cuh, but the codec works on the buffers themselves wherever it can.
//
// A warp's scratch has a block of f32 if the values are converted or the codec has a memory, and
// then ROOM_BYTES if the length varies.

namespace unisono::frames {

INLINE bool is_converted(const Operand& frame) {
  return frame.is(Operand::LOSSY) && !frame.is(Operand::WIDE);
}

INLINE void encode_alone(const Block<true>& block, const Operand& frame, u64 scratch) {
  const Row spare = {scratch, true, false};
  const bool has_spare = is_converted(frame) || frame.memory_words != 0;
  Row values = row_of(block.job.input(0), block.first());
  if (is_converted(frame)) {
    fold(block.job, values, {}, spare, block.len(), 1);
    values = spare;
  }
  const u64 room = scratch + (has_spare ? BLOCK_LEN * sizeof(float) : 0);
  const Encoded encoded = block.write(frame, values.address, room);
  if (frame.memory_words != 0) block.read_back(frame, encoded, spare.address);
}

INLINE void decode_alone(const Block<true>& block, const Operand& frame, u64 scratch) {
  const Row spare = {scratch, true, false}, values = row_of(block.job.target(0), block.first());
  const bool is_read = block.read(frame, 0, is_converted(frame) ? scratch : values.address, 0);
  if (is_read && is_converted(frame)) {
    keep_finite(block.job, spare.address, block.len());
    fold(block.job, spare, {}, values, block.len(), 1);
  }
}

// Each of `warps` calls this, and takes blocks until there are none. So all that are resident
// finish at about the same time, however many that is.
template <bool DECODES, u8 FLAGS, u16 MEMORY_WORDS>
INLINE void code_alone(const Job& job, Workshop* workshop, u32 warp, u32 warps, u32 scratch_bytes) {
  // As constants, these let the compiler drop all that the format does not need.
  Operand frame = DECODES ? job.input(0) : job.output();
  frame.flags = FLAGS, frame.memory_words = MEMORY_WORDS, frame.coder = 0;
  if (!DECODES && warp == 0) write_if_empty(job);
#pragma unroll 1
  for (;;) {
    u32 ticket = 0;
    // Each warp draws one that is too high, and the last of those wraps the count to 0.
    if (lane_index() == 0) ticket = atomicInc(&workshop->tickets, job.blocks() + warps - 1);
    const Block<true> block = {job, workshop, from_lane(ticket, 0)};
    if (block.index >= job.blocks()) return;
    if constexpr (DECODES) decode_alone(block, frame, workshop->scratch(warp, scratch_bytes));
    else encode_alone(block, frame, workshop->scratch(warp, scratch_bytes));
  }
}

}  // namespace unisono::frames
