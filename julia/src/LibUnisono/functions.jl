# The headers' functions, in their order. The tests compare the two.

# nccl.h
@bind begin
    ncclGetUniqueId(uniqueId::Ptr{ncclUniqueId})
    ncclCommInitRank(comm::Ptr{ncclComm_t}, nranks::Cint, commId::ncclUniqueId, rank::Cint)
    ncclCommInitRankConfig(comm::Ptr{ncclComm_t}, nranks::Cint, commId::ncclUniqueId, rank::Cint,
        config::Ptr{ncclConfig_t})
    ncclCommInitRankScalable(comm::Ptr{ncclComm_t}, nranks::Cint, rank::Cint, nId::Cint,
        commIds::Ptr{ncclUniqueId}, config::Ptr{ncclConfig_t})
    ncclCommInitAll(comms::Ptr{ncclComm_t}, ndev::Cint, devlist::Ptr{Cint})
    ncclCommSplit(comm::ncclComm_t, color::Cint, key::Cint, newcomm::Ptr{ncclComm_t},
        config::Ptr{ncclConfig_t})
    ncclCommShrink(comm::ncclComm_t, excludeRanksList::Ptr{Cint}, excludeRanksCount::Cint,
        newcomm::Ptr{ncclComm_t}, config::Ptr{ncclConfig_t}, shrinkFlags::Cint)
    ncclCommGetUniqueId(comm::ncclComm_t, uniqueId::Ptr{ncclUniqueId})
    ncclCommGrow(comm::ncclComm_t, nRanks::Cint, uniqueId::Ptr{ncclUniqueId}, rank::Cint,
        newcomm::Ptr{ncclComm_t}, config::Ptr{ncclConfig_t})
    ncclCommFinalize(comm::ncclComm_t)
    ncclCommDestroy(comm::ncclComm_t)
    ncclCommAbort(comm::ncclComm_t)
    ncclCommRevoke(comm::ncclComm_t, revokeFlags::Cint)
    ncclGetVersion(version::Ptr{Cint})
    ncclCommCount(comm::ncclComm_t, count::Ptr{Cint})
    ncclCommUserRank(comm::ncclComm_t, rank::Ptr{Cint})
    ncclCommCuDevice(comm::ncclComm_t, device::Ptr{Cint})
    ncclCommGetAsyncError(comm::ncclComm_t, asyncError::Ptr{ncclResult_t})
    ncclGetErrorString(result::ncclResult_t)::Ptr{Cchar}
    ncclGetLastError(comm::ncclComm_t)::Ptr{Cchar}
    ncclCommMemStats(comm::ncclComm_t, stat::ncclCommMemStat_t, value::Ptr{UInt64})
    ncclAllReduce(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t)
    ncclAllReduceConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclReduce(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t,
        op::ncclRedOp_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t)
    ncclReduceConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, root::Cint, comm::ncclComm_t,
        stream::cudaStream_t, config::Ptr{ncclCollConfig_t})
    ncclReduceScatter(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t)
    ncclReduceScatterConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclBroadcast(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t)
    ncclBroadcastConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclAllGather(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    ncclAllGatherConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclGather(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t,
        root::Cint, comm::ncclComm_t, stream::cudaStream_t)
    ncclGatherConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclScatter(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t)
    ncclScatterConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, root::Cint, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclAlltoAll(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    ncclAlltoAllConfig(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t,
        config::Ptr{ncclCollConfig_t})
    ncclBcast(buff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t, root::Cint,
        comm::ncclComm_t, stream::cudaStream_t)
    ncclRedOpCreatePreMulSum(op::Ptr{ncclRedOp_t}, scalar::Ptr{Cvoid}, datatype::ncclDataType_t,
        residence::ncclScalarResidence_t, comm::ncclComm_t)
    ncclRedOpDestroy(op::ncclRedOp_t, comm::ncclComm_t)
    ncclSend(sendbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t, peer::Cint,
        comm::ncclComm_t, stream::cudaStream_t)
    ncclRecv(recvbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t, peer::Cint,
        comm::ncclComm_t, stream::cudaStream_t)
    ncclGroupStart()
    ncclGroupEnd()
    ncclMemAlloc(ptr::Ptr{Ptr{Cvoid}}, size::Csize_t)
    ncclMemFree(ptr::Ptr{Cvoid})
    ncclCommRegister(comm::ncclComm_t, buff::Ptr{Cvoid}, size::Csize_t, handle::Ptr{Ptr{Cvoid}})
    ncclCommDeregister(comm::ncclComm_t, handle::Ptr{Cvoid})
    ncclCommWindowRegister(comm::ncclComm_t, buff::Ptr{Cvoid}, size::Csize_t,
        win::Ptr{ncclWindow_t}, winFlags::Cint)
    ncclCommWindowDeregister(comm::ncclComm_t, win::ncclWindow_t)
    ncclWinGetUserPtr(comm::ncclComm_t, win::ncclWindow_t, outUserPtr::Ptr{Ptr{Cvoid}})
    ncclPutSignal(localbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t, peer::Cint,
        peerWin::ncclWindow_t, peerWinOffset::Csize_t, sigIdx::Cint, ctx::Cint, flags::Cuint,
        comm::ncclComm_t, stream::cudaStream_t)
    ncclSignal(peer::Cint, sigIdx::Cint, ctx::Cint, flags::Cuint, comm::ncclComm_t,
        stream::cudaStream_t)
    ncclWaitSignal(nDesc::Cint, signalDescs::Ptr{ncclWaitSignalDesc_t}, comm::ncclComm_t,
        stream::cudaStream_t)
end

# unisono.h
@bind begin
    unisonoGetVersion(version::Ptr{Ptr{Cchar}})
    unisonoCommInitRank(comm::Ptr{ncclComm_t}, nranks::Cint, commId::ncclUniqueId, rank::Cint,
        device::Cint, config::Ptr{ncclConfig_t})
    unisonoCommInitFromEnv(comm::Ptr{ncclComm_t}, device::Cint, config::Ptr{ncclConfig_t})
    unisonoMemAlloc(ptr::Ptr{Ptr{Cvoid}}, size::Csize_t, device::Cint)
    unisonoBarrier(comm::ncclComm_t, stream::cudaStream_t)
    unisonoAllGatherv(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, recvcounts::Ptr{Csize_t},
        recvoffsets::Ptr{Csize_t}, datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoReduceScatterv(sendbuff::Ptr{Cvoid}, sendcounts::Ptr{Csize_t}, sendoffsets::Ptr{Csize_t},
        recvbuff::Ptr{Cvoid}, datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t,
        stream::cudaStream_t)
    unisonoAlltoAllv(sendbuff::Ptr{Cvoid}, sendcounts::Ptr{Csize_t}, sendoffsets::Ptr{Csize_t},
        recvbuff::Ptr{Cvoid}, recvcounts::Ptr{Csize_t}, recvoffsets::Ptr{Csize_t},
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoAllReduceCompressed(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoReduceScatterCompressed(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, recvcount::Csize_t,
        datatype::ncclDataType_t, op::ncclRedOp_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoAllGatherCompressed(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, sendcount::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoAlltoAllCompressed(sendbuff::Ptr{Cvoid}, recvbuff::Ptr{Cvoid}, count::Csize_t,
        datatype::ncclDataType_t, comm::ncclComm_t, stream::cudaStream_t)
    unisonoSendCompressed(sendbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t,
        peer::Cint, comm::ncclComm_t, stream::cudaStream_t)
    unisonoRecvCompressed(recvbuff::Ptr{Cvoid}, count::Csize_t, datatype::ncclDataType_t,
        peer::Cint, comm::ncclComm_t, stream::cudaStream_t)
    unisonoCommSetRole(comm::ncclComm_t, role::Cint)
    unisonoCommGetRole(comm::ncclComm_t, role::Ptr{Cint})
end
