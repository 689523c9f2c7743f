/* How a collective library runs one of Unisono's islands. See docs/island-plugins.md.
 *
 * Within a version, a struct with a `size` grows only at its end, by members that may be zero, and
 * the lists of constants only get longer. Everything else stays as it is. */

#ifndef UNISONO_ISLAND_H_
#define UNISONO_ISLAND_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNISONO_ISLAND_VERSION 1

typedef int32_t UnisonoIslandStatus;
enum {
  UNISONO_ISLAND_OK = 0,
  UNISONO_ISLAND_FAILED = 1,
  UNISONO_ISLAND_UNSUPPORTED = 2, /* Not on this machine, or not as the job was started. */
  UNISONO_ISLAND_PEER_LOST = 3,
  UNISONO_ISLAND_ABORTED = 4
};

/* Whoever returns a status other than OK says why here. It starts as an empty string. */
typedef struct {
  char text[512];
} UnisonoIslandError;

enum {
  UNISONO_ISLAND_SEND_RECV = 0,
  UNISONO_ISLAND_BROADCAST = 1,
  UNISONO_ISLAND_GATHER = 2,
  UNISONO_ISLAND_SCATTER = 3,
  UNISONO_ISLAND_REDUCE = 4,
  UNISONO_ISLAND_ALL_REDUCE = 5,
  UNISONO_ISLAND_ALL_GATHER = 6,
  UNISONO_ISLAND_REDUCE_SCATTER = 7,
  UNISONO_ISLAND_ALL_TO_ALL = 8
};

enum {
  UNISONO_ISLAND_I8 = 0,
  UNISONO_ISLAND_U8 = 1,
  UNISONO_ISLAND_I32 = 2,
  UNISONO_ISLAND_U32 = 3,
  UNISONO_ISLAND_I64 = 4,
  UNISONO_ISLAND_U64 = 5,
  UNISONO_ISLAND_F16 = 6,
  UNISONO_ISLAND_F32 = 7,
  UNISONO_ISLAND_F64 = 8,
  UNISONO_ISLAND_BF16 = 9,
  UNISONO_ISLAND_F8E4M3 = 10,
  UNISONO_ISLAND_F8E5M2 = 11
};

enum {
  UNISONO_ISLAND_SUM = 0,
  UNISONO_ISLAND_PROD = 1,
  UNISONO_ISLAND_MAX = 2,
  UNISONO_ISLAND_MIN = 3,
  UNISONO_ISLAND_AVG = 4,
  UNISONO_ISLAND_BIT_AND = 5,
  UNISONO_ISLAND_BIT_OR = 6,
  UNISONO_ISLAND_BIT_XOR = 7
};

/* Buffers lie as they do for NCCL, also in place. Where nothing is reduced, the type is U8 and the
 * operator SUM. A SEND_RECV is a send if it has an input, else a receive, and never to oneself. */
typedef struct {
  int32_t collective;
  int32_t type;
  int32_t op;
  int32_t root;      /* The member that is the root, or the other end. */
  uint64_t count;    /* Elements in one member's segment: at least 1. */
  const void *input; /* NULL where this member has none. */
  void *output;      /* Likewise. */
  /* Zero; ignore it. Calls come in arrays, so later members go here and the size stays. A plugin is
   * given only calls that are right without them, unless its table says that it knows them. */
  uint64_t reserved[3];
} UnisonoIslandCall;

/* A rank's place in its island. It is valid until `join` returns, and only on that thread. */
typedef struct {
  uint32_t size;
  int32_t member;
  int32_t members; /* May be 1. */
  int32_t device;  /* The number of the device, or -1 for a host library. */
  void *context;
  /* Fills `all` with every member's `bytes` bytes, in order. All members call it equally often, with
   * equal lengths. If it fails, `join` only has to return its status. */
  UnisonoIslandStatus (*all_gather)(void *context, const void *mine, size_t bytes, void *all);
} UnisonoIslandSeat;

/* One member's communicator, which the plugin defines. */
typedef struct UnisonoIsland UnisonoIsland;

/* Any thread may make these calls, and different islands are used at the same time. For a device's
 * library, the seat's device is current during all of them but `offers`. */
typedef struct {
  uint32_t size;           /* sizeof(UnisonoIslandPlugin) */
  uint32_t version;        /* UNISONO_ISLAND_VERSION */
  const char *description; /* The library's name and version. */
  const char *platform;    /* Whose memory and streams it takes, such as "xpu"; NULL for the host's. */

  /* Sets up one member. It has a thread of its own, which is abandoned if it never returns. */
  UnisonoIslandStatus (*join)(const UnisonoIslandSeat *seat, UnisonoIsland **island,
      UnisonoIslandError *error);

  /* Nonzero if it does exactly this, and 0 for constants that it does not know. All members answer
   * alike, and all offer SEND_RECV. Unisono composes the rest. */
  int32_t (*offers)(const UnisonoIsland *island, int32_t collective, int32_t type, int32_t op);

  /* Performs calls that it offers: either collectives, which all members list alike, or sends and
   * receives, which make progress together and match in order for each pair. A device's library
   * enqueues them on `stream`. A host's returns when they have ended, and touches no buffer
   * afterwards, also if it fails. Calls never overlap, and none follows a failure. */
  UnisonoIslandStatus (*perform)(UnisonoIsland *island, const UnisonoIslandCall *calls,
      size_t count, void *stream, UnisonoIslandError *error);

  /* Reports a failure in the background, at once, also during `perform`. It may be NULL. */
  UnisonoIslandStatus (*check)(UnisonoIsland *island, UnisonoIslandError *error);

  /* Makes the enqueued calls end soon, and a `perform` that is under way or about to start. It
   * comes at most once, and waits for no other member. */
  void (*abort)(UnisonoIsland *island);

  /* The last call, also after `abort` or a failure. Then it waits for no other member. */
  void (*destroy)(UnisonoIsland *island);
} UnisonoIslandPlugin;

/* The one symbol of a plugin. It may be called several times, and the plugin is never unloaded. */
__attribute__((visibility("default"))) const UnisonoIslandPlugin *unisonoIslandPlugin(void);

#ifdef __cplusplus
}
#endif

#endif
