/* What the cases are written with. Each rank's buffers are on its GPU if it has one. */

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unisono.h>
#include <unistd.h>

enum { RANKS = 3, IDS = 4 };

typedef struct {
  ncclComm_t comm;
  cudaStream_t stream;
  int rank, next, previous, device;
  /* Unused ones, the same on all ranks. */
  ncclUniqueId *ids;
} Rank;

typedef void Case(Rank *self);
void enlist(const char *name, Case *run);

#define CASE(name)                                                                \
  static void name(Rank *self);                                                   \
  __attribute__((constructor)) static void enlist_##name(void) { enlist(#name, name); } \
  static void name(Rank *self)

#define EXPECT(condition) \
  ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define GIVES(result, call) EXPECT((call) == (result))
#define OK(call) GIVES(ncclSuccess, call)
#define SAYS(text) EXPECT(strstr(ncclGetLastError(NULL), text))

/* Sets element `i` of `buffer` to `value`, or expects it there, for each `i` below `count`. */
#define FILL(buffer, count, value)                                 \
  do {                                                             \
    float *values = malloc(((count) + 1) * sizeof(float));         \
    for (size_t i = 0; i < (count); ++i) values[i] = (float)(value); \
    copy(self, buffer, values, (count) * sizeof(float));           \
    free(values);                                                  \
  } while (0)
#define HOLDS_WITHIN(buffer, count, value, margin)             \
  do {                                                         \
    float *values = malloc(((count) + 1) * sizeof(float));     \
    copy(self, values, buffer, (count) * sizeof(float));       \
    for (size_t i = 0; i < (count); ++i)                       \
      EXPECT(fabsf(values[i] - (float)(value)) <= (margin));   \
    free(values);                                              \
  } while (0)
#define HOLDS(buffer, count, value) HOLDS_WITHIN(buffer, count, value, 0)

_Noreturn void fail(const char *file, int line, const char *condition);

/* Exact in sums and products, and different for each rank and nearby position. */
static inline float datum(int rank, size_t index) { return (float)(index % 97 + 3 * rank + 1); }
static inline float total(size_t index) { return datum(0, index) + datum(1, index) + datum(2, index); }

/* Ordinary memory, which is never freed: that would wait for other threads' kernels. */
float *floats(Rank *self, size_t count);
/* It waits for the rank's stream before and after. */
void copy(Rank *self, void *to, const void *from, size_t bytes);
/* How the calls so far have ended, given what the latest returned. */
ncclResult_t outcome(Rank *self, ncclComm_t comm, ncclResult_t returned);
/* Polls a non-blocking communicator. */
ncclResult_t settled(ncclComm_t comm, ncclResult_t returned);
/* Checks that `comm` works, and has these ranks of the first communicator, in this order. */
void expect_members(Rank *self, ncclComm_t comm, int count, const int *members);
/* A barrier that does not go through the library. */
void meet(void);
bool is_layout(const char *name);
/* Whether the real NCCL runs the calls, beneath this library. */
bool has_nccl(void);
/* In a build with GPUs, gives it that of `rank` and a new stream, and enters it. */
void equip(Rank *self, int rank);
/* Makes its GPU the thread's current one. */
void enter(const Rank *self);
