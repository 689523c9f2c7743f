// A block, in rows of 32 quads: one for each lane. A row is QUAD_BITS words of the stream and one
// word of marks, as layout.rs has it.

constexpr u32 HEAD_BITS = 9;
// No quad has more to say, whatever the rate.
constexpr u32 USED_BITS = QUAD_BITS < 140 ? QUAD_BITS : 140;
constexpr u32 QUIET_NAN = 0x7fc00000;

constexpr u32 WRITING_TABLE_BYTES = (MOST_LIVE + 1) * WRITING_KEYS * sizeof(Plane);
constexpr u32 SHARED_BYTES = (MOST_LIVE + 1) * READING_KEYS * sizeof(Plane);
static_assert(WRITING_TABLE_BYTES + 4 * (QUAD_BITS + 1) <= SHARED_BYTES, "a row must fit as well");

INLINE u32 words_for(u32 bits) { return (bits + 31) / 32; }
INLINE u32 low_bits(u32 word, u32 bits) { return bits < 32 ? word & ((1u << bits) - 1) : word; }

// Adds the quad's bits to a row that starts as zeros.
INLINE void write_quad(Quad quad, const Plane* table, u32* row) {
  if (quad.exponent == EMPTY) return;
  u64 held = quad.exponent << 1 | 1;
  u32 filled = HEAD_BITS, live = 0;
#pragma unroll
  for (u32 done = 0; done < USED_BITS; done += 32) {
    // Past the last plane the digits are zeros, and so is their code.
    const u32 wanted = min(USED_BITS - done, 32u);
    while (filled < wanted) {
      u32 digits = 0;
#pragma unroll
      for (int index = 3; index >= 0; --index) {
        digits = funnel_left(quad.coefficients[index], digits, 1);
        quad.coefficients[index] <<= 1;
      }
      const Plane plane = table[live * WRITING_KEYS + digits];
      held |= u64(plane.result()) << filled;
      filled += plane.length();
      live = plane.live();
    }
    const u32 word = low_bits(u32(held), wanted), place = lane_index() * QUAD_BITS + done;
    if constexpr (QUAD_BITS % 32 == 0) {
      row[place / 32] = word;
    } else {
      atomic_or(row + place / 32, word << place % 32);
      atomic_or(row + place / 32 + 1, funnel_left(word, 0, place));
    }
    held >>= 32;
    filled -= wanted;
  }
}

// The marks follow the stream, so there is always a next word.
INLINE u32 bits_at(const u32* stream, u32 place, u32 bits) {
  return low_bits(funnel_right(stream[place / 32], stream[place / 32 + 1], place), bits);
}

INLINE Quad read_quad(const u32* stream, u32 start, const Plane* table) {
  // So many more fit in a word with less than a plane's bits and the 1 that ends them.
  constexpr u32 REFILL = 32 - MOST_PLANE_BITS, FULL_KEY = 1 << MOST_PLANE_BITS;
  const u32 head = bits_at(stream, start, HEAD_BITS);
  Quad quad = {head >> 1, {0, 0, 0, 0}};
  if (head % 2 == 0) return quad;
  u32 held = 1, live = 0, digit = SIGN;
#pragma unroll
  for (u32 done = HEAD_BITS; done < USED_BITS; done += REFILL) {
    const u32 added = min(USED_BITS - done, REFILL), left = 31 - leading_zeros(held);
    held += (bits_at(stream, start + done, added) + (1u << added) - 1) << left;
    // Only the quad's end may cut a plane short.
    while (held >= (done + added < USED_BITS ? FULL_KEY : 2)) {
      const Plane plane = table[live * READING_KEYS + min(held, held % FULL_KEY + FULL_KEY)];
#pragma unroll
      for (u32 index = 0; index < 4; ++index) {
        if (plane.result() >> index & 1) quad.coefficients[index] |= digit;
      }
      digit >>= 1;
      held >>= plane.length();
      live = plane.live();
    }
  }
  return quad;
}

template <class T>
INLINE u32 encode(const T* values, u32 count, const float*, u8* bytes, u8* shared) {
  const u32 lane = lane_index(), quads = (count + 3) / 4, words = words_for(quads * QUAD_BITS);
  const Plane* table = build_table<WRITING_KEYS>(shared);
  const uint4* source = reinterpret_cast<const uint4*>(values);
  u32* row = reinterpret_cast<u32*>(shared + WRITING_TABLE_BYTES);
  u32* stream = reinterpret_cast<u32*>(bytes);
  for (u32 word = lane; word < QUAD_BITS; word += WARP) row[word] = 0;

  constexpr uint4 ZEROS = {0, 0, 0, 0};
  uint4 next = ZEROS;
  if (lane < quads) next = load_streaming(source + lane);
  for (u32 index = 0; index * WARP < quads; ++index) {
    const u32 own = index * WARP + lane;
    const uint4 current = padded(next, count - 4 * own);
    next = ZEROS;
    if (own + WARP < quads) next = load_streaming(source + own + WARP);

    const u32 marks = ballot(largest_of(current) >= INFINITE);
    if (lane == 0) stream[words + index] = marks;
    sync_warp();
    write_quad(analyse(current), table, row);
    sync_warp();
    for (u32 word = lane; word < QUAD_BITS; word += WARP) {
      if (index * QUAD_BITS + word < words) stream[index * QUAD_BITS + word] = row[word];
      row[word] = 0;
    }
  }
  return 4 * (words + words_for(quads));
}

INLINE bool ends_after(const u32* words, u32 bits) {
  return bits % 32 == 0 || words[bits / 32] >> bits % 32 == 0;
}

template <class T>
INLINE bool decode(const u8* bytes, u32, float*, T* values, u32 count, u8* shared) {
  const u32 quads = (count + 3) / 4;
  const u32* stream = reinterpret_cast<const u32*>(bytes);
  const u32* marks = stream + words_for(quads * QUAD_BITS);
  if (!ends_after(stream, quads * QUAD_BITS) || !ends_after(marks, quads)) return false;

  const Plane* table = build_table<READING_KEYS>(shared);
  for (u32 own = lane_index(); own < quads; own += WARP) {
    const bool is_marked = marks[own / WARP] >> lane_index() & 1;
    uint4 decoded = synthesise(read_quad(stream, own * QUAD_BITS, table));
    if (is_marked) decoded = {QUIET_NAN, QUIET_NAN, QUIET_NAN, QUIET_NAN};
    u32* target = reinterpret_cast<u32*>(values) + 4 * own;
    if (4 * own + 4 <= count) {
      store_streaming(reinterpret_cast<uint4*>(target), decoded);
    } else {
      target[0] = decoded.x;
      if (4 * own + 1 < count) target[1] = decoded.y;
      if (4 * own + 2 < count) target[2] = decoded.z;
    }
  }
  return true;
}
