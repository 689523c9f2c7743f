/* A codec plugin that needs only libc. It sends the upper two or three bytes of each float. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unisono_codec.h>

#include "gpu.h"

static const uint32_t EXPONENT = 0x7F800000, QUIET_NAN = 0x7FC00000;

struct UnisonoCodec {
  unsigned width; /* The bytes that are kept. */
  uint32_t bias;  /* Is added before the others are dropped. */
  char gpu_source[sizeof GPU_SOURCE + 64];
};

static unsigned dropped_bits(const UnisonoCodec *codec) { return 32 - 8 * codec->width; }

static UnisonoCodecStatus create(const UnisonoCodecParameters *parameters,
    UnisonoCodecTraits *traits, UnisonoCodec **made, UnisonoCodecError *error) {
  UnisonoCodec *codec = *made = malloc(sizeof *codec);
  if (!codec) {
    snprintf(error->text, sizeof error->text, "out of memory");
    return UNISONO_CODEC_FAILED;
  }
  static const char *const ROUNDINGS[] = {"nearest", "zero", NULL};
  codec->width = (unsigned)parameters->integer(parameters->context, "bytes", 2, 3, 2);
  int is_nearest = parameters->choice(parameters->context, "rounding", ROUNDINGS) == 0;
  codec->bias = is_nearest ? 1u << (dropped_bits(codec) - 1) : 0;

  snprintf(codec->gpu_source, sizeof codec->gpu_source, "constexpr u32 WIDTH = %u, BIAS = %u;\n%s",
      codec->width, codec->bias, GPU_SOURCE);
  traits->gpu_source = codec->gpu_source;
  traits->types = UNISONO_CODEC_F32; /* The others are no wider than what it sends. */
  return UNISONO_CODEC_OK;
}

static size_t encoded_len(const UnisonoCodec *codec, int32_t type, size_t count) {
  (void)type;
  return codec->width * count;
}

static uint32_t rounded(const UnisonoCodec *codec, uint32_t bits) {
  if ((bits & EXPONENT) == EXPONENT) return bits << 9 ? QUIET_NAN : bits;
  /* The largest numbers must not round up to infinity. */
  return ((bits + codec->bias) & EXPONENT) == EXPONENT ? bits : bits + codec->bias;
}

static UnisonoCodecStatus encode(const UnisonoCodec *codec, int32_t type, const void *values,
    size_t count, const float *memory, uint8_t *bytes, size_t *len, UnisonoCodecError *error) {
  (void)type, (void)memory, (void)len, (void)error;
  for (size_t index = 0; index < count; index++) {
    uint32_t bits;
    memcpy(&bits, (const float *)values + index, sizeof bits);
    bits = rounded(codec, bits) >> dropped_bits(codec);
    for (unsigned byte = 0; byte < codec->width; byte++) *bytes++ = (uint8_t)(bits >> 8 * byte);
  }
  return UNISONO_CODEC_OK;
}

static float value_at(const UnisonoCodec *codec, const uint8_t *bytes, size_t index) {
  uint32_t bits = 0;
  for (unsigned byte = 0; byte < codec->width; byte++)
    bits = bits >> 8 | (uint32_t)bytes[index * codec->width + byte] << 24;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static UnisonoCodecStatus decode(const UnisonoCodec *codec, const uint8_t *bytes, size_t len,
    float *memory, int32_t type, void *values, size_t count, UnisonoCodecError *error) {
  (void)len, (void)memory, (void)type, (void)error;
  for (size_t index = 0; index < count; index++)
    ((float *)values)[index] = value_at(codec, bytes, index);
  return UNISONO_CODEC_OK;
}

static UnisonoCodecStatus decode_and_add(const UnisonoCodec *codec, const uint8_t *bytes,
    size_t len, float *memory, float *sums, size_t count, UnisonoCodecError *error) {
  (void)len, (void)memory, (void)error;
  for (size_t index = 0; index < count; index++) sums[index] += value_at(codec, bytes, index);
  return UNISONO_CODEC_OK;
}

/* Each value is off by less than its last bit that is kept. Subnormals all have the same. */
static double error_bound(const UnisonoCodec *codec, const float *values, size_t count,
    const float *memory) {
  (void)memory;
  double squares = 0;
  for (size_t index = 0; index < count; index++)
    squares += pow(fmax(fabs(values[index]), 0x1p-126), 2);
  return ldexp(sqrt(squares), (int)dropped_bits(codec) - 23);
}

static void destroy(UnisonoCodec *codec) { free(codec); }

const UnisonoCodecPlugin *unisonoCodecPlugin(void) {
  static const UnisonoCodecPlugin plugin = {
      .size = sizeof plugin,
      .version = UNISONO_CODEC_VERSION,
      .create = create,
      .encoded_len = encoded_len,
      .encode = encode,
      .decode = decode,
      .decode_and_add = decode_and_add,
      .error_bound = error_bound,
      .destroy = destroy,
  };
  return &plugin;
}
