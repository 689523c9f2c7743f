/* Unisono's C library: what NCCL lacks. It goes with our nccl.h or with NVIDIA's. */

#ifndef UNISONO_H_
#define UNISONO_H_

#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". Only Unisono has this function, so looking it up tells the libraries apart. */
ncclResult_t unisonoGetVersion(const char **version);

/* A `device` is a GPU's number, or one of these. The default is what NCCL's functions take. */
#define UNISONO_CPU (-1)
#define UNISONO_DEFAULT_DEVICE (-2)

/* As ncclCommInitRankConfig, on `device`. Ranks on CPUs and ranks on GPUs may join one job. */
ncclResult_t unisonoCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
    int device, ncclConfig_t *config);

/* Joins the job of the launcher that started this process: unisono run, torchrun, mpirun or srun. */
ncclResult_t unisonoCommInitFromEnv(ncclComm_t *comm, int device, ncclConfig_t *config);

/* As ncclMemAlloc, on `device`. Free it with ncclMemFree. */
ncclResult_t unisonoMemAlloc(void **ptr, size_t size, int device);

/* Operators for integers. */
#define unisonoBitAnd ((ncclRedOp_t)0x5500)
#define unisonoBitOr ((ncclRedOp_t)0x5501)
#define unisonoBitXor ((ncclRedOp_t)0x5502)

/* No rank, or its stream, gets past this before all have come to it. */
ncclResult_t unisonoBarrier(ncclComm_t comm, cudaStream_t stream);

/* In these, rank r's segment has `counts[r]` elements and starts at element `offsets[r]`. With NULL
 * offsets the segments lie back to back. The lists are in host memory, and are read at once. */
ncclResult_t unisonoAllGatherv(const void *sendbuff, void *recvbuff, const size_t *recvcounts,
    const size_t *recvoffsets, ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoReduceScatterv(const void *sendbuff, const size_t *sendcounts,
    const size_t *sendoffsets, void *recvbuff, ncclDataType_t datatype, ncclRedOp_t op,
    ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoAlltoAllv(const void *sendbuff, const size_t *sendcounts,
    const size_t *sendoffsets, void *recvbuff, const size_t *recvcounts, const size_t *recvoffsets,
    ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);

/* As NCCL's calls, but compressed whatever their size, by the policy that UNISONO_CONFIG names. With
 * no rule for the call there, they return ncclInvalidArgument. All ranks must use the same form. */
ncclResult_t unisonoAllReduceCompressed(const void *sendbuff, void *recvbuff, size_t count,
    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoReduceScatterCompressed(const void *sendbuff, void *recvbuff, size_t recvcount,
    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoAllGatherCompressed(const void *sendbuff, void *recvbuff, size_t sendcount,
    ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoAlltoAllCompressed(const void *sendbuff, void *recvbuff, size_t count,
    ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoSendCompressed(const void *sendbuff, size_t count, ncclDataType_t datatype,
    int peer, ncclComm_t comm, cudaStream_t stream);
ncclResult_t unisonoRecvCompressed(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
    ncclComm_t comm, cudaStream_t stream);

/* What a communicator does in a training job, and so which of the policy's rules it follows. */
#define UNISONO_NO_ROLE 0
#define UNISONO_DATA_PARALLEL 1
#define UNISONO_TENSOR_PARALLEL 2
#define UNISONO_PIPELINE_PARALLEL 3

/* All ranks must give the same label between the same two calls, and not inside a group. */
ncclResult_t unisonoCommSetRole(ncclComm_t comm, int role);
ncclResult_t unisonoCommGetRole(ncclComm_t comm, int *role);

#ifdef __cplusplus
}
#endif

#endif
