/* Collectives in tiles, through memory of the plugin's own, for the MPI and Gloo plugins.
 *
 * The library then sees only short counts, no call in place, and none of the caller's memory. */

#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unisono_island.h>

/* Two areas, back to back, each with room for one tile of every member. */
typedef struct {
  int member, members;
  size_t tile_bytes;
  char *in, *out;
} Staging;

/* So many elements from `start` on, of each of a call's segments. They are staged back to back. */
typedef struct {
  const UnisonoIslandCall *call;
  uint64_t start;
  size_t count, bytes;
} Tile;

/* It is released with `free(staging->in)`. */
static inline bool allocate_staging(Staging *staging, int member, int members) {
  staging->member = member;
  staging->members = members;
  staging->tile_bytes = 1 << 20;
  while (staging->tile_bytes > 4096 && staging->tile_bytes * members > 4 << 20)
    staging->tile_bytes /= 2;
  const size_t area = staging->tile_bytes * members;
  staging->in = (char *)aligned_alloc(4096, 2 * area);
  staging->out = staging->in ? staging->in + area : NULL;
  return staging->in != NULL;
}

/* It is 0 for the types that C lacks. */
static inline size_t element_bytes(int32_t type) {
  switch (type) {
    case UNISONO_ISLAND_I8:
    case UNISONO_ISLAND_U8: return 1;
    case UNISONO_ISLAND_I32:
    case UNISONO_ISLAND_U32:
    case UNISONO_ISLAND_F32: return 4;
    case UNISONO_ISLAND_I64:
    case UNISONO_ISLAND_U64:
    case UNISONO_ISLAND_F64: return 8;
    default: return 0;
  }
}

static inline int input_segments(const Staging *staging, const UnisonoIslandCall *call) {
  switch (call->collective) {
    case UNISONO_ISLAND_BROADCAST: return call->root == staging->member;
    case UNISONO_ISLAND_SCATTER: return call->root == staging->member ? staging->members : 0;
    case UNISONO_ISLAND_REDUCE_SCATTER:
    case UNISONO_ISLAND_ALL_TO_ALL: return staging->members;
    default: return 1;
  }
}

static inline int output_segments(const Staging *staging, const UnisonoIslandCall *call) {
  switch (call->collective) {
    case UNISONO_ISLAND_REDUCE: return call->root == staging->member;
    case UNISONO_ISLAND_GATHER: return call->root == staging->member ? staging->members : 0;
    case UNISONO_ISLAND_ALL_GATHER:
    case UNISONO_ISLAND_ALL_TO_ALL: return staging->members;
    default: return call->output != NULL;
  }
}

/* Stages the input of the tile after this one, if there is one. The first has only its `call`. */
static inline bool stage_next(const Staging *staging, Tile *tile) {
  const UnisonoIslandCall *call = tile->call;
  const size_t size = element_bytes(call->type), most = staging->tile_bytes / size;
  tile->start += tile->count;
  tile->count = call->count - tile->start < most ? call->count - tile->start : most;
  tile->bytes = tile->count * size;
  for (int i = 0; i < input_segments(staging, call); i++) {
    const char *from = (const char *)call->input + (i * call->count + tile->start) * size;
    memcpy(staging->in + i * tile->bytes, from, tile->bytes);
  }
  return tile->count > 0;
}

/* A broadcast has one buffer, which is `in`. */
static inline void deliver(const Staging *staging, const Tile *tile) {
  const UnisonoIslandCall *call = tile->call;
  const char *from = call->collective == UNISONO_ISLAND_BROADCAST ? staging->in : staging->out;
  for (int i = 0; i < output_segments(staging, call); i++) {
    char *to = (char *)call->output + (i * call->count + tile->start) * element_bytes(call->type);
    memcpy(to, from + i * tile->bytes, tile->bytes);
  }
}
