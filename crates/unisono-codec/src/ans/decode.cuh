// Decoding gathers a tile of symbols in shared memory, so that values leave 16 bytes a lane.

struct Decoder {
  u8 symbols[TILE];
  // From the bottom: 8 bits of symbol, 12 of its frequency, and which of its slots this is.
  u32 slots[SLOTS];
};

static_assert(sizeof(Decoder) <= SHARED_BYTES, "both use the same memory");

// The 16-bit numbers at the end of a block that are still to be read: frequencies are taken from
// the bottom, and words from the top. The top goes below the bottom if the words run out.
struct Unread {
  const u16* numbers;
  int bottom, top;
};

// False unless the frequencies fill the slots exactly.
INLINE bool read_model(const u32* presence, Unread& unread, Decoder& decoder) {
  u32 start = 0;
  for (u32 word = 0; word < SYMBOLS / 32; ++word) {
    for (u32 present = presence[word]; present != 0; present &= present - 1) {
      if (unread.bottom == unread.top) return false;
      const u32 frequency = unread.numbers[unread.bottom++];
      if (frequency == 0 || start + frequency > SLOTS) return false;
      const u32 first = frequency << 8 | (32 * word + trailing_zeros(present));
      for (u32 rank = lane_index(); rank < frequency; rank += WARP) {
        decoder.slots[start + rank] = rank << 20 | first;
      }
      start += frequency;
    }
  }
  sync_warp();
  return start == SLOTS;
}

// Returns the symbol.
INLINE u8 decode_row(u32& state, bool has_symbol, const Decoder& decoder, Unread& unread) {
  const u32 slot = decoder.slots[state % SLOTS];
  if (has_symbol) state = (state >> PRECISION) * (slot >> 8 & 0xfff) + (slot >> 20);
  const bool is_low = state < LEAST_STATE;
  const u32 low = ballot(is_low);
  unread.top -= count_ones(low);
  const int at = max(unread.top + int(count_ones(low & lanes_below())), 0);
  if (is_low) state = state << WORD_BITS | unread.numbers[at];
  return u8(slot);
}

INLINE void decode_tile(u32& state, u32 count, Decoder& decoder, Unread& unread) {
  u8* column = decoder.symbols + lane_index();
#pragma unroll 8
  for (u32 row = 0; row < count / WARP; ++row) {
    column[row * WARP] = decode_row(state, true, decoder, unread);
  }
  if (count % WARP != 0) {
    column[count / WARP * WARP] = decode_row(state, lane_index() < count % WARP, decoder, unread);
  }
}

template <class T>
INLINE bool decode(const u8* bytes, u32 len, float*, T* values, u32 count, u8* shared) {
  if (len == count * sizeof(T)) {
    copy(bytes, values, len);
    return true;
  }
  const Layout<T> layout(count);
  if (len < layout.frequencies || len % 2 != 0) return false;
  Decoder& decoder = *reinterpret_cast<Decoder*>(shared);
  const u16* numbers = reinterpret_cast<const u16*>(bytes + layout.frequencies);
  Unread unread = {numbers, 0, int(len - layout.frequencies) / 2};
  u32 state = reinterpret_cast<const u32*>(bytes)[lane_index()];
  if (any_in_warp(state < LEAST_STATE || state >> STATE_BITS != 0)) return false;
  const u32* presence = reinterpret_cast<const u32*>(bytes + STATES_BYTES);
  if (!read_model(presence, unread, decoder)) return false;

  for (u32 done = 0; done < count; done += TILE) {
    // These arrive while the symbols are decoded.
    uint2 lows[IN_FLIGHT] = {};
    uint4 lower[IN_FLIGHT] = {};
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      const u32 index = done / PIECE + step * WARP + lane_index();
      if (index >= layout.pieces) break;
      lows[step] = reinterpret_cast<const uint2*>(bytes + layout.lows)[index];
      if (sizeof(T) == 4) lower[step] = reinterpret_cast<const uint4*>(bytes + HEAD_BYTES)[index];
    }
    decode_tile(state, min(count - done, TILE), decoder, unread);
    sync_warp();
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      const u32 own = step * WARP + lane_index();
      const uint4 upper = join(reinterpret_cast<const uint2*>(decoder.symbols)[own], lows[step]);
      store_piece(values, done / PIECE + own, count, {upper, lower[step]});
    }
    sync_warp();
  }
  return !any_in_warp(state != LEAST_STATE) && unread.top == unread.bottom;
}
