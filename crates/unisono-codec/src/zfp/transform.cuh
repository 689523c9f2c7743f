// Between four values, and the exponent and coefficients that stand for them: see transform.rs.

constexpr u32 EMPTY = 0;
constexpr u32 UNIT_EXPONENT = 157;
constexpr u32 LEAST_SCALABLE = 30;
constexpr u32 FRACTION_BITS = 23;
constexpr u32 BIAS = 127;
constexpr u32 ODD_DIGITS = 0xaaaaaaaa;
constexpr u32 SIGN = 0x80000000;
constexpr u32 INFINITE = 0x7f800000;

struct Quad {
  u32 exponent;
  u32 coefficients[4];
};

// Integers are unsigned here, so that they wrap.
struct Pair {
  u32 first, second;
};

INLINE u32 halved(u32 integer) { return u32(int(integer) >> 1); }
INLINE float power_of_two(u32 biased) { return from_bits(biased << FRACTION_BITS); }

INLINE Pair mean_and_offset(u32 first, u32 second) {
  const u32 mean = halved(first + second);
  return {mean, second - mean};
}

INLINE Pair either_side(u32 mean, u32 offset) { return {mean - offset, mean + offset}; }

// The bits of the largest magnitude.
INLINE u32 largest_of(uint4 values) {
  return max(max(values.x & ~SIGN, values.y & ~SIGN), max(values.z & ~SIGN, values.w & ~SIGN));
}

INLINE u32 to_integer(u32 value, u32 exponent) {
  const float scale = power_of_two(BIAS + UNIT_EXPONENT - max(exponent, LEAST_SCALABLE));
  return exponent < LEAST_SCALABLE ? SIGN : u32(truncate_to_int(from_bits(value) * scale));
}

INLINE Quad analyse(uint4 values) {
  const u32 largest = largest_of(values);
  if (largest == 0 || largest >= INFINITE) return {EMPTY, {0, 0, 0, 0}};
  const u32 exponent = (largest >> FRACTION_BITS) + 1;
  const u32 a = to_integer(values.x, exponent), b = to_integer(values.y, exponent);
  const u32 c = to_integer(values.z, exponent), d = to_integer(values.w, exponent);

  const auto [outer, outer_slope] = mean_and_offset(a, d);
  const auto [inner, inner_slope] = mean_and_offset(c, b);
  const auto [mean, curvature] = mean_and_offset(outer, inner);
  auto [wiggle, slope] = mean_and_offset(outer_slope, inner_slope);
  wiggle += halved(slope);
  slope -= halved(wiggle);

  Quad quad = {exponent, {mean, slope, curvature, wiggle}};
#pragma unroll
  for (u32& coefficient : quad.coefficients) coefficient = (coefficient + ODD_DIGITS) ^ ODD_DIGITS;
  return quad;
}

// The bits of the values.
INLINE uint4 synthesise(Quad quad) {
#pragma unroll
  for (u32& coefficient : quad.coefficients) coefficient = (coefficient ^ ODD_DIGITS) - ODD_DIGITS;
  auto [mean, slope, curvature, wiggle] = quad.coefficients;
  slope += halved(wiggle);
  wiggle -= halved(slope);
  const auto [outer_slope, inner_slope] = either_side(wiggle, slope);
  const auto [outer, inner] = either_side(mean, curvature);
  const auto [c, b] = either_side(inner, inner_slope);
  const auto [a, d] = either_side(outer, outer_slope);

  const u32 biased = quad.exponent + 2 * BIAS - UNIT_EXPONENT;
  const float unit = power_of_two(biased / 2) * power_of_two(biased - biased / 2);
  return {to_bits(float(int(a)) * unit), to_bits(float(int(b)) * unit),
          to_bits(float(int(c)) * unit), to_bits(float(int(d)) * unit)};
}

// Fills up a quad of which only `count` values exist, as the library does.
INLINE uint4 padded(uint4 values, u32 count) {
  if (count < 2) values.y = values.x;
  if (count < 3) values.z = values.y;
  if (count < 4) values.w = values.x;
  return values;
}
