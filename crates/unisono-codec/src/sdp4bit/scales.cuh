// The scales of sdp4bit's groups: finding them, and keeping them after the tiles.

constexpr u32 GROUP_WORDS = IS_CENTRED ? 2 : 1;

struct Scales {
  float step, centre;
};

// Past the last group, it gives scales that make every code zero.
INLINE Scales read_scales(const float* table, u32 group, u32 count) {
  if (group * GROUP_LEN >= count) return {from_bits(NAN_BITS), 0};
  return {table[group * GROUP_WORDS], IS_CENTRED ? table[group * GROUP_WORDS + 1] : 0};
}

INLINE void write_scales(float* table, u32 group, u32 count, Scales scales) {
  if (group * GROUP_LEN >= count) return;
  table[group * GROUP_WORDS] = scales.step;
  if (IS_CENTRED) table[group * GROUP_WORDS + 1] = scales.centre;
}

// The extremes of the coefficients that a lane has seen.
struct Range {
  u32 peak = 0;
  float least = LARGEST_FLOAT, greatest = -LARGEST_FLOAT;
};

INLINE void include(Range& range, float coefficient) {
  range.peak = max(range.peak, magnitude_bits(coefficient));
  range.least = fminf(range.least, coefficient);
  range.greatest = fmaxf(range.greatest, coefficient);
}

// As `Scheme::scales`, for a group that LANES neighbouring lanes have seen between them.
template <u32 LANES>
INLINE Scales scales_of(Range range) {
#pragma unroll
  for (u32 distance = 1; distance < LANES; distance *= 2) {
    range.peak = max(range.peak, from_lane_xor(range.peak, distance));
    if constexpr (IS_CENTRED) {
      range.least = fminf(range.least, from_lane_xor(range.least, distance));
      range.greatest = fmaxf(range.greatest, from_lane_xor(range.greatest, distance));
    }
  }
  if (range.peak >= INFINITY_BITS) return {from_bits(NAN_BITS), 0};
  float centre = 0, reach = from_bits(range.peak);
  if constexpr (IS_CENTRED) {
    centre = 0.5f * range.least + 0.5f * range.greatest + 0.0f;
    reach = fmaxf(range.greatest - centre, centre - range.least);
  }
  constexpr float GREATEST_CODE = (1 << (CODE_BITS - 1)) - 1;
  return {fmaxf(divide(reach, GREATEST_CODE), LEAST_NORMAL_FLOAT), centre};
}
