// What a codec's GPU source may use. mod.rs says what that source must define.
//
// From platform.cuh it also has u8 to u64, WARP, INLINE, round_to_int, truncate_to_int,
// load_streaming and store_streaming, and these, which all 32 lanes must reach together: sync_warp,
// ballot, any_in_warp, from_lane, from_lane_xor, from_lane_below and from_lane_above. A lane sees
// what another has stored only after a sync_warp.
//
// From CUDA it has uint2, uint4, float2 and float4, min and max, and fabsf, fminf, fmaxf, copysignf
// and rintf.

namespace unisono {

constexpr u32 BLOCK_LEN = 8192;

// The values of f16 and bf16.
struct Half {
  u16 bits;
};

struct BFloat {
  u16 bits;
};

template <class A, class B>
constexpr bool IS_SAME = false;
template <class A>
constexpr bool IS_SAME<A, A> = true;

INLINE u32 lane_index() { return threadIdx.x % WARP; }

// The bits of a ballot that are of lower lanes.
INLINE u32 lanes_below() { return (1u << lane_index()) - 1; }

INLINE u32 warp_sum(u32 value) {
#if UNISONO_REDUCES_WARPS
  return Native::warp_sum(value);
#else
#pragma unroll
  for (u32 bit = 1; bit < WARP; bit *= 2) value += from_lane_xor(value, bit);
  return value;
#endif
}

INLINE u32 warp_max(u32 value) {
#if UNISONO_REDUCES_WARPS
  return Native::warp_max(value);
#else
#pragma unroll
  for (u32 bit = 1; bit < WARP; bit *= 2) value = max(value, from_lane_xor(value, bit));
  return value;
#endif
}

// The sum over this lane and the lower ones.
INLINE u32 warp_running_sum(u32 value) {
#pragma unroll
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const u32 below = from_lane_below(value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}

// For shared or global memory. They return what was there.
INLINE u32 atomic_add(u32* at, u32 value) { return atomicAdd(at, value); }
INLINE u32 atomic_or(u32* at, u32 value) { return atomicOr(at, value); }

INLINE u32 count_ones(u32 word) { return __popc(word); }
INLINE u32 reverse_bits(u32 word) { return __brev(word); }

// Both give 32 for 0.
INLINE u32 leading_zeros(u32 word) { return __clz(word); }
INLINE u32 trailing_zeros(u32 word) { return __clz(__brev(word)); }

// The upper half of the product.
INLINE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }

// Each of the four low nibbles of `choices`, from 0 to 7, picks a byte of `high`:`low`.
INLINE u32 permute_bytes(u32 low, u32 high, u32 choices) { return __byte_perm(low, high, choices); }

// The upper word of `high`:`low` shifted left, and the lower word of it shifted right, by `bits %
// 32`.
INLINE u32 funnel_left(u32 low, u32 high, u32 bits) { return __funnelshift_l(low, high, bits); }
INLINE u32 funnel_right(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }

INLINE u32 to_bits(float value) { return __float_as_uint(value); }
INLINE float from_bits(u32 bits) { return __uint_as_float(bits); }

// Each rounds once, to the nearest, as do + - * and the cast of an integer.
INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE float divide(float a, float b) { return a / b; }
INLINE float square_root(float value) { return sqrtf(value); }

// Pairs of 8-bit floats, the first in the low byte. Widening ignores the bits above the pair.
// Rounding is to the nearest, makes the largest number of anything above it, infinity too, and 0x7F
// of a NaN.
INLINE float2 widen_e4m3(u32 pair) { return arithmetic::E4M3Codec::widen(pair); }
INLINE float2 widen_e5m2(u32 pair) { return arithmetic::E5M2Codec::widen(pair); }
INLINE u32 saturate_e4m3(float low, float high) { return arithmetic::E4M3Codec::round(low, high); }

INLINE u32 saturate_e5m2(float low, float high) {
#if UNISONO_HAS_FP8
  return Native::saturate_e5m2x2(low, high);
#else
  constexpr float LARGEST = 57344.0f;
  return arithmetic::round_to_fp8<2, -14>(low, LARGEST) |
         arithmetic::round_to_fp8<2, -14>(high, LARGEST) << 8;
#endif
}

}  // namespace unisono
