// Decodes, reduces and encodes one block, with the bits of ../frame/transcode.rs.
//
// The operands may be anywhere, so a codec only ever sees the warp's scratch.

namespace unisono::frames {

struct Scratch {
  float sums[BLOCK_LEN], addend[BLOCK_LEN];
  u16 narrow[BLOCK_LEN];
  u8 bytes[ROOM_BYTES];

  INLINE Row row(bool is_wide) const { return {is_wide ? u64(sums) : u64(narrow), is_wide, false}; }
};

static_assert(sizeof(Scratch) == SCRATCH_BYTES);

// For a value that is no part of a sum.
INLINE void keep_in_range(const Job& job, const Operand& frame, Row row, u32 len) {
  if (row.is_wide && !frame.is(Operand::WIDE)) keep_finite(job, row.address, len);
}

// Leaves in `held` where the sum of the inputs is. False if one of them is damaged.
INLINE bool gather(const Block<false>& block, Scratch* scratch, Row& held) {
  const Job& job = block.job;
#pragma unroll 1
  for (u32 position = 0; position < job.inputs; ++position) {
    const Operand& input = job.input(position);
    Row next = row_of(input, block.first());
    if (input.is(Operand::FRAME)) {
      next = scratch->row(input.codes_wide());
      if (position != 0) next.address = u64(scratch->addend);
      if (!block.read(input, position, next.address, u64(scratch->bytes))) return false;
      if (job.inputs == 1) keep_in_range(job, input, next, block.len());
    }
    if (position != 0) fold(job, held, next, scratch->row(true), block.len(), 1);
    held = position == 0 ? next : scratch->row(true);
  }
  return true;
}

// Writes the output's block, and returns where the values that it decodes to are.
INLINE Row emit(const Block<false>& block, Scratch* scratch, Row held, u32 divisor) {
  const Job& job = block.job;
  const Operand& output = job.output();
  const Row rounded = scratch->row(output.is(Operand::WIDE));
  const Row coded = scratch->row(output.codes_wide());
  if (divisor != COPY || held.is_wide != rounded.is_wide) {
    write_row(job, held, rounded, block.len(), divisor);
    held = rounded;
  }
  write_row(job, held, coded, block.len(), COPY);
  const Encoded encoded = block.write(output, coded.address, u64(scratch->bytes));
  if ((job.targets != 0 && output.is(Operand::LOSSY)) || output.memory_words != 0) {
    block.read_back(output, encoded, coded.address);
    keep_in_range(job, output, coded, block.len());
  }
  return coded;
}

INLINE void transcode_block(const Block<false>& block, Scratch* scratch) {
  const Job& job = block.job;
  Row held = {};
  if (!gather(block, scratch, held)) {
    if (job.is(Job::HAS_OUTPUT) && job.output().is(Operand::VARIES)) block.place(job.output(), 0);
    return;
  }
  const bool is_folded = job.inputs > 1 || held.is_scaled || job.is(Job::COMPLETES);
  u32 divisor = is_folded ? job.divisor : COPY;
  if (job.is(Job::HAS_OUTPUT)) held = emit(block, scratch, held, divisor), divisor = COPY;
#pragma unroll 1
  for (u32 index = 0; index < job.targets; ++index) {
    write_row(job, held, row_of(job.target(index), block.first()), block.len(), divisor);
  }
}

// One of `turns` warps does its share of a job. `warp` picks its scratch.
INLINE void transcode(const Job& job, Workshop* workshop, u32 warp, u32 turn, u32 turns) {
  Scratch* const scratch = (Scratch*)workshop->scratch(warp, SCRATCH_BYTES);
  if (turn == 0) write_if_empty(job);
#pragma unroll 1
  for (u32 index = turn; index < job.blocks(); index += turns) {
    transcode_block({job, workshop, index}, scratch);
    // No lane refills the scratch while another still reads it.
    sync_warp();
  }
}

}  // namespace unisono::frames
