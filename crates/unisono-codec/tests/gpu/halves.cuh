constexpr u32 SHARED_BYTES = 0;

INLINE bool is_finite(float value) { return (to_bits(value) & 0x7F800000) != 0x7F800000; }

template <class T>
INLINE u32 encode(const T* values, u32 count, const float* memory, u8* bytes, u8*) {
  for (u32 index = lane_index(); index < count; index += WARP) {
    const float change = values[index] - memory[index];
    ((u16*)bytes)[index] = is_finite(change) ? (to_bits(change) + 0x8000) >> 16 : 0x7F80;
  }
  return 2 * count;
}

template <class T>
INLINE bool decode(const u8* bytes, u32, float* memory, T* values, u32 count, u8*) {
  for (u32 index = lane_index(); index < count; index += WARP) {
    const float value = memory[index] + from_bits(u32(((const u16*)bytes)[index]) << 16);
    values[index] = value;
    memory[index] = is_finite(value) ? value : 0;
  }
  return true;
}
