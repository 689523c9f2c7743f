// The kernels' platform.cuh, for a warp that is emulated on the host.

#include "warp.h"
#include "cuda.h"

#define INLINE inline
#define UNISONO_ROUNDS_PAIRS 0
#define UNISONO_HAS_FP8 0
#define UNISONO_REDUCES_WARPS 0

namespace unisono {

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr u32 WARP = emulator::LANES;

inline void sync_warp(int line = __builtin_LINE()) { emulator::meet({"sync_warp", line}, 0); }

inline u32 ballot(bool condition, int line = __builtin_LINE()) {
  const u64* conditions = emulator::meet({"a ballot", line}, condition);
  u32 bits = 0;
  for (u32 lane = 0; lane < WARP; ++lane) bits |= conditions[lane] << lane;
  return bits;
}

inline bool any_in_warp(bool condition, int line = __builtin_LINE()) {
  return ballot(condition, line) != 0;
}

template <class Value>
Value from_lane(Value value, u32 lane, int line = __builtin_LINE()) {
  static_assert(sizeof value == 4 || sizeof value == 8);
  u64 offer = 0;
  memcpy(&offer, &value, sizeof value);
  memcpy(&value, emulator::meet({"a shuffle", line}, offer) + lane % WARP, sizeof value);
  return value;
}

template <class Value>
Value from_lane_xor(Value value, u32 bits, int line = __builtin_LINE()) {
  return from_lane(value, threadIdx.x ^ bits, line);
}

template <class Value>
Value from_lane_below(Value value, u32 distance, int line = __builtin_LINE()) {
  return from_lane(value, threadIdx.x - (threadIdx.x >= distance ? distance : 0), line);
}

template <class Value>
Value from_lane_above(Value value, u32 distance, int line = __builtin_LINE()) {
  return from_lane(value, threadIdx.x + (threadIdx.x + distance < WARP ? distance : 0), line);
}

template <class Value>
Value* global_pointer(u64 at) {
  return (Value*)at;
}

template <class Bits>
Bits scalar_of(u64 word, bool is_address) {
  return is_address ? *(const Bits*)word : Bits(word);
}

inline u32 load1(u64 at) { return *(const u8*)at; }
inline uint2 load8(u64 at) { return *(const uint2*)at; }
inline uint4 load16(u64 at) { return *(const uint4*)at; }
inline u64 acquire8(u64 at) { return *(const u64*)at; }
inline void store8(u64 at, uint2 value) { *(uint2*)at = value; }
inline void store16(u64 at, uint4 value) { *(uint4*)at = value; }
inline void publish8(u64 at, u64 value) { *(u64*)at = value; }
inline uint4 load_streaming(const void* at) { return *(const uint4*)at; }
inline void store_streaming(void* at, uint4 value) { *(uint4*)at = value; }

inline int truncate_to_int(float value) {
  return value != value ? 0 : int(fmin(fmax(value, -2147483648.0), 2147483647.0));
}

inline int round_to_int(float value) { return truncate_to_int(rintf(value)); }

struct Native {
  static float widen_f16(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
  static u32 round_f16(float value) { return __builtin_bit_cast(u16, _Float16(value)); }

  template <int LANE_BITS>
  static u32 spread_top_bits(u32 word) {
    constexpr u32 FULL = (1u << LANE_BITS) - 1, EACH = ~0u / FULL;
    return (word >> (LANE_BITS - 1) & EACH) * FULL;
  }
};

}  // namespace unisono
