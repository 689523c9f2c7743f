// How a warp goes through a block's bytes, which layout.rs describes.
//
// It needs CODE_BITS, and STRIP_ROWS: the rows that a team takes at once, in whole tiles.

constexpr u32 TILE_ROWS = 32 / CODE_BITS;
constexpr u32 TILE_BYTES = 4 * ROW_LEN;
constexpr u32 STRIP_LEN = STRIP_ROWS * COLUMNS;

// The values that a team takes at once, and that the warp does.
constexpr u32 TEAM_SPAN = STRIP_ROWS * ROW_LEN;
constexpr u32 SWEEP = WARP / TEAM * TEAM_SPAN;

// This lane's first value in the sweep that begins at `start`.
INLINE u32 first_of_lane(u32 start) {
  return start + lane_index() / TEAM * TEAM_SPAN + lane_index() % TEAM * COLUMNS;
}

INLINE u32 code_bytes(u32 rows) { return div_ceil(rows * CODE_BITS, 8) * ROW_LEN; }

// The codes of a strip: a word for each of its columns in each of its tiles.
struct Codes {
  u32 words[STRIP_ROWS / TILE_ROWS][COLUMNS];
};

// Puts the lowest bits of `code` where there are zeros so far.
INLINE void set_code(Codes& codes, u32 i, u32 code) {
  const u32 row = i / COLUMNS, shift = row % TILE_ROWS * CODE_BITS;
  codes.words[row / TILE_ROWS][i % COLUMNS] |= (code & ((1 << CODE_BITS) - 1)) << shift;
}

// The code is in the highest bits, and those below it mean nothing.
INLINE int code_on_top(const Codes& codes, u32 i) {
  const u32 row = i / COLUMNS, shift = 32 - (row % TILE_ROWS + 1) * CODE_BITS;
  return int(codes.words[row / TILE_ROWS][i % COLUMNS] << shift);
}

// Where this lane's four words of a tile are. They have no bytes if it lies past the end.
struct Place {
  u32 offset, word_bytes;
};

INLINE Place place_of(u32 first, u32 tile, u32 rows) {
  const u32 start = (first / (TILE_ROWS * ROW_LEN) + tile) * TILE_BYTES, end = code_bytes(rows);
  const u32 word_bytes = min(end - min(start, end), TILE_BYTES) / ROW_LEN;
  return {start + first % ROW_LEN * word_bytes, word_bytes};
}

INLINE void store_codes(const Codes& codes, u32 first, u32 rows, u8* bytes) {
#pragma unroll
  for (u32 tile = 0; tile < STRIP_ROWS / TILE_ROWS; ++tile) {
    const Place place = place_of(first, tile, rows);
    const u32* words = codes.words[tile];
    if (place.word_bytes == 4) {
      *(uint4*)(bytes + place.offset) = uint4{words[0], words[1], words[2], words[3]};
      continue;
    }
#pragma unroll 1
    for (u32 byte = 0; byte < place.word_bytes; ++byte) {
#pragma unroll
      for (u32 column = 0; column < COLUMNS; ++column) {
        bytes[place.offset + column * place.word_bytes + byte] = u8(words[column] >> 8 * byte);
      }
    }
  }
}

INLINE Codes load_codes(const u8* bytes, u32 first, u32 rows) {
  Codes codes = {};
#pragma unroll
  for (u32 tile = 0; tile < STRIP_ROWS / TILE_ROWS; ++tile) {
    const Place place = place_of(first, tile, rows);
    u32* words = codes.words[tile];
    if (place.word_bytes == 4) {
      const uint4 whole = *(const uint4*)(bytes + place.offset);
      words[0] = whole.x, words[1] = whole.y, words[2] = whole.z, words[3] = whole.w;
      continue;
    }
#pragma unroll 1
    for (u32 byte = 0; byte < place.word_bytes; ++byte) {
#pragma unroll
      for (u32 column = 0; column < COLUMNS; ++column) {
        words[column] |= u32(bytes[place.offset + column * place.word_bytes + byte]) << 8 * byte;
      }
    }
  }
  return codes;
}
