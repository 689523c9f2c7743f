// The parts of CUDA that HIP has too, for a host compiler.

#include <math.h>
#include <string.h>

#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))

// The sanitizer checks each access against these alignments.
struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

struct Index {
  unsigned x;
};

#define threadIdx (Index{emulator::warp.lane})

// Both of one type, since compilers disagree about mixed ones.
template <class Integer>
Integer min(Integer a, Integer b) {
  return a < b ? a : b;
}

template <class Integer>
Integer max(Integer a, Integer b) {
  return a < b ? b : a;
}

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __clz(unsigned word) { return word == 0 ? 32 : __builtin_clz(word); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

inline unsigned __brev(unsigned word) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (word >> bit & 1) << (31 - bit);
  return reversed;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned bits) {
  return (1ull * high << 32 | low) << bits % 32 >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
  return (1ull * high << 32 | low) >> bits % 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned word = 0;
  for (int byte = 0; byte < 4; ++byte) {
    word |= ((1ull * high << 32 | low) >> 8 * (choices >> 4 * byte & 7) & 0xFF) << 8 * byte;
  }
  return word;
}

template <class Word>
Word atomicAdd(Word* at, Word value) {
  return (*at += value) - value;
}

inline unsigned atomicInc(unsigned* at, unsigned last) {
  const unsigned old = *at;
  *at = old >= last ? 0 : old + 1;
  return old;
}

inline unsigned atomicOr(unsigned* at, unsigned value) {
  const unsigned old = *at;
  *at |= value;
  return old;
}
