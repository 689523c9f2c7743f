// taco for one warp. reference.rs is its plain statement. Each group is in one team's registers.

// The values that a lane has of each group.
constexpr u32 RUN = GROUP_LEN / TEAM;

INLINE u32 rows_of(u32 count) { return div_ceil(count, GROUP_LEN) * (GROUP_LEN / ROW_LEN); }

// As `Scheme::gain`, for the group whose run starts at `members`.
INLINE float gain_of(const float* members, u32 count) {
  float columns[COLUMNS];
#pragma unroll
  for (u32 i = 0; i < RUN; ++i) {
    const float square = members[i] * members[i];
    columns[i % COLUMNS] = i < COLUMNS ? square : columns[i % COLUMNS] + square;
  }
#pragma unroll
  for (u32 distance = TEAM / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (u32 i = 0; i < COLUMNS; ++i) columns[i] += from_lane_xor(columns[i], distance);
  }
  const float sum = (columns[0] + columns[2]) + (columns[1] + columns[3]);
  const float gain = divide(TARGET_RMS, square_root(divide(sum, float(count)) + LAMBDA));
  return gain > LEAST_GAIN ? fminf(gain, GREATEST_GAIN) : LEAST_GAIN;
}

// As `Scheme::scale`, for the group whose run starts at `coefficients`.
INLINE float scale_of(const float* coefficients) {
  u32 peak_bits = 0;
#pragma unroll
  for (u32 i = 0; i < RUN; ++i) peak_bits = max(peak_bits, magnitude_bits(coefficients[i]));
#pragma unroll
  for (u32 distance = 1; distance < TEAM; distance *= 2) {
    peak_bits = max(peak_bits, from_lane_xor(peak_bits, distance));
  }
  const float peak = from_bits(peak_bits);
  const float scale = fmaxf(divide(peak * NORMALISER, TARGET_RANGE), LEAST_NORMAL_FLOAT);
  const bool fits = SATURATES || peak * divide(NORMALISER, scale) < FP8_OVERFLOW;
  return from_bits(peak_bits < INFINITY_BITS && fits ? to_bits(scale) : NAN_BITS);
}

// As `Fp8::value`. The fields move to where an f32 has them, and a product corrects the exponent,
// of subnormals too. The GPU's own conversion would read the unused codes as NaN.
INLINE float value_of(int code_on_top) {
  constexpr u32 SHIFT = 1 + FP8_MANTISSA_BITS, FIELDS = 0x80000000 | 0x7F000000 >> SHIFT;
  return from_bits(u32(code_on_top >> SHIFT) & FIELDS) * (FP8_LEAST_NORMAL / LEAST_NORMAL_FLOAT);
}

template <class T>
INLINE u32 encode(const T* values, u32 count, const float*, u8* bytes, u8*) {
  const u32 rows = rows_of(count);
  float2* table = (float2*)(bytes + code_bytes(rows));
#pragma unroll 1
  for (u32 start = 0; start < count; start += SWEEP) {
    Strip<STRIP_ROWS> strip = {first_of_lane(start)};
    load<true>(strip, values, count);
    float gains[STRIP_LEN / RUN];
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      const u32 begin = strip.index(run) / GROUP_LEN * GROUP_LEN;
      gains[run / RUN] = gain_of(strip.values + run, min(count - begin, GROUP_LEN));
    }
#pragma unroll
    for (u32 i = 0; i < STRIP_LEN; ++i) strip.values[i] *= gains[i / RUN];
    transform<GROUP_LEN>(strip.values);

    Codes codes = {};
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      const float scale = scale_of(strip.values + run), multiplier = divide(NORMALISER, scale);
      if (lane_index() % TEAM == 0 && strip.index(run) < count) {
        table[strip.index(run) / GROUP_LEN] = float2{scale, gains[run / RUN]};
      }
      if (scale != scale) continue;
#pragma unroll
      for (u32 i = run; i < run + RUN; i += 2) {
        const float low = strip.values[i] * multiplier, high = strip.values[i + 1] * multiplier;
        const u32 pair = FP8_MANTISSA_BITS == 3 ? saturate_e4m3(low, high) : saturate_e5m2(low, high);
        set_code(codes, i, pair);
        set_code(codes, i + 1, pair >> 8);
      }
    }
    store_codes(codes, strip.first, rows, bytes);
  }
  return code_bytes(rows) + div_ceil(count, GROUP_LEN) * sizeof(float2);
}

template <class T>
INLINE bool decode(const u8* bytes, u32, float*, T* values, u32 count, u8*) {
  const u32 rows = rows_of(count), last_group = (count - 1) / GROUP_LEN;
  const float2* table = (const float2*)(bytes + code_bytes(rows));
#pragma unroll 1
  for (u32 start = 0; start < count; start += SWEEP) {
    Strip<STRIP_ROWS> strip = {first_of_lane(start)};
    float2 scale_and_gain[STRIP_LEN / RUN];
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      scale_and_gain[run / RUN] = table[min(strip.index(run) / GROUP_LEN, last_group)];
    }
    const Codes codes = load_codes(bytes, strip.first, rows);
#pragma unroll
    for (u32 i = 0; i < STRIP_LEN; ++i) {
      strip.values[i] = value_of(code_on_top(codes, i)) * scale_and_gain[i / RUN].x;
    }
    transform<GROUP_LEN>(strip.values);
#pragma unroll
    for (u32 run = 0; run < STRIP_LEN; run += RUN) {
      const float factor = divide(NORMALISER, scale_and_gain[run / RUN].y);
#pragma unroll
      for (u32 i = run; i < run + RUN; ++i) strip.values[i] = settle(strip.values[i] * factor);
    }
    store(strip, values, count);
  }
  return true;
}
