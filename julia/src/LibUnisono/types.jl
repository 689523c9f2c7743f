# The headers' constants and types.

const NCCL_MAJOR = 2
const NCCL_MINOR = 32
const NCCL_PATCH = 7
const NCCL_VERSION_CODE = 23207
const NCCL_UNIQUE_ID_BYTES = 128
const NCCL_API_MAGIC = 0xcafebeef
const NCCL_CONFIG_UNDEF_INT = typemin(Cint)
const NCCL_CTA_POLICY_DEFAULT = 0
const NCCL_CTA_POLICY_EFFICIENCY = 1
const NCCL_CTA_POLICY_ZERO = 2
const NCCL_SPLIT_NOCOLOR = -1
const NCCL_SHRINK_DEFAULT = 0
const NCCL_SHRINK_ABORT = 1
const NCCL_REVOKE_DEFAULT = 0
const NCCL_WIN_DEFAULT = 0
const NCCL_WIN_COLL_SYMMETRIC = 1
const NCCL_WIN_STRICT_ORDERING = 2
const NCCL_WIN_REQUIRED_ALIGNMENT = 4096
const UNISONO_CPU = -1
const UNISONO_DEFAULT_DEVICE = -2
const UNISONO_NO_ROLE = 0
const UNISONO_DATA_PARALLEL = 1
const UNISONO_TENSOR_PARALLEL = 2
const UNISONO_PIPELINE_PARALLEL = 3

const cudaStream_t = Ptr{Cvoid}
const cudaEvent_t = Ptr{Cvoid}
const ncclComm_t = Ptr{Cvoid}
const ncclWindow_t = Ptr{Cvoid}

@enum ncclResult_t::Cint begin
    ncclSuccess
    ncclUnhandledCudaError
    ncclSystemError
    ncclInternalError
    ncclInvalidArgument
    ncclInvalidUsage
    ncclRemoteError
    ncclInProgress
    ncclTimeout
end

@enum ncclDataType_t::Cint begin
    ncclInt8
    ncclUint8
    ncclInt32
    ncclUint32
    ncclInt64
    ncclUint64
    ncclFloat16
    ncclFloat32
    ncclFloat64
    ncclBfloat16
    ncclFloat8e4m3
    ncclFloat8e5m2
end

@enum ncclCommMemStat_t::Cint begin
    ncclStatGpuMemSuspend
    ncclStatGpuMemSuspended
    ncclStatGpuMemPersist
    ncclStatGpuMemTotal
end

@enum ncclScalarResidence_t::Cint ncclScalarDevice ncclScalarHostImmediate

# No enum, since ncclRedOpCreatePreMulSum makes more of them.
const ncclRedOp_t = Cint
const ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg = ncclRedOp_t.(0:4)
const unisonoBitAnd, unisonoBitOr, unisonoBitXor = ncclRedOp_t.(0x5500:0x5502)

struct ncclUniqueId
    internal::NTuple{NCCL_UNIQUE_ID_BYTES,UInt8}
end

"Its keyword constructor stands for `NCCL_CONFIG_INITIALIZER`."
Base.@kwdef struct ncclConfig_t
    size::Csize_t = sizeof(ncclConfig_t)
    magic::Cuint = NCCL_API_MAGIC
    version::Cuint = NCCL_VERSION_CODE
    blocking::Cint = NCCL_CONFIG_UNDEF_INT
    cgaClusterSize::Cint = NCCL_CONFIG_UNDEF_INT
    minCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    maxCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    netName::Ptr{Cchar} = C_NULL
    splitShare::Cint = NCCL_CONFIG_UNDEF_INT
    trafficClass::Cint = NCCL_CONFIG_UNDEF_INT
    commName::Ptr{Cchar} = C_NULL
    collnetEnable::Cint = NCCL_CONFIG_UNDEF_INT
    CTAPolicy::Cint = NCCL_CONFIG_UNDEF_INT
    shrinkShare::Cint = NCCL_CONFIG_UNDEF_INT
    nvlsCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    nChannelsPerNetPeer::Cint = NCCL_CONFIG_UNDEF_INT
    nvlinkCentricSched::Cint = NCCL_CONFIG_UNDEF_INT
    graphUsageMode::Cint = NCCL_CONFIG_UNDEF_INT
    numRmaCtx::Cint = NCCL_CONFIG_UNDEF_INT
    maxP2pPeers::Cint = NCCL_CONFIG_UNDEF_INT
    graphStreamOrdering::Cint = NCCL_CONFIG_UNDEF_INT
    launchOrderImplicit::Cint = NCCL_CONFIG_UNDEF_INT
    numRmaSig::Cint = NCCL_CONFIG_UNDEF_INT
    rmaEagerInit::Cint = NCCL_CONFIG_UNDEF_INT
    hostCftMode::Cint = NCCL_CONFIG_UNDEF_INT
    nvlsHostMode::Cint = NCCL_CONFIG_UNDEF_INT
end

"Its keyword constructor stands for `NCCL_COLLCONFIG_INITIALIZER`."
Base.@kwdef struct ncclCollConfig_t
    size::Csize_t = sizeof(ncclCollConfig_t)
    magic::Cuint = NCCL_API_MAGIC
    version::Cuint = NCCL_VERSION_CODE
    ext::Ptr{Cvoid} = C_NULL
    minCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    maxCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    nvlsCTAs::Cint = NCCL_CONFIG_UNDEF_INT
    cgaClusterSize::Cint = NCCL_CONFIG_UNDEF_INT
    algSelection::Ptr{Cchar} = C_NULL
    forceAlgSelection::Cint = 1
    CTAPolicy::Cint = NCCL_CONFIG_UNDEF_INT
    userProfilerTag::UInt64 = 0
    launchCompletionEvent::cudaEvent_t = C_NULL
end

Base.@kwdef struct ncclWaitSignalDesc_t
    opCnt::Cint
    peer::Cint
    sigIdx::Cint = 0
    ctx::Cint = 0
end
