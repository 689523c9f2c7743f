// Performs a block's share of the move in `window`.
//
// A move is cut into pieces of at most a vector of each operand. One thread reads all sources of a
// piece before it writes any target, so a target may be a source.

namespace unisono {

// Loads that a thread has in flight.
constexpr u32 DEPTH = 4;

// The running result of a copy.
struct Copy {
  uint4 bits;

  static INLINE u32 width(Operand) { return 1; }
  INLINE void take(Operand, uint4 next, bool) { bits = next; }
  INLINE void finish() {}
  INLINE uint4 result(Operand) const { return bits; }
};

// The running result of a fold. Values past the piece's end mean nothing, and are never stored.
template <class T>
struct Fold {
  typedef typename T::Accumulator Accumulator;
  static constexpr bool HAS_WIDE = sizeof(Accumulator) > sizeof(typename T::Bits);
  Accumulator total[T::PER_VECTOR];

  static INLINE u32 width(Operand operand) {
    return operand.is_wide() ? sizeof(Accumulator) : sizeof(typename T::Bits);
  }

  INLINE void take(Operand source, uint4 bits, bool is_first) {
    const Header& header = window.header;
    Accumulator next[T::PER_VECTOR];
    T::widen(bits, next);
    if constexpr (HAS_WIDE) {
      if (source.is_wide()) {
        next[0] = __uint_as_float(bits.x), next[1] = __uint_as_float(bits.y);
        next[2] = __uint_as_float(bits.z), next[3] = __uint_as_float(bits.w);
      }
    }
    if (source.is_scaled()) {
      const u64 scalar = header.scalar[1] << 32 | header.scalar[0];
      T::scale(next, T::widen(scalar_of<typename T::Bits>(scalar, header.scalar[1] >> 32)));
    }
    if (!is_first) return T::combine(Operator(header.op), total, next);
#pragma unroll
    for (u32 i = 0; i < T::PER_VECTOR; ++i) total[i] = next[i];
  }

  INLINE void finish() {
    if (window.header.divisor != 1) T::divide(total, u32(window.header.divisor));
  }

  INLINE uint4 result(Operand target) const {
    if constexpr (HAS_WIDE) {
      if (target.is_wide()) return F32::narrow({total[0], total[1], total[2], total[3]});
    }
    return T::narrow(total);
  }
};

// A thread's way through a move: each source of one piece, and then those of its next piece.
struct Cursor {
  // The piece's first element plus the skew, and so a multiple of a piece's length.
  u64 start;
  u32 source;

  INLINE bool is_done() const { return start >= window.header.len + window.header.skew; }

  INLINE void advance(u32 stride) {
    if (++source == window.header.sources) source = 0, start += stride;
  }

  template <class Result>
  INLINE Span span(Operand operand) const {
    const Header& header = window.header;
    const u64 first = max(start, u64(header.skew)) - header.skew;
    const u64 end = min(start + header.piece - header.skew, header.len);
    const u64 at = operand.address(), width = Result::width(operand);
    return Span::between(at + first * width, at + end * width, at + header.len * width);
  }
};

template <class Result>
INLINE void perform_as(const u64* operands, Cursor cursor, u32 stride) {
  const Header& header = window.header;
  Result result = {};
  while (!cursor.is_done()) {
    // Addresses first, so that nothing comes between the loads. They may be of several pieces.
    u64 addresses[DEPTH];
    Cursor ahead = cursor;
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k, ahead.advance(stride)) {
      addresses[k] =
          ahead.is_done() ? 0 : ahead.span<Result>({operands[ahead.source]}).first_vector();
    }
    uint4 loaded[DEPTH];
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) loaded[k] = load_vector(addresses[k]);

    // Not unrolled, which keeps the kernel quick to compile for all types.
#pragma unroll 1
    for (u32 k = 0; k < DEPTH && !cursor.is_done(); ++k, cursor.advance(stride)) {
      const Operand source = {operands[cursor.source]};
      result.take(source, align(cursor.span<Result>(source), loaded[0]), cursor.source == 0);
#pragma unroll
      for (u32 later = 1; later < DEPTH; ++later) loaded[later - 1] = loaded[later];
      if (cursor.source + 1 != header.sources) continue;
      result.finish();
#pragma unroll 1
      for (u32 index = 0; index < header.targets; ++index) {
        const Operand target = {operands[header.sources + index]};
        store(cursor.span<Result>(target), result.result(target));
      }
    }
  }
}

template <class... Types>
INLINE void fold_any(const u64* operands, Cursor cursor, u32 stride) {
  const u32 kind = window.header.kind;
  u32 type = 0;
  (void)((kind == type++ && (perform_as<Fold<Types>>(operands, cursor, stride), true)) || ...);
}

// Shares take turns, with a piece for each thread.
__device__ __noinline__ void perform(const Crew* crew, u32 share, u32 shares) {
  const Header& header = window.header;
  const u64* operands = (header.words() <= WARP ? window.words : crew->command) + HEADER_WORDS;
#ifdef HAS_CODECS
  if (header.kind == KIND_TRANSCODE) return transcode_share(crew, operands, share, shares);
#endif
  const Cursor cursor = {(share * THREADS + threadIdx.x) * header.piece, 0};
  const u32 stride = shares * THREADS * header.piece;
  if (header.kind == KIND_COPY) perform_as<Copy>(operands, cursor, stride);
  else fold_any<ELEMENTS>(operands, cursor, stride);
}

}  // namespace unisono
