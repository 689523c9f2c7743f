// Collectives among the processes and threads of one machine, on a stand-in runtime's streams.

#pragma once
#include "device.h"

typedef enum { I8, U8, I32, U32, I64, U64, F16, F32, F64, BF16, E4M3, E5M2, NO_TYPE } Type;
typedef enum { SUM, PROD, MAX, MIN, AVG, NO_OP } Op;
typedef enum {
  SEND,
  RECV,
  BROADCAST,
  GATHER,
  SCATTER,
  REDUCE,
  ALL_REDUCE,
  ALL_GATHER,
  REDUCE_SCATTER,
  ALL_TO_ALL
} Kind;

// Counts and buffers are as in NCCL.
typedef struct {
  Kind kind;
  const void* input;
  void* output;
  size_t count;
  Type type;
  Op op;
  int root;
} Call;

typedef struct Comm Comm;

// The stand-ins' own failures. Each vendor has other meanings for these, but none is a success.
enum { SYSTEM_ERROR = 2, INTERNAL_ERROR = 3, BAD_ARGUMENT = 4, BAD_USAGE = 5 };

// It fills all of an id's bytes, and joining checks them all.
int island_create_id(void* id, size_t bytes);
// Joins with the current device. Others can be awaited only after all of a thread's have joined.
int island_join(Comm** comm, const void* id, size_t bytes, int member, int members);
void island_await_others(Comm* comm);
// Calls that wait longer than this fail. 0 is never.
void island_set_timeout(Comm* comm, int seconds);
// How many members of this process have joined so far.
int island_neighbours(Comm* comm);
int island_member(Comm* comm);
int island_device(Comm* comm);

// `name` is the vendor's function, for faults. `hang` keeps it inside until the end of the comm.
int island_submit(const char* name, Comm* comm, Stream* stream, Call call);
int island_group_start(void);
int island_group_end(void);
// The first failure of an enqueued call, or the fault `async`.
int island_status(Comm* comm);

// Ends its calls. Any use of a comm after an abort or destroy crashes.
int island_interrupt(Comm* comm);
int island_abort(Comm* comm);
int island_destroy(Comm* comm);

size_t island_size(Type type);
// Folds `parts` runs of `count` elements, which follow each other in `inputs`.
void island_reduce(void* output, const void* inputs, int parts, size_t count, Type type, Op op);
