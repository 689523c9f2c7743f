// Plain reductions, one element at a time. Floats are folded as doubles and rounded once.

#include <math.h>
#include <string.h>

#include "island.h"

typedef struct {
  int bytes;
  bool is_signed;
  // Of a float; 0 for an integer.
  int exponent_bits;
} Format;

static const Format FORMATS[] = {
    [I8] = {1, true, 0},   [U8] = {1, false, 0},  [I32] = {4, true, 0},  [U32] = {4, false, 0},
    [I64] = {8, true, 0},  [U64] = {8, false, 0}, [F16] = {2, true, 5},  [F32] = {4, true, 8},
    [F64] = {8, true, 11}, [BF16] = {2, true, 8}, [E4M3] = {1, true, 4}, [E5M2] = {1, true, 5},
};

size_t island_size(Type type) { return FORMATS[type].bytes; }

static int fraction_bits(Format format) { return 8 * format.bytes - 1 - format.exponent_bits; }

static int bias(Format format) { return (1 << (format.exponent_bits - 1)) - 1; }

static uint64_t sign_bit(Format format) { return (uint64_t)1 << (8 * format.bytes - 1); }

// The first magnitude that is not finite. With four exponent bits there is no infinity, only NaN.
static uint64_t overflow(Format format) {
  uint64_t fraction = ((uint64_t)1 << fraction_bits(format)) - 1;
  return sign_bit(format) - 1 - (format.exponent_bits == 4 ? 0 : fraction);
}

static double decode(uint64_t bits, Format format) {
  uint64_t magnitude = bits & (sign_bit(format) - 1), one = (uint64_t)1 << fraction_bits(format);
  int exponent = (int)(magnitude / one);
  double value = ldexp((double)(magnitude % one + (exponent ? one : 0)),
                       (exponent ? exponent : 1) - bias(format) - fraction_bits(format));
  if (magnitude >= overflow(format)) value = magnitude % one ? NAN : INFINITY;
  return bits & sign_bit(format) ? -value : value;
}

static uint64_t encode(double value, Format format) {
  if (isnan(value)) return sign_bit(format) - 1;
  uint64_t magnitude = overflow(format);
  if (isfinite(value)) {
    int least = 1 - bias(format), exponent = value && ilogb(value) > least ? ilogb(value) : least;
    uint64_t steps = (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits(format) - exponent));
    uint64_t bits = ((uint64_t)(exponent - least) << fraction_bits(format)) + steps;
    if (bits < magnitude) magnitude = bits;
  }
  return magnitude | (signbit(value) ? sign_bit(format) : 0);
}

static __int128 widen(uint64_t bits, Format format) {
  bool is_negative = format.is_signed && bits & sign_bit(format);
  uint64_t magnitude = bits & (2 * sign_bit(format) - 1);
  return magnitude - (is_negative ? 2 * (__int128)sign_bit(format) : 0);
}

static uint64_t fold_floats(const uint64_t* values, int parts, Format format, Op op) {
  double sum = decode(values[0], format);
  for (int part = 1; part < parts; part++) {
    double next = decode(values[part], format);
    if (op == MAX || op == MIN) sum = op == MAX ? fmax(sum, next) : fmin(sum, next);
    else sum = op == PROD ? sum * next : sum + next;
  }
  return encode(op == AVG ? sum / parts : sum, format);
}

static uint64_t fold_integers(const uint64_t* values, int parts, Format format, Op op) {
  uint64_t sum = values[0];
  for (int part = 1; part < parts; part++) {
    uint64_t next = values[part];
    bool is_greater = widen(next, format) > widen(sum, format);
    if (op == MAX || op == MIN) sum = is_greater == (op == MAX) ? next : sum;
    else sum = op == PROD ? sum * next : sum + next;
  }
  return op == AVG ? (uint64_t)(widen(sum, format) / parts) : sum;
}

void island_reduce(void* output, const void* inputs, int parts, size_t count, Type type, Op op) {
  Format format = FORMATS[type];
  for (size_t index = 0; index < count; index++) {
    uint64_t values[parts];
    for (int part = 0; part < parts; part++) {
      values[part] = 0;
      memcpy(&values[part], (const char*)inputs + (part * count + index) * format.bytes,
             format.bytes);
    }
    uint64_t result =
        (format.exponent_bits ? fold_floats : fold_integers)(values, parts, format, op);
    memcpy((char*)output + index * format.bytes, &result, format.bytes);
  }
}
