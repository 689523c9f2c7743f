/* How a codec of your own compresses Unisono's messages. See docs/codec-plugins.md.
 *
 * Within a version, a struct with a `size` grows only at its end, by members that may be zero, and
 * the lists of constants only get longer. Everything else stays as it is. */

#ifndef UNISONO_CODEC_H_
#define UNISONO_CODEC_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNISONO_CODEC_VERSION 1

/* The most values that a codec is given at once. The least is 1. */
#define UNISONO_CODEC_BLOCK_LEN 8192

typedef int32_t UnisonoCodecStatus;
enum { UNISONO_CODEC_OK = 0, UNISONO_CODEC_FAILED = 1 };

/* Whoever returns a status other than OK says why here. It starts as an empty string. */
typedef struct {
  char text[512];
} UnisonoCodecError;

/* Element types. Each is one bit, so that they can be combined. */
enum { UNISONO_CODEC_F32 = 1, UNISONO_CODEC_F16 = 2, UNISONO_CODEC_BF16 = 4 };

/* The `config` table of a policy. It, and the text that it returns, is valid until `create` returns,
 * and only on that thread. Strings are UTF-8, and never NULL.
 *
 * A key that is left out gives the fallback. So does a bad value, and configuring then fails at that
 * key's line whatever `create` returns: there is nothing to check. A key that the user has set and
 * the codec has not read is an error too, so read them all, always. */
typedef struct {
  uint32_t size;
  void *context;
  int32_t (*flag)(void *context, const char *key, int32_t fallback);
  int64_t (*integer)(void *context, const char *key, int64_t least, int64_t most, int64_t fallback);
  double (*number)(void *context, const char *key, double least, double most, double fallback);
  /* The index among `choices`, which end with NULL, in any case. The first is the fallback. */
  int32_t (*choice)(void *context, const char *key, const char *const *choices);
  const char *(*text)(void *context, const char *key, const char *fallback);
  /* Makes configuring fail at the line of `key`. The message is the key, and then `problem`. */
  void (*refuse)(void *context, const char *key, const char *problem);
  /* Likewise tells the user something that is no error, such as that the key has no effect. */
  void (*remark)(void *context, const char *key, const char *remark);
} UnisonoCodecParameters;

/* What a configured codec is like. `create` changes what differs from these defaults. */
typedef struct {
  uint32_t size;
  uint32_t types;           /* The calls that it is for; others go uncompressed. All three. */
  int32_t is_lossless;      /* Nonzero if it gives back every bit. 0. */
  int32_t varies_in_length; /* Nonzero if `encode` may write less than `encoded_len`. 0. */
  /* Its memory between calls of the same shape: so many floats for each value (0), in each of so
   * many copies that successive calls use in turn (1). It starts as zeros, and only decoding changes
   * it. A sender decodes what it has encoded, so its memory is always the same as its receivers'. */
  uint32_t memory_words;
  uint32_t memory_slots;
  /* The same codec in CUDA C++, which is copied once `create` has returned. NULL, and then a job
   * with GPUs does not use the codec. */
  const char *gpu_source;
} UnisonoCodecTraits;

/* A configured codec, which the plugin defines. Nothing may change it after `create`. */
typedef struct UnisonoCodec UnisonoCodec;

/* Any threads may make these calls, also at the same time and for one codec.
 *
 * A lossy codec is always given F32, whatever the call's type; a lossless one is given that type.
 * `bytes` is a multiple of 16. `memory` has `memory_words` floats for each of the `count` values.
 * Every machine must decode the same bytes to the same bits, and a NaN or an infinity must decode to
 * one of those. */
typedef struct {
  uint32_t size;    /* sizeof(UnisonoCodecPlugin) */
  uint32_t version; /* UNISONO_CODEC_VERSION */

  /* Makes a codec, which may be NULL if it needs no data. Each scope of a policy gets its own. */
  UnisonoCodecStatus (*create)(const UnisonoCodecParameters *parameters, UnisonoCodecTraits *traits,
      UnisonoCodec **codec, UnisonoCodecError *error);

  /* The most bytes that `count` values are encoded in. It must not fall as `count` grows. */
  size_t (*encoded_len)(const UnisonoCodec *codec, int32_t type, size_t count);

  /* Writes `bytes`, which has room for `encoded_len` and holds anything. `*len` starts as that room,
   * and a codec of varying length lowers it to what it has written. */
  UnisonoCodecStatus (*encode)(const UnisonoCodec *codec, int32_t type, const void *values,
      size_t count, const float *memory, uint8_t *bytes, size_t *len, UnisonoCodecError *error);

  /* Writes all of `values`. The bytes may be any at all: it may fail, but must not crash. `len` is at
   * most `encoded_len`, and is that unless the length varies. */
  UnisonoCodecStatus (*decode)(const UnisonoCodec *codec, const uint8_t *bytes, size_t len,
      float *memory, int32_t type, void *values, size_t count, UnisonoCodecError *error);

  /* Adds to `sums` exactly what `decode` would give for F32. It saves a pass, and may be NULL. */
  UnisonoCodecStatus (*decode_and_add)(const UnisonoCodec *codec, const uint8_t *bytes, size_t len,
      float *memory, float *sums, size_t count, UnisonoCodecError *error);

  /* A bound on the Euclidean norm of the error in these finite values. 0 if it is lossless. */
  double (*error_bound)(const UnisonoCodec *codec, const float *values, size_t count,
      const float *memory);

  /* The last call, for each `create` that has returned OK. */
  void (*destroy)(UnisonoCodec *codec);
} UnisonoCodecPlugin;

/* The one symbol of a plugin. It may be called several times, and the plugin is never unloaded. */
__attribute__((visibility("default"))) const UnisonoCodecPlugin *unisonoCodecPlugin(void);

#ifdef __cplusplus
}
#endif

#endif
