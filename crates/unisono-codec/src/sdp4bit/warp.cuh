// sdp4bit for one warp. reference.rs is its plain statement.

// The largest power of two in GROUP_LEN, of which every boundary between groups is a multiple.
constexpr u32 GRAIN = GROUP_LEN & (0 - GROUP_LEN);

// So many successive values of a strip, a run, are always in one group.
constexpr u32 RUN = GRAIN >= TEAM_SPAN ? STRIP_LEN
                    : GRAIN >= ROW_LEN ? GRAIN / TEAM
                    : GRAIN >= COLUMNS ? COLUMNS
                                       : GRAIN;

// Such groups are measured in the registers that they are coded from. Others are read twice, the
// second time from the cache.
constexpr bool IS_READ_ONCE = GROUP_LEN >= ROW_LEN && SWEEP % GROUP_LEN == 0;

INLINE u32 coefficient_count(u32 count) {
  return IS_TRANSFORMED ? div_ceil(count, ROW_LEN) * ROW_LEN : count;
}

template <bool STREAMS, u32 ROWS, u32 STRIDE>
INLINE void load_coefficients(Strip<ROWS, STRIDE>& strip, const float* values, const float* memory,
                              u32 count) {
  Strip<ROWS, STRIDE> held = {strip.first};
  load<STREAMS>(strip, values, count);
  if constexpr (IS_DIFFERENCE) load<STREAMS>(held, memory, count);
#pragma unroll
  for (u32 i = 0; i < strip.LEN; ++i) {
    strip.values[i] *= SHRINKAGE;
    if constexpr (IS_DIFFERENCE) strip.values[i] -= held.values[i] * SHRINKAGE;
  }
  if constexpr (IS_TRANSFORMED) transform<ROW_LEN>(strip.values);
}

// Writes the scales of some groups, from `first_group` on, and returns how many.
INLINE u32 measure_ahead(const float* values, const float* memory, u32 count, u32 first_group,
                         float* table) {
  // A longer group has more lanes. A transformed one has at least a team.
  constexpr u32 LANES = GROUP_LEN > TEAM_SPAN ? WARP : GROUP_LEN >= ROW_LEN ? TEAM : 1;
  constexpr u32 STRIDE = LANES * COLUMNS;
  // Loads are aligned, so they may start before the group does.
  constexpr u32 LOADS = div_ceil(GROUP_LEN + (GRAIN < COLUMNS ? COLUMNS - 1 : 0), STRIDE);
  constexpr u32 BATCHES = div_ceil(LOADS, STRIP_ROWS), ROWS = div_ceil(LOADS, BATCHES);

  const u32 group = first_group + lane_index() / LANES, begin = group * GROUP_LEN;
  const u32 end = min(begin + GROUP_LEN, coefficient_count(count));
  const u32 first = (begin / COLUMNS + lane_index() % LANES) * COLUMNS;
  Range range;
#pragma unroll 1
  for (u32 batch = 0; batch < BATCHES; ++batch) {
    Strip<ROWS, STRIDE> strip = {first + batch * ROWS * STRIDE};
    load_coefficients<false>(strip, values, memory, count);
#pragma unroll
    for (u32 i = 0; i < strip.LEN; ++i) {
      if (strip.index(i) >= begin && strip.index(i) < end) include(range, strip.values[i]);
    }
  }
  const Scales scales = scales_of<LANES>(range);
  if (lane_index() % LANES == 0) write_scales(table, group, count, scales);
  return WARP / LANES;
}

// Whether a value of a strip stands for one of the block's. The zeros that fill a strip change
// nothing unless a group is centred, so only then is it worth asking.
INLINE bool is_coded(u32 index, u32 count) { return !IS_CENTRED || index < coefficient_count(count); }

// Writes and returns the scales of the group that a run is in.
INLINE Scales measure(const Strip<STRIP_ROWS>& strip, u32 run, u32 count, float* table) {
  constexpr u32 LANES = div_ceil(GROUP_LEN, TEAM_SPAN) * TEAM;
  Range range;
#pragma unroll
  for (u32 i = run; i < run + RUN; ++i) {
    if (is_coded(strip.index(i), count)) include(range, strip.values[i]);
  }
  const Scales scales = scales_of<LANES>(range);
  if (lane_index() % LANES == 0) write_scales(table, strip.index(run) / GROUP_LEN, count, scales);
  return scales;
}

template <class T>
INLINE u32 encode(const T* values, u32 count, const float* memory, u8* bytes, u8*) {
  const u32 rows = div_ceil(count, ROW_LEN);
  float* table = (float*)(bytes + code_bytes(rows));
  u32 measured = 0;
#pragma unroll 1
  for (u32 start = 0; start < count; start += SWEEP) {
    if constexpr (!IS_READ_ONCE) {
      while (measured * GROUP_LEN < min(start + SWEEP, count)) {
        measured += measure_ahead(values, memory, count, measured, table);
      }
      sync_warp();
    }
    Strip<STRIP_ROWS> strip = {first_of_lane(start)};
    load_coefficients<true>(strip, values, memory, count);
    Codes codes = {};
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      const Scales scales = IS_READ_ONCE ? measure(strip, run, count, table)
                                         : read_scales(table, strip.index(run) / GROUP_LEN, count);
      const float multiplier = divide(1, scales.step);
#pragma unroll
      for (u32 i = run; i < run + RUN; ++i) {
        // A NaN becomes the code 0.
        const u32 code = round_to_int((strip.values[i] - scales.centre) * multiplier);
        set_code(codes, i, is_coded(strip.index(i), count) ? code : 0);
      }
    }
    store_codes(codes, strip.first, rows, bytes);
  }
  return code_bytes(rows) + div_ceil(count, GROUP_LEN) * GROUP_WORDS * sizeof(float);
}

template <class T>
INLINE bool decode(const u8* bytes, u32, float* memory, T* values, u32 count, u8*) {
  const u32 rows = div_ceil(count, ROW_LEN);
  const float* table = (const float*)(bytes + code_bytes(rows));
#pragma unroll 1
  for (u32 start = 0; start < count; start += SWEEP) {
    Strip<STRIP_ROWS> strip = {first_of_lane(start)}, held = {strip.first};
    Scales scales[STRIP_LEN / RUN];
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      scales[run / RUN] = read_scales(table, strip.index(run) / GROUP_LEN, count);
    }
    const Codes codes = load_codes(bytes, strip.first, rows);
    if constexpr (IS_DIFFERENCE) load<true>(held, memory, count);
#pragma unroll
    for (u32 i = 0; i < STRIP_LEN; ++i) {
      const float code = float(code_on_top(codes, i) >> (32 - CODE_BITS));
      strip.values[i] = code * scales[i / RUN].step + scales[i / RUN].centre;
    }
    if constexpr (IS_TRANSFORMED) transform<ROW_LEN>(strip.values);
#pragma unroll
    for (u32 i = 0; i < STRIP_LEN; ++i) {
      float& value = strip.values[i];
      if constexpr (IS_DIFFERENCE) value += held.values[i] * (1 / HEADROOM);
      value = settle(value * HEADROOM);
      if (value == value) held.values[i] = value;
    }
    store(strip, values, count);
    if constexpr (IS_DIFFERENCE) store(held, memory, count);
  }
  return true;
}
