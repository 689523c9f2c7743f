// Encoding reads the values once, and keeps their symbols in shared memory. Each lane is one of the
// states of coder.rs.

// It holds a symbol's count, until the model is fitted.
struct alignas(8) Share {
  u32 frequency_and_start;
  u32 reciprocal;
};

struct Encoder {
  u8 symbols[BLOCK_LEN];
  Share shares[SYMBOLS];
};

constexpr u32 SHARED_BYTES = sizeof(Encoder);
// Each lane fits the symbols of one byte of the presence bits.
constexpr u32 OWN_SYMBOLS = SYMBOLS / WARP;

// Writes what is not coded, and keeps and counts the symbols.
template <class T>
INLINE void gather_symbols(const T* values, u32 count, u8* bytes, Encoder& encoder) {
  const Layout<T> layout(count);
  // The zeros that fill up the last piece will be counted too.
  for (u32 symbol = lane_index(); symbol < SYMBOLS; symbol += WARP) {
    encoder.shares[symbol].frequency_and_start = symbol == 0 ? count - layout.pieces * PIECE : 0;
  }
  sync_warp();
  for (u32 first = lane_index(); first < layout.pieces; first += IN_FLIGHT * WARP) {
    Loaded<T> loaded[IN_FLIGHT];
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      loaded[step].load(values, first + step * WARP, count);
    }
#pragma unroll
    for (u32 step = 0; step < IN_FLIGHT; ++step) {
      const u32 index = first + step * WARP;
      if (index >= layout.pieces) break;
      const auto [upper, lower] = loaded[step].piece(index, count);
      const auto [symbols, lows] = split(upper);
      if constexpr (sizeof(T) == 4) reinterpret_cast<uint4*>(bytes + HEAD_BYTES)[index] = lower;
      reinterpret_cast<uint2*>(bytes + layout.lows)[index] = lows;
      reinterpret_cast<uint2*>(encoder.symbols)[index] = symbols;
#pragma unroll
      for (u32 at = 0; at < PIECE; ++at) {
        const u32 symbol = (at < 4 ? symbols.x : symbols.y) >> at % 4 * 8 & 0xff;
        atomic_add(&encoder.shares[symbol].frequency_and_start, 1);
      }
    }
  }
  sync_warp();
}

// As Model::fit. Writes the presence bits, and the frequencies that have room. Returns their
// number.
INLINE u32 fit_model(u32 count, Encoder& encoder, u8* presence, u16* frequencies, u32 room) {
  Share* own = encoder.shares + lane_index() * OWN_SYMBOLS;
  u32 present = 0, own_total = 0;
#pragma unroll
  for (u32 at = 0; at < OWN_SYMBOLS; ++at) {
    present |= u32(own[at].frequency_and_start != 0) << at;
    own_total += own[at].frequency_and_start;
  }
  presence[lane_index()] = u8(present);

  const u32 all_kinds = warp_sum(count_ones(present)), spare = SLOTS - all_kinds;
  u32 kinds = warp_running_sum(count_ones(present)) - count_ones(present);
  u32 total = warp_running_sum(own_total) - own_total;
  u32 start = kinds + total * spare / count;
  for (; present != 0; present &= present - 1) {
    Share& share = own[trailing_zeros(present)];
    total += share.frequency_and_start;
    const u32 frequency = kinds + 1 + total * spare / count - start;
    if (kinds < room) frequencies[kinds] = u16(frequency);
    share = {frequency | start << 16, ~0u / frequency};
    start += frequency;
    ++kinds;
  }
  sync_warp();
  return all_kinds;
}

// Words that have no room are counted, but not written.
struct Stack {
  u16* words;
  u32 depth, room;
};

INLINE u32 encode_row(u32 state, Share share, bool has_symbol, Stack& stack) {
  const u32 frequency = share.frequency_and_start & 0xffff, start = share.frequency_and_start >> 16;
  const bool is_full = has_symbol && state >> (STATE_BITS - PRECISION) >= frequency;
  const u32 full = ballot(is_full), at = stack.depth + count_ones(full & lanes_below());
  if (is_full && at < stack.room) stack.words[at] = u16(state);
  stack.depth += count_ones(full);
  if (is_full) state >>= WORD_BITS;

  // A state has only 31 bits, so this is at most 1 short.
  u32 quotient = multiply_high(state, share.reciprocal);
  quotient += state - quotient * frequency >= frequency;
  return has_symbol ? state + start + quotient * (SLOTS - frequency) : state;
}

// The length of the coded block. It is complete only if that is less than the values' own.
template <class T>
INLINE u32 shrink(const T* values, u32 count, u8* bytes, Encoder& encoder) {
  const u32 lane = lane_index(), len = count * sizeof(T);
  const u32 uncoded_end = Layout<T>(count).frequencies;
  if (uncoded_end >= len) return len;
  gather_symbols(values, count, bytes, encoder);

  // The words follow the frequencies, and are as wide.
  Stack stack = {reinterpret_cast<u16*>(bytes + uncoded_end), 0, (len - uncoded_end) / 2};
  stack.depth = fit_model(count, encoder, bytes + STATES_BYTES, stack.words, stack.room);
  u32 state = LEAST_STATE;
  if (count % WARP != 0) {
    const u32 symbol = encoder.symbols[min(count / WARP * WARP + lane, count - 1)];
    state = encode_row(state, encoder.shares[symbol], lane < count % WARP, stack);
  }
#pragma unroll 8
  for (int row = count / WARP - 1; row >= 0; --row) {
    state = encode_row(state, encoder.shares[encoder.symbols[row * WARP + lane]], true, stack);
  }
  reinterpret_cast<u32*>(bytes)[lane] = state;
  return uncoded_end + 2 * stack.depth;
}

template <class T>
INLINE u32 encode(const T* values, u32 count, const float*, u8* bytes, u8* shared) {
  const u32 len = count * sizeof(T);
  const u32 coded_len = shrink(values, count, bytes, *reinterpret_cast<Encoder*>(shared));
  if (coded_len < len) return coded_len;
  sync_warp();
  copy(values, bytes, len);
  return len;
}
