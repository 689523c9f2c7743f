/* The sample codec for GPUs, as text that Unisono compiles at run time. The 32 lanes of a warp share
 * a block. `create` puts WIDTH and BIAS in front. */

#define TEXT(...) #__VA_ARGS__

static const char GPU_SOURCE[] = TEXT(
  constexpr u32 SHARED_BYTES = 0, EXPONENT = 0x7F800000, QUIET_NAN = 0x7FC00000;

  INLINE u32 rounded(u32 bits) {
    if ((bits & EXPONENT) == EXPONENT) return bits << 9 != 0 ? QUIET_NAN : bits;
    return ((bits + BIAS) & EXPONENT) == EXPONENT ? bits : bits + BIAS;
  }

  template <class T>
  INLINE u32 encode(const T *values, u32 count, const float *, u8 *bytes, u8 *) {
    for (u32 index = lane_index(); index < count; index += WARP) {
      const u32 bits = rounded(to_bits(values[index])) >> (32 - 8 * WIDTH);
      for (u32 byte = 0; byte < WIDTH; byte++) bytes[index * WIDTH + byte] = u8(bits >> 8 * byte);
    }
    return WIDTH * count;
  }

  template <class T>
  INLINE bool decode(const u8 *bytes, u32, float *, T *values, u32 count, u8 *) {
    for (u32 index = lane_index(); index < count; index += WARP) {
      u32 bits = 0;
      for (u32 byte = 0; byte < WIDTH; byte++)
        bits = bits >> 8 | u32(bytes[index * WIDTH + byte]) << 24;
      values[index] = from_bits(bits);
    }
    return true;
  }
);
