constexpr u32 SHARED_BYTES = 4 * WARP;

template <class T>
INLINE u32 encode(const T* values, u32 count, const float*, u8* bytes, u8* shared) {
  const u8* raw = (const u8*)values;
  u32 len = 0;
  for (u32 at = lane_index(); at < count * sizeof(T); at += WARP) len = raw[at] ? at + 1 : len;
  u32* lens = (u32*)shared;
  lens[lane_index()] = len;
  sync_warp();
  for (u32 lane = 0; lane < WARP; ++lane) len = max(len, lens[lane]);
  for (u32 at = lane_index(); at < len; at += WARP) bytes[at] = raw[len - 1 - at];
  return warp_max(len);
}

template <class T>
INLINE bool decode(const u8* bytes, u32 len, float*, T* values, u32 count, u8*) {
  for (u32 at = lane_index(); at < count * sizeof(T); at += WARP) {
    ((u8*)values)[at] = at < len ? bytes[len - 1 - at] : 0;
  }
  return len == 0 || bytes[0] != 0;
}
