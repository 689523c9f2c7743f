# Collectives in which all segments have one length.

"""
    Allreduce!(sendbuf, recvbuf, op, comm; stream) -> recvbuf
    Allreduce!(buf, op, comm; stream) -> buf

Gives every rank the reduction of all ranks' elements. `op` is `+`, `*`, `min`, `max`, [`avg`](@ref),
`&`, `|` or `xor`.
"""
function Allreduce!(sendbuf, recvbuf, op::F, comm::Communicator; stream=nothing) where {F}
    code, call = operator(op), Call(comm, :sendbuf, sendbuf, stream, op)
    input = buffer(call, :sendbuf, sendbuf)
    output = buffer(call, :recvbuf, recvbuf, input.length)
    enqueue(ncclAllReduce, call, input, output, elements(call, input.length)..., code)
    return recvbuf
end

Allreduce!(buf, op::F, comm::Communicator; stream=nothing) where {F} = Allreduce!(buf, buf, op, comm; stream)

"""
    Reduce!(sendbuf, recvbuf, op, comm; root=0, stream) -> recvbuf
    Reduce!(buf, op, comm; root=0, stream) -> buf

Gives the root the reduction of all ranks' elements. The others' `recvbuf` is ignored, and may be `nothing`.
"""
function Reduce!(sendbuf, recvbuf, op::F, comm::Communicator; root::Integer=0, stream=nothing) where {F}
    code, call = operator(op), Call(comm, :sendbuf, sendbuf, stream, op)
    target = rank_argument(:root, root, size(comm))
    input = buffer(call, :sendbuf, sendbuf)
    output = rank(comm) == root ? buffer(call, :recvbuf, recvbuf, input.length) : C_NULL
    enqueue(ncclReduce, call, input, output, elements(call, input.length)..., code, target)
    return recvbuf
end

function Reduce!(buf, op::F, comm::Communicator; root::Integer=0, stream=nothing) where {F}
    return Reduce!(buf, buf, op, comm; root, stream)
end

"""
    ReduceScatter!(sendbuf, recvbuf, op, comm; stream) -> recvbuf

Gives rank `r` segment `r` of the reduction. `sendbuf` has a segment as long as `recvbuf` for each rank.
"""
function ReduceScatter!(sendbuf, recvbuf, op::F, comm::Communicator; stream=nothing) where {F}
    code, call = operator(op), Call(comm, :recvbuf, recvbuf, stream, op)
    output = buffer(call, :recvbuf, recvbuf)
    input = buffer(call, :sendbuf, sendbuf, output.length, size(comm))
    enqueue(ncclReduceScatter, call, input, output, elements(call, output.length)..., code)
    return recvbuf
end

"""
    Broadcast!(sendbuf, recvbuf, comm; root=0, stream) -> recvbuf
    Broadcast!(buf, comm; root=0, stream) -> buf

Gives every rank the root's elements. The others' `sendbuf` is ignored, and may be `nothing`.
"""
function Broadcast!(sendbuf, recvbuf, comm::Communicator; root::Integer=0, stream=nothing)
    call, source = Call(comm, :recvbuf, recvbuf, stream), rank_argument(:root, root, size(comm))
    output = buffer(call, :recvbuf, recvbuf)
    input = rank(comm) == root ? buffer(call, :sendbuf, sendbuf, output.length) : C_NULL
    enqueue(ncclBroadcast, call, input, output, elements(call, output.length)..., source)
    return recvbuf
end

Broadcast!(buf, comm::Communicator; root::Integer=0, stream=nothing) = Broadcast!(buf, buf, comm; root, stream)

"""
    Allgather!(sendbuf, recvbuf, comm; stream) -> recvbuf

Puts the `sendbuf` of rank `r` in segment `r` of every `recvbuf`.
"""
function Allgather!(sendbuf, recvbuf, comm::Communicator; stream=nothing)
    call = Call(comm, :sendbuf, sendbuf, stream)
    input = buffer(call, :sendbuf, sendbuf)
    output = buffer(call, :recvbuf, recvbuf, input.length, size(comm))
    enqueue(ncclAllGather, call, input, output, elements(call, input.length)...)
    return recvbuf
end

"""
    Gather!(sendbuf, recvbuf, comm; root=0, stream) -> recvbuf

Puts the `sendbuf` of rank `r` in segment `r` of the root's `recvbuf`. The others' `recvbuf` is ignored,
and may be `nothing`.
"""
function Gather!(sendbuf, recvbuf, comm::Communicator; root::Integer=0, stream=nothing)
    call, target = Call(comm, :sendbuf, sendbuf, stream), rank_argument(:root, root, size(comm))
    input = buffer(call, :sendbuf, sendbuf)
    output = rank(comm) == root ? buffer(call, :recvbuf, recvbuf, input.length, size(comm)) : C_NULL
    enqueue(ncclGather, call, input, output, elements(call, input.length)..., target)
    return recvbuf
end

"""
    Scatter!(sendbuf, recvbuf, comm; root=0, stream) -> recvbuf

Gives rank `r` segment `r` of the root's `sendbuf`. The others' `sendbuf` is ignored, and may be `nothing`.
"""
function Scatter!(sendbuf, recvbuf, comm::Communicator; root::Integer=0, stream=nothing)
    call, source = Call(comm, :recvbuf, recvbuf, stream), rank_argument(:root, root, size(comm))
    output = buffer(call, :recvbuf, recvbuf)
    input = rank(comm) == root ? buffer(call, :sendbuf, sendbuf, output.length, size(comm)) : C_NULL
    enqueue(ncclScatter, call, input, output, elements(call, output.length)..., source)
    return recvbuf
end

"""
    Alltoall!(sendbuf, recvbuf, comm; stream) -> recvbuf

Sends segment `r` of `sendbuf` to rank `r`, and receives segment `r` of `recvbuf` from it.
"""
function Alltoall!(sendbuf, recvbuf, comm::Communicator; stream=nothing)
    call = Call(comm, :sendbuf, sendbuf, stream)
    input = buffer(call, :sendbuf, sendbuf)
    count, excess = divrem(input.length, size(comm))
    excess == 0 || throw(DimensionMismatch("`sendbuf` has $(input.length) elements, which do not divide \
        among $(size(comm)) ranks; Alltoallv! takes a count for each"))
    output = buffer(call, :recvbuf, recvbuf, count, size(comm))
    enqueue(ncclAlltoAll, call, input, output, elements(call, count)...)
    return recvbuf
end

"""
    Barrier(comm; stream)

Returns when all ranks have called it. On a GPU it holds up `stream` instead, which must be given.
"""
function Barrier(comm::Communicator; stream=nothing)
    device(comm) === :cpu || stream !== nothing ||
        throw(ArgumentError("a barrier on a GPU holds up a stream, so it needs `stream`"))
    submit(unisonoBarrier, comm, Stream(stream))
end
