// Copies, converts and adds the elements of one block, at any alignment. A lane takes four at a
// time.

namespace unisono::frames {

constexpr u32 PIECE = 4;

// Where the elements of one block are.
struct Row {
  u64 address;
  bool is_wide, is_scaled;

  INLINE u32 width() const { return is_wide ? 4 : 2; }

  INLINE Span span(u32 first, u32 len) const {
    const u64 stop = address + min(first + PIECE, len) * width();
    return Span::between(address + first * width(), stop, address + len * width());
  }
};

// The part of a raw operand that starts with element `first`.
INLINE Row row_of(const Operand& operand, u64 first) {
  Row row = {operand.address, operand.is(Operand::WIDE), operand.is(Operand::SCALED)};
  row.address += first * row.width();
  return row;
}

// The scalar of a pre-multiplied sum. Another operator takes scaled inputs as they are.
INLINE float factor_of(const Job& job) {
  if (!job.is(Job::SCALES)) return 1;
  const bool is_address = job.is(Job::SCALAR_IS_ADDRESS);
  if (job.type == TYPE_F32) return F32::widen(scalar_of<u32>(job.scalar, is_address));
  const u16 bits = scalar_of<u16>(job.scalar, is_address);
  return job.type == TYPE_F16 ? F16::widen(bits) : Bf16::widen(bits);
}

INLINE void widen(ElementType type, Row row, float factor, uint4 bits, float (&values)[PIECE]) {
  if (row.is_wide) {
    F32::widen(bits, values);
  } else {
    float all[2 * PIECE];
    if (type == TYPE_F16) F16::widen(bits, all);
    else Bf16::widen(bits, all);
#pragma unroll
    for (u32 i = 0; i < PIECE; ++i) values[i] = all[i];
  }
  if (row.is_scaled) F32::scale(values, factor);
}

INLINE uint4 narrow(ElementType type, Row row, const float (&values)[PIECE]) {
  if (row.is_wide) return F32::narrow(values);
  const float all[2 * PIECE] = {values[0], values[1], values[2], values[3]};
  return type == TYPE_F16 ? F16::narrow(all) : Bf16::narrow(all);
}

// Gives `to` the bits of `from`, where a fold would have this divisor.
constexpr u32 COPY = 0;

// Writes (`from` + `addend`) / `divisor`, with canonical NaNs. An addend at 0 is left out. `to` may
// be exactly one of them, if it is as wide.
__device__ __noinline__ void fold(const Job& job, Row from, Row addend, Row to, u32 len,
                                  u32 divisor) {
  constexpr u32 DEPTH = 4, STEP = WARP * PIECE;
  const ElementType type = job.type;
  const float factor = from.is_scaled || addend.is_scaled ? factor_of(job) : 1;
  sync_warp();
#pragma unroll 1
  for (u32 first = lane_index() * PIECE; first < len;) {
    uint4 left[DEPTH] = {}, right[DEPTH] = {};
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) {
      if (first + k * STEP >= len) continue;
      left[k] = load_vector(from.span(first + k * STEP, len).first_vector());
      if (addend.address == 0) continue;
      right[k] = load_vector(addend.span(first + k * STEP, len).first_vector());
    }
    // Not unrolled, which keeps it quick to compile.
#pragma unroll 1
    for (u32 k = 0; k < DEPTH && first < len; ++k, first += STEP) {
      uint4 bits = align(from.span(first, len), left[0]);
      if (divisor != COPY) {
        float total[PIECE], next[PIECE];
        widen(type, from, factor, bits, total);
        if (addend.address != 0) {
          widen(type, addend, factor, align(addend.span(first, len), right[0]), next);
          F32::combine(SUM, total, next);
        }
        if (divisor != 1) F32::divide(total, divisor);
        bits = narrow(type, to, total);
      }
      store(to.span(first, len), bits);
#pragma unroll
      for (u32 later = 1; later < DEPTH; ++later) {
        left[later - 1] = left[later], right[later - 1] = right[later];
      }
    }
  }
  sync_warp();
}

// Copies if it can, which keeps the bits of a NaN. `divisor` is COPY unless `from` is to be folded.
INLINE void write_row(const Job& job, Row from, Row to, u32 len, u32 divisor) {
  if (divisor == COPY && from.is_wide != to.is_wide) divisor = 1;
  if (divisor != COPY || from.address != to.address) fold(job, from, {}, to, len, divisor);
}

// Keeps a codec's error from carrying finite values in the scratch out of the element type's range.
INLINE void keep_finite(const Job& job, u64 values, u32 len) {
  constexpr u32 SIGN = 1u << 31, INFINITE = 0x7F800000, DEPTH = 4;
  const u32 limit = job.type == TYPE_F16 ? to_bits(65504.0f) : 0x7F7F0000;
  const auto kept = [limit](u32 bits) {
    return (bits & ~SIGN) > limit && (bits & ~SIGN) < INFINITE ? (bits & SIGN) | limit : bits;
  };
  // The scratch holds a whole block, so it may go past the end.
  uint4* const vectors = global_pointer<uint4>(values);
#pragma unroll 1
  for (u32 first = lane_index(); first * PIECE < len; first += DEPTH * WARP) {
    uint4 loaded[DEPTH];
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) loaded[k] = vectors[first + k * WARP];
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) {
      const uint4 bits = loaded[k];
      vectors[first + k * WARP] =
          make_uint4(kept(bits.x), kept(bits.y), kept(bits.z), kept(bits.w));
    }
  }
}

}  // namespace unisono::frames
