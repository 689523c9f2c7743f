// The layout of a block, as mod.rs has it, and the parting of values, as split.rs has it.

constexpr u32 SYMBOLS = 256;
constexpr u32 SLOTS = 1 << PRECISION;
constexpr u32 STATE_BITS = 31;
constexpr u32 WORD_BITS = 16;
constexpr u32 LEAST_STATE = 1 << (STATE_BITS - WORD_BITS);

constexpr u32 STATES_BYTES = 4 * WARP;
constexpr u32 HEAD_BYTES = STATES_BYTES + SYMBOLS / 8;

// A lane moves a piece of 8 values at once, and has so many pieces on their way.
constexpr u32 PIECE = 8;
constexpr u32 IN_FLIGHT = 4;
constexpr u32 TILE = IN_FLIGHT * WARP * PIECE;

// Where the parts of a coded block start, in bytes. The lower halves of f32 are at HEAD_BYTES.
template <class T>
struct Layout {
  u32 pieces, lows, frequencies;

  INLINE explicit Layout(u32 count)
      : pieces((count + PIECE - 1) / PIECE),
        lows(HEAD_BYTES + pieces * PIECE * (sizeof(T) - 2)),
        frequencies(lows + pieces * PIECE) {}
};

// The upper and, for f32, the lower 16 bits of 8 values.
struct Piece {
  uint4 upper, lower;
};

// The bytes of 8 upper halves, rotated.
struct Parts {
  uint2 symbols, lows;
};

// Choices for permute_bytes.
constexpr u32 LOW_HALVES = 0x5410, HIGH_HALVES = 0x7632;
constexpr u32 EVEN_BYTES = 0x6420, ODD_BYTES = 0x7531;
constexpr u32 FIRST_PAIRS = 0x5140, LAST_PAIRS = 0x7362;

// Both rotate each half of the word by one.
INLINE u32 sign_to_bottom(u32 pair) { return (pair << 1 & 0xfffefffe) | (pair >> 15 & 0x00010001); }
INLINE u32 sign_to_top(u32 pair) { return (pair >> 1 & 0x7fff7fff) | (pair << 15 & 0x80008000); }

INLINE Parts split(uint4 upper) {
  const u32 a = sign_to_bottom(upper.x), b = sign_to_bottom(upper.y);
  const u32 c = sign_to_bottom(upper.z), d = sign_to_bottom(upper.w);
  return {{permute_bytes(a, b, ODD_BYTES), permute_bytes(c, d, ODD_BYTES)},
          {permute_bytes(a, b, EVEN_BYTES), permute_bytes(c, d, EVEN_BYTES)}};
}

INLINE uint4 join(uint2 symbols, uint2 lows) {
  return {sign_to_top(permute_bytes(lows.x, symbols.x, FIRST_PAIRS)),
          sign_to_top(permute_bytes(lows.x, symbols.x, LAST_PAIRS)),
          sign_to_top(permute_bytes(lows.y, symbols.y, FIRST_PAIRS)),
          sign_to_top(permute_bytes(lows.y, symbols.y, LAST_PAIRS))};
}

INLINE uint4 halves_of(uint4 first, uint4 last, u32 which) {
  return {permute_bytes(first.x, first.y, which), permute_bytes(first.z, first.w, which),
          permute_bytes(last.x, last.y, which), permute_bytes(last.z, last.w, which)};
}

INLINE uint4 wholes_of(uint2 lower, uint2 upper) {
  return {permute_bytes(lower.x, upper.x, LOW_HALVES),
          permute_bytes(lower.x, upper.x, HIGH_HALVES),
          permute_bytes(lower.y, upper.y, LOW_HALVES),
          permute_bytes(lower.y, upper.y, HIGH_HALVES)};
}

// Of the 16 bytes at `offset`, these keep and store only those below `len`, which is even.
INLINE uint4 clipped(uint4 bits, u32 offset, u32 len) {
  if (offset + 16 <= len) return bits;
  u32 words[4] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
  for (u32 word = 0; word < 4; ++word) {
    const u32 start = offset + 4 * word;
    words[word] &= start + 4 <= len ? ~0u : start < len ? 0xffff : 0;
  }
  return {words[0], words[1], words[2], words[3]};
}

INLINE void store_clipped(void* base, u32 offset, u32 len, uint4 bits) {
  if (offset + 16 <= len) return store_streaming(static_cast<uint4*>(base) + offset / 16, bits);
  const u32 words[4] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
  for (u32 half = 0; half < 8; ++half) {
    const u16 value = u16(words[half / 2] >> half % 2 * 16);
    if (offset + 2 * half < len) static_cast<u16*>(base)[offset / 2 + half] = value;
  }
}

// A piece as it lies in memory. Loading is apart from parting so that several can be under way.
template <class T>
struct Loaded {
  static constexpr u32 VECTORS = sizeof(T) / 2;
  uint4 vectors[VECTORS];

  INLINE void load(const T* values, u32 index, u32 count) {
#pragma unroll
    for (u32 part = 0; part < VECTORS; ++part) {
      const u32 at = index * VECTORS + part;
      vectors[part] = {0, 0, 0, 0};
      if (16 * at < count * sizeof(T)) {
        vectors[part] = load_streaming(reinterpret_cast<const uint4*>(values) + at);
      }
    }
  }

  // Values beyond the count are zeros.
  INLINE Piece piece(u32 index, u32 count) const {
    const u32 offset = index * sizeof(vectors), len = count * sizeof(T);
    const uint4 first = clipped(vectors[0], offset, len);
    if constexpr (VECTORS == 1) {
      return {first, {}};
    } else {
      const uint4 last = clipped(vectors[1], offset + 16, len);
      return {halves_of(first, last, HIGH_HALVES), halves_of(first, last, LOW_HALVES)};
    }
  }
};

template <class T>
INLINE void store_piece(T* values, u32 index, u32 count, Piece piece) {
  const u32 offset = index * PIECE * sizeof(T), len = count * sizeof(T);
  const auto [upper, lower] = piece;
  if constexpr (sizeof(T) == 2) {
    store_clipped(values, offset, len, upper);
  } else {
    store_clipped(values, offset, len, wholes_of({lower.x, lower.y}, {upper.x, upper.y}));
    store_clipped(values, offset + 16, len, wholes_of({lower.z, lower.w}, {upper.z, upper.w}));
  }
}

// For a block that is not coded.
INLINE void copy(const void* from, void* to, u32 len) {
  for (u32 first = lane_index(); 16 * first < len; first += IN_FLIGHT * WARP) {
    uint4 vectors[IN_FLIGHT] = {};
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      const u32 at = first + step * WARP;
      if (16 * at < len) vectors[step] = static_cast<const uint4*>(from)[at];
    }
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      store_clipped(to, 16 * (first + step * WARP), len, vectors[step]);
    }
  }
}
