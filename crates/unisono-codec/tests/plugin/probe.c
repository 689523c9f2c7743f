/* A lossless plugin that uses what the sample does not: every kind of parameter, a varying length,
 * memory and errors. It sends the bytes that differ from the last call's, less the zeros at the end.
 * SPOIL is a statement that damages its table. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unisono_codec.h>

#ifndef SPOIL
#define SPOIL
#endif

struct UnisonoCodec {
  char settings[128];
};

/* Codecs that have not been destroyed. */
int live;

static UnisonoCodecStatus create(const UnisonoCodecParameters *parameters,
    UnisonoCodecTraits *traits, UnisonoCodec **codec, UnisonoCodecError *error) {
  if (parameters->size != sizeof *parameters || traits->size != sizeof *traits) abort();
  static const char *const COLOURS[] = {"red", "green", NULL};
  void *context = parameters->context;
  const char *label = parameters->text(context, "label", "none");
  int loud = parameters->flag(context, "loud", 0);
  int slots = (int)parameters->integer(context, "slots", 1, 9, 2);
  double gain = parameters->number(context, "gain", 0, 2, 0.5);
  int colour = parameters->choice(context, "colour", COLOURS);
  if (slots == 7) parameters->refuse(context, "slots", "is unlucky");
  if (loud) parameters->remark(context, "loud", "has no effect");
  if (!strcmp(label, "mute")) return 42;
  if (!strcmp(label, "long")) {
    memset(error->text, 'x', sizeof error->text);
    return UNISONO_CODEC_FAILED;
  }

  *codec = malloc(sizeof **codec);
  snprintf((*codec)->settings, sizeof (*codec)->settings, "%s %d %g %d", label, loud, gain, colour);
  live++;
  traits->types = UNISONO_CODEC_F32 | UNISONO_CODEC_BF16;
  traits->is_lossless = traits->varies_in_length = 1;
  traits->memory_words = 1;
  traits->memory_slots = (uint32_t)slots;
  traits->gpu_source = (*codec)->settings;
  return UNISONO_CODEC_OK;
}

static size_t encoded_len(const UnisonoCodec *codec, int32_t type, size_t count) {
  if (count > UNISONO_CODEC_BLOCK_LEN || type == UNISONO_CODEC_F16) abort();
  return count * (type == UNISONO_CODEC_F32 ? 4 : 2);
}

static UnisonoCodecStatus encode(const UnisonoCodec *codec, int32_t type, const void *values,
    size_t count, const float *memory, uint8_t *bytes, size_t *len, UnisonoCodecError *error) {
  for (size_t at = 0; at < *len; at++)
    bytes[at] = ((const uint8_t *)values)[at] ^ ((const uint8_t *)memory)[at];
  while (*len && !bytes[*len - 1]) --*len;
  return UNISONO_CODEC_OK;
}

static UnisonoCodecStatus decode(const UnisonoCodec *codec, const uint8_t *bytes, size_t len,
    float *memory, int32_t type, void *values, size_t count, UnisonoCodecError *error) {
  if (len && !bytes[len - 1]) {
    strcpy(error->text, "a zero is left");
    return UNISONO_CODEC_FAILED;
  }
  for (size_t at = 0; at < len; at++) ((uint8_t *)memory)[at] ^= bytes[at];
  memcpy(values, memory, encoded_len(codec, type, count));
  return UNISONO_CODEC_OK;
}

static double error_bound(const UnisonoCodec *codec, const float *values, size_t count,
    const float *memory) {
  return 0;
}

static void destroy(UnisonoCodec *codec) {
  live--;
  free(codec);
}

const UnisonoCodecPlugin *unisonoCodecPlugin(void) {
  static UnisonoCodecPlugin table = {sizeof table, UNISONO_CODEC_VERSION, create, encoded_len, encode,
      decode, NULL, error_bound, destroy};
  SPOIL;
  return &table;
}
