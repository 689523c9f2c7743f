// How a warp holds values. It is the start of the GPU sources of sdp4bit and taco.
//
// Eight lanes, a team, share each row of 32 values, four columns to a lane. A team takes several
// rows at once, so each access of the warp is four whole cache lines, many are in flight together,
// and only three stages of a Hadamard transform need another lane.

constexpr u32 SHARED_BYTES = 0;

constexpr u32 ROW_LEN = 32;
constexpr u32 COLUMNS = 4;
constexpr u32 TEAM = ROW_LEN / COLUMNS;

constexpr u32 NAN_BITS = 0x7FC00000;
constexpr u32 INFINITY_BITS = 0x7F800000;
constexpr float LARGEST_FLOAT = 0x1.fffffep127f;
constexpr float LEAST_NORMAL_FLOAT = 0x1p-126f;

INLINE constexpr u32 div_ceil(u32 count, u32 unit) { return (count + unit - 1) / unit; }

// Integers order magnitudes as floats do, with a NaN above all.
INLINE u32 magnitude_bits(float value) { return to_bits(value) & 0x7FFFFFFF; }

// As `settle` on the host.
INLINE float settle(float value) {
  return value != value ? from_bits(NAN_BITS) : fminf(fmaxf(value, -LARGEST_FLOAT), LARGEST_FLOAT);
}

// One lane's values: four neighbours from each of ROWS places that are STRIDE apart.
template <u32 ROWS, u32 STRIDE = ROW_LEN>
struct Strip {
  static constexpr u32 LEN = ROWS * COLUMNS;

  u32 first;
  float values[LEN];

  // Where in the block `values[i]` belongs.
  __device__ __forceinline__ u32 index(u32 i) const {
    return first + i / COLUMNS * STRIDE + i % COLUMNS;
  }
};

// Zeros stand for what lies past `count`.
template <bool STREAMS, u32 ROWS, u32 STRIDE>
INLINE void load(Strip<ROWS, STRIDE>& strip, const float* from, u32 count) {
#pragma unroll
  for (u32 i = 0; i < strip.LEN; i += COLUMNS) {
    uint4 bits = {0, 0, 0, 0};
    if (strip.index(i) < count) {
      const uint4* at = (const uint4*)(from + strip.index(i));
      bits = STREAMS ? load_streaming(at) : *at;
    }
    strip.values[i] = from_bits(bits.x), strip.values[i + 1] = from_bits(bits.y);
    strip.values[i + 2] = from_bits(bits.z), strip.values[i + 3] = from_bits(bits.w);
  }
  if (count % COLUMNS == 0) return;
#pragma unroll
  for (u32 i = 0; i < strip.LEN; ++i) strip.values[i] = strip.index(i) < count ? strip.values[i] : 0;
}

template <u32 ROWS>
INLINE void store(const Strip<ROWS>& strip, float* to, u32 count) {
  if (strip.index(strip.LEN - 1) < count) {
#pragma unroll
    for (u32 i = 0; i < strip.LEN; i += COLUMNS) {
      const float* own = strip.values + i;
      const uint4 bits = {to_bits(own[0]), to_bits(own[1]), to_bits(own[2]), to_bits(own[3])};
      store_streaming((uint4*)(to + strip.index(i)), bits);
    }
  } else {
#pragma unroll
    for (u32 i = 0; i < strip.LEN; ++i) {
      if (strip.index(i) < count) to[strip.index(i)] = strip.values[i];
    }
  }
}

// A stage of the transform whose pairs are both in this lane.
template <u32 DISTANCE, u32 LEN>
INLINE void butterflies(float (&values)[LEN]) {
#pragma unroll
  for (u32 i = 0; i < LEN; ++i) {
    if (i & DISTANCE) continue;
    const float low = values[i], high = values[i | DISTANCE];
    values[i] = low + high, values[i | DISTANCE] = low - high;
  }
}

// The Hadamard transform of every WIDTH values, stage for stage as on the host.
template <u32 WIDTH, u32 LEN>
INLINE void transform(float (&values)[LEN]) {
  if constexpr (WIDTH > 2) transform<WIDTH / 2>(values);
  constexpr u32 DISTANCE = WIDTH / 2;
  if constexpr (DISTANCE < COLUMNS) {
    butterflies<DISTANCE>(values);
  } else if constexpr (DISTANCE >= ROW_LEN) {
    butterflies<DISTANCE / TEAM>(values);
  } else {
    // The product is exact, so this rounds as a sum or a difference does.
    const float sign = lane_index() & DISTANCE / COLUMNS ? -1.0f : 1.0f;
#pragma unroll
    for (u32 i = 0; i < LEN; ++i) {
      values[i] = multiply_add(values[i], sign, from_lane_xor(values[i], DISTANCE / COLUMNS));
    }
  }
}
