// Kunlunxin's interface as its public users call it. The real values are not public, so these are
// made up, and unlike NCCL's: a plugin that assumed any would fail.

#pragma once
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void* XPUStream;
typedef struct Comm* BKCLContext_t;
typedef struct {
  char bytes[200];
} BKCLUniqueId;

typedef enum { BKCL_SUCCESS = 0, BKCL_LAST_RESULT = 0x7fffffff } BKCLResult_t;
typedef enum { BKCL_MIN = 30, BKCL_PRODUCT, BKCL_ADD, BKCL_MAX } BKCLOp;
typedef enum {
  BKCL_FLOAT = 20,
  BKCL_FLOAT16,
  BKCL_FLOAT64,
  BKCL_INT64,
  BKCL_INT32,
  BKCL_UINT8,
  BKCL_BFLOAT16
} BKCLDataType;

BKCLResult_t bkcl_get_unique_id(BKCLUniqueId* id);
BKCLResult_t bkcl_init_rank(BKCLContext_t* comm, int member, int members, BKCLUniqueId* id);
BKCLResult_t bkcl_destroy_context(BKCLContext_t comm);
BKCLResult_t bkcl_comm_abort(BKCLContext_t comm);
BKCLResult_t bkcl_group_start(void);
BKCLResult_t bkcl_group_end(void);

BKCLResult_t bkcl_send(BKCLContext_t comm, const void* from, size_t count, int peer,
                       BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_recv(BKCLContext_t comm, void* to, size_t count, int peer, BKCLDataType type,
                       XPUStream stream);
BKCLResult_t bkcl_broadcast(BKCLContext_t comm, const void* from, void* to, size_t count,
                            BKCLDataType type, int root, XPUStream stream);
BKCLResult_t bkcl_all_gather(BKCLContext_t comm, const void* from, size_t count, void* to,
                             BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_all_to_all(BKCLContext_t comm, const void* from, size_t count, void* to,
                             BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_all_reduce(BKCLContext_t comm, const void* from, void* to, size_t count,
                             BKCLDataType type, BKCLOp op, XPUStream stream);
BKCLResult_t bkcl_reduce_scatter(BKCLContext_t comm, const void* from, void* to, size_t count,
                                 BKCLDataType type, BKCLOp op, XPUStream stream);

#ifdef __cplusplus
}
#endif
