// The code of one plane, which reference.rs describes, as tables that a warp builds for itself.

// With three live coefficients the test of the last is its digit, so four need no rows of their
// own.
constexpr u32 MOST_LIVE = 3;
constexpr u32 MOST_PLANE_BITS = 7;

// What a plane is looked up by. For writing, that is its four digits. For reading, it is the bits
// that come next, up to the most that a plane has, with a 1 above them to show where they end.
constexpr u32 WRITING_KEYS = 16;
constexpr u32 READING_KEYS = 2 << MOST_PLANE_BITS;

// From the bottom: 8 bits of result, 4 for the length of the code, and how many are live
// afterwards.
struct Plane {
  u16 bits;

  INLINE u32 result() const { return bits & 0xff; }
  INLINE u32 length() const { return bits >> 8 & 0xf; }
  INLINE u32 live() const { return bits >> 12; }
};

INLINE Plane plane_of(u32 result, u32 length, u32 live) {
  return {u16(result | length << 8 | min(live, MOST_LIVE) << 12)};
}

// Its result is the code.
INLINE Plane write_plane(u32 live, u32 digits) {
  u32 code = digits & ((1u << live) - 1), length = live;
  while (live < 4) {
    const u32 is_found = digits >> live != 0;
    code |= is_found << length++;
    if (!is_found) break;
    for (; live < 3; ++live) {
      const u32 digit = digits >> live & 1;
      code |= digit << length++;
      if (digit) break;
    }
    ++live;
  }
  return plane_of(code, length, live);
}

// Its result is the digits.
INLINE Plane read_plane(u32 live, u32 key) {
  const u32 end = 31 - leading_zeros(key | 1);
  u32 length = min(live, end), digits = key & ((1u << length) - 1);
  while (live < 4 && length < end && (key >> length++ & 1)) {
    while (live < 3 && length < end && !(key >> length++ & 1)) ++live;
    digits |= 1u << live++;
  }
  return plane_of(digits, length, live);
}

template <u32 KEYS>
INLINE const Plane* build_table(u8* room) {
  Plane* table = reinterpret_cast<Plane*>(room);
  for (u32 index = lane_index(); index < (MOST_LIVE + 1) * KEYS; index += WARP) {
    const u32 live = index / KEYS, key = index % KEYS;
    table[index] = KEYS == WRITING_KEYS ? write_plane(live, key) : read_plane(live, key);
  }
  sync_warp();
  return table;
}
