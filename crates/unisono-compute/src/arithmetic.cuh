// The arithmetic of reductions on a GPU. It gives the same bits as the host kernels beside it.
// It needs C++17, no fused multiply-add, no flushing to zero, and the kernels' platform.cuh before it.

#define UNISONO_INLINE static __device__ __forceinline__

namespace unisono {

enum Operator : unsigned { SUM, PROD, MAX, MIN, AVG, PRE_MUL_SUM, BIT_AND, BIT_OR, BIT_XOR };

namespace arithmetic {

// Arithmetic on one accumulator of an integer type.
template <typename Value, typename Unsigned>
struct IntegerLane {
  typedef Value Type;
  typedef Unsigned Bits;
  static constexpr bool IS_FLOAT = false;

  UNISONO_INLINE Bits to_bits(Value value) { return Bits(value); }
  UNISONO_INLINE Value from_bits(Bits bits) { return Value(bits); }
  UNISONO_INLINE Value canonical(Value value) { return value; }
  UNISONO_INLINE Value add(Value a, Value b) { return Value(Bits(a) + Bits(b)); }
  UNISONO_INLINE Value multiply(Value a, Value b) { return Value(Bits(a) * Bits(b)); }
  UNISONO_INLINE Value larger(Value a, Value b) { return a < b ? b : a; }
  UNISONO_INLINE Value smaller(Value a, Value b) { return a < b ? a : b; }

  // On the magnitude, because `ranks` need not fit the type.
  static __device__ __noinline__ Value divide(Value sum, unsigned ranks) {
    const bool negative = Value(-1) < Value(1) && sum < Value(1);
    const Bits quotient = Bits((negative ? Bits(Bits(0) - Bits(sum)) : Bits(sum)) / ranks);
    return Value(negative ? Bits(Bits(0) - quotient) : quotient);
  }
};

// Arithmetic on one accumulator of a floating-point type.
template <typename Value, typename Unsigned, Unsigned CANONICAL_NAN>
struct FloatLane {
  typedef Value Type;
  typedef Unsigned Bits;
  static constexpr bool IS_FLOAT = true;

  UNISONO_INLINE Bits to_bits(Value value) {
    if constexpr (sizeof(Value) == 4) return __float_as_uint(value);
    else return Bits(__double_as_longlong(value));
  }

  UNISONO_INLINE Value from_bits(Bits bits) {
    if constexpr (sizeof(Value) == 4) return __uint_as_float(bits);
    else return __longlong_as_double((long long)bits);
  }

  UNISONO_INLINE Value canonical(Value value) {
    return from_bits(value != value ? CANONICAL_NAN : to_bits(value));
  }

  UNISONO_INLINE Value add(Value a, Value b) { return a + b; }
  UNISONO_INLINE Value multiply(Value a, Value b) { return a * b; }
  UNISONO_INLINE Value larger(Value a, Value b) { return -smaller(-a, -b); }

  // The two choices differ only for zeros of either sign and for NaN. Joining their bits then
  // keeps the minus sign, or the NaN.
  UNISONO_INLINE Value smaller(Value a, Value b) {
    return from_bits(to_bits(a < b ? a : b) | to_bits(b < a ? b : a));
  }

  static __device__ __noinline__ Value divide(Value sum, unsigned ranks) {
    return sum / Value(ranks);
  }
};

typedef FloatLane<float, unsigned, 0x7FC00000u> F32Lane;
typedef FloatLane<double, unsigned long long, 0x7FF8000000000000ull> F64Lane;

// What an element type does with its accumulators.
template <typename Lane>
struct Arithmetic {
  typedef typename Lane::Type Accumulator;

  UNISONO_INLINE Accumulator canonical(Accumulator value) { return Lane::canonical(value); }

  template <int N>
  UNISONO_INLINE void combine(Operator op, Accumulator (&total)[N], const Accumulator (&next)[N]) {
    typedef Accumulator A;
    // One test of a mask, which the compiler cannot fold into a tree with the rarer operators.
    if ((1u << SUM | 1u << AVG | 1u << PRE_MUL_SUM) >> op & 1) {
      zip(total, next, [](A a, A b) { return Lane::add(a, b); });
    } else if (op == PROD) {
      zip(total, next, [](A a, A b) { return Lane::multiply(a, b); });
    } else if (op == MAX) {
      zip(total, next, [](A a, A b) { return Lane::larger(a, b); });
    } else if (op == MIN) {
      zip(total, next, [](A a, A b) { return Lane::smaller(a, b); });
    } else if constexpr (!Lane::IS_FLOAT) {
      if (op == BIT_AND) zip(total, next, [](A a, A b) { return A(a & b); });
      else if (op == BIT_OR) zip(total, next, [](A a, A b) { return A(a | b); });
      else zip(total, next, [](A a, A b) { return A(a ^ b); });
    }
  }

  template <int N>
  UNISONO_INLINE void scale(Accumulator (&values)[N], Accumulator scalar) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = Lane::multiply(values[i], scalar);
  }

  template <int N>
  UNISONO_INLINE void divide(Accumulator (&values)[N], unsigned ranks) {
    if constexpr (Lane::IS_FLOAT) {
      // The reciprocal of a power of two is exact, so the product rounds as the quotient does.
      if ((ranks & (ranks - 1)) == 0) {
        return scale(values, __uint_as_float((127u - __popc(ranks - 1)) << 23));
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = Lane::divide(values[i], ranks);
  }

 private:
  template <int N, typename Join>
  UNISONO_INLINE void zip(Accumulator (&total)[N], const Accumulator (&next)[N], Join join) {
#pragma unroll
    for (int i = 0; i < N; ++i) total[i] = join(total[i], next[i]);
  }
};

// An element type that is its own accumulator.
template <typename Lane>
struct Plain : Arithmetic<Lane> {
  typedef typename Lane::Bits Bits;
  typedef typename Lane::Type Accumulator;
  static constexpr int PER_VECTOR = 16 / sizeof(Bits);

  UNISONO_INLINE Accumulator widen(Bits bits) { return Lane::from_bits(bits); }
  UNISONO_INLINE Bits narrow(Accumulator value) { return Lane::to_bits(Lane::canonical(value)); }

  UNISONO_INLINE void widen(uint4 vector, Accumulator (&values)[PER_VECTOR]) {
    const unsigned words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
    for (int i = 0; i < PER_VECTOR; ++i) {
      Bits bits = Bits(words[i * WIDTH / 32] >> i * WIDTH % 32);
      if constexpr (sizeof(Bits) == 8) bits |= Bits(words[2 * i + 1]) << 32;
      values[i] = widen(bits);
    }
  }

  UNISONO_INLINE uint4 narrow(const Accumulator (&values)[PER_VECTOR]) {
    unsigned words[4] = {};
#pragma unroll
    for (int i = 0; i < PER_VECTOR; ++i) {
      const Bits bits = narrow(values[i]);
      words[i * WIDTH / 32] |= unsigned(bits) << i * WIDTH % 32;
      if constexpr (sizeof(Bits) == 8) words[2 * i + 1] = unsigned(bits >> 32);
    }
    return uint4{words[0], words[1], words[2], words[3]};
  }

 private:
  static constexpr int WIDTH = 8 * sizeof(Bits);
};

// A float that accumulates in f32. `Codec` converts pairs of them, as the hardware does: `widen`
// ignores bits above the pair, and `round` may give any NaN for a NaN.
template <typename Codec>
struct SmallFloat : Arithmetic<F32Lane> {
  typedef typename Codec::Bits Bits;
  static constexpr int PER_VECTOR = 16 / sizeof(Bits);

  UNISONO_INLINE float widen(Bits bits) { return Codec::widen(bits).x; }
  UNISONO_INLINE Bits narrow(float value) { return Bits(canonical_word(Codec::round(value, 0))); }

  UNISONO_INLINE void widen(uint4 vector, float (&values)[PER_VECTOR]) {
    const unsigned words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
    for (int i = 0; i < PER_VECTOR; i += 2) {
      const float2 pair = Codec::widen(words[i * WIDTH / 32] >> i * WIDTH % 32);
      values[i] = pair.x;
      values[i + 1] = pair.y;
    }
  }

  UNISONO_INLINE uint4 narrow(const float (&values)[PER_VECTOR]) {
    unsigned words[4] = {};
#pragma unroll
    for (int i = 0; i < PER_VECTOR; i += 2) {
      words[i * WIDTH / 32] |= Codec::round(values[i], values[i + 1]) << i * WIDTH % 32;
    }
    return uint4{canonical_word(words[0]), canonical_word(words[1]), canonical_word(words[2]),
                 canonical_word(words[3])};
  }

 private:
  static constexpr int WIDTH = 8 * sizeof(Bits);

  // Replaces each NaN in a word of elements. Only theirs carry into the top bit.
  UNISONO_INLINE unsigned canonical_word(unsigned word) {
    constexpr unsigned EACH = WIDTH == 8 ? 0x01010101u : 0x00010001u;
    constexpr unsigned MAGNITUDE = (1u << (WIDTH - 1)) - 1;
    const unsigned carried = (word & MAGNITUDE * EACH) + (MAGNITUDE - Codec::LAST_NUMBER) * EACH;
    const unsigned nans = Native::spread_top_bits<WIDTH>(carried);
    return (word & ~nans) | (Codec::CANONICAL_NAN * EACH & nans);
  }
};

struct F16Codec {
  typedef unsigned short Bits;
  static constexpr unsigned LAST_NUMBER = 0x7C00, CANONICAL_NAN = 0x7E00;

  UNISONO_INLINE float2 widen(unsigned pair) {
    return float2{Native::widen_f16(Bits(pair)), Native::widen_f16(Bits(pair >> 16))};
  }

  UNISONO_INLINE unsigned round(float low, float high) {
#if UNISONO_ROUNDS_PAIRS
    return Native::round_f16x2(low, high);
#else
    return Native::round_f16(low) | Native::round_f16(high) << 16;
#endif
  }
};

struct Bf16Codec {
  typedef unsigned short Bits;
  static constexpr unsigned LAST_NUMBER = 0x7F80, CANONICAL_NAN = 0x7FC0;

  UNISONO_INLINE float2 widen(unsigned pair) {
    return float2{__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000u)};
  }

  UNISONO_INLINE unsigned round(float low, float high) {
#if UNISONO_ROUNDS_PAIRS
    return Native::round_bf16x2(low, high);
#else
    return round(low) | round(high) << 16;
#endif
  }

  UNISONO_INLINE unsigned round(float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? CANONICAL_NAN : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

// Rounds to an 8-bit float, taking magnitudes above `limit` as `limit`. Adding a power of two whose
// last place is the result's last place makes the adder round, for subnormal results too.
template <int MANTISSA_BITS, int MIN_EXPONENT>
UNISONO_INLINE unsigned round_to_fp8(float value, float limit) {
  constexpr unsigned DROPPED = 23 - MANTISSA_BITS, SMALLEST_NORMAL = (127 + MIN_EXPONENT) << 23;
  const float magnitude = fminf(fabsf(value), limit);
  const unsigned binade = max(__float_as_uint(magnitude) & 0x7F800000u, SMALLEST_NORMAL);
  const unsigned shifter = binade + (DROPPED << 23);
  const unsigned significand = __float_as_uint(magnitude + __uint_as_float(shifter)) - shifter;
  const unsigned code = significand + ((binade - SMALLEST_NORMAL) >> DROPPED);
  return value != value ? 0x7F : code | (__float_as_uint(value) >> 24 & 0x80);
}

struct E4M3Codec {
  typedef unsigned char Bits;
  static constexpr unsigned LAST_NUMBER = 0x7E, CANONICAL_NAN = 0x7F;

  UNISONO_INLINE float2 widen(unsigned pair) {
#if UNISONO_HAS_FP8
    return F16Codec::widen(Native::e4m3x2_to_f16x2((unsigned short)pair));
#else
    // Through the f16 that is 256 times smaller. Only NaN carries into the exponent's top bit.
    const unsigned bytes = __byte_perm(pair, 0, 0x1404), codes = bytes >> 1 & 0x3F803F80u;
    const unsigned nans = (codes + 0x00800080u) & 0x40004000u;
    const float2 scaled = F16Codec::widen((bytes & 0x80008000u) | codes | nans);
    return float2{scaled.x * 256.0f, scaled.y * 256.0f};
#endif
  }

  UNISONO_INLINE unsigned round(float low, float high) {
#if UNISONO_HAS_FP8
    return Native::saturate_e4m3x2(low, high);
#else
    return round_to_fp8<3, -6>(low, 448.0f) | round_to_fp8<3, -6>(high, 448.0f) << 8;
#endif
  }
};

struct E5M2Codec {
  typedef unsigned char Bits;
  static constexpr unsigned LAST_NUMBER = 0x7C, CANONICAL_NAN = 0x7E;

  // Each is the upper byte of an f16.
  UNISONO_INLINE float2 widen(unsigned pair) {
    return F16Codec::widen(__byte_perm(pair, 0, 0x1404));
  }

  UNISONO_INLINE unsigned round(float low, float high) {
#if UNISONO_HAS_FP8
    // The hardware can only saturate, and infinity is the next code.
    constexpr float FIRST_OVERFLOW = 61440.0f;
    return Native::saturate_e5m2x2(low, high) + (fabsf(low) >= FIRST_OVERFLOW ? 0x001 : 0) +
           (fabsf(high) >= FIRST_OVERFLOW ? 0x100 : 0);
#else
    return round_to_fp8<2, -14>(low, 65536.0f) | round_to_fp8<2, -14>(high, 65536.0f) << 8;
#endif
  }
};

template <typename Value, typename Unsigned>
using Integer = Plain<IntegerLane<Value, Unsigned>>;

}  // namespace arithmetic

struct I8 : arithmetic::Integer<signed char, unsigned char> {};
struct U8 : arithmetic::Integer<unsigned char, unsigned char> {};
struct I32 : arithmetic::Integer<int, unsigned> {};
struct U32 : arithmetic::Integer<unsigned, unsigned> {};
struct I64 : arithmetic::Integer<long long, unsigned long long> {};
struct U64 : arithmetic::Integer<unsigned long long, unsigned long long> {};
struct F16 : arithmetic::SmallFloat<arithmetic::F16Codec> {};
struct F32 : arithmetic::Plain<arithmetic::F32Lane> {};
struct F64 : arithmetic::Plain<arithmetic::F64Lane> {};
struct Bf16 : arithmetic::SmallFloat<arithmetic::Bf16Codec> {};
struct F8E4M3 : arithmetic::SmallFloat<arithmetic::E4M3Codec> {};
struct F8E5M2 : arithmetic::SmallFloat<arithmetic::E5M2Codec> {};

}  // namespace unisono

#undef UNISONO_INLINE
