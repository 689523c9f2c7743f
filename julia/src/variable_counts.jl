# Collectives with a count for each rank.

"""
    Allgatherv!(sendbuf, recvbuf, counts, comm; offsets, stream) -> recvbuf

Puts the `sendbuf` of rank `r`, which has `counts[r + 1]` elements, in segment `r` of every `recvbuf`.

The segments lie back to back and fill the buffer, unless `offsets` says how many elements precede each.
"""
function Allgatherv!(sendbuf, recvbuf, counts, comm::Communicator; offsets=nothing, stream=nothing)
    call = Call(comm, :sendbuf, sendbuf, stream)
    output = segmented(call, :recvbuf, recvbuf, counts, offsets)
    input = buffer(call, :sendbuf, sendbuf, own_count(comm, counts))
    enqueue(unisonoAllGatherv, call, input, output..., call.encoding.type)
    return recvbuf
end

"""
    ReduceScatterv!(sendbuf, recvbuf, counts, op, comm; offsets, stream) -> recvbuf

Gives rank `r` segment `r` of the reduction, which has `counts[r + 1]` elements. The segments lie in
`sendbuf` as for [`Allgatherv!`](@ref).
"""
function ReduceScatterv!(sendbuf, recvbuf, counts, op, comm::Communicator; offsets=nothing, stream=nothing)
    code, call = operator(op), Call(comm, :recvbuf, recvbuf, stream, op)
    input = segmented(call, :sendbuf, sendbuf, counts, offsets)
    output = buffer(call, :recvbuf, recvbuf, own_count(comm, counts))
    enqueue(unisonoReduceScatterv, call, input..., output, call.encoding.type, code)
    return recvbuf
end

"""
    Alltoallv!(sendbuf, recvbuf, sendcounts, recvcounts, comm; sendoffsets, recvoffsets, stream) -> recvbuf

Sends `sendcounts[r + 1]` elements to rank `r`, and receives `recvcounts[r + 1]` from it. The segments
lie in each buffer as for [`Allgatherv!`](@ref).
"""
function Alltoallv!(sendbuf, recvbuf, sendcounts, recvcounts, comm::Communicator;
                    sendoffsets=nothing, recvoffsets=nothing, stream=nothing)
    call = Call(comm, :sendbuf, sendbuf, stream)
    input = segmented(call, :sendbuf, sendbuf, sendcounts, sendoffsets)
    output = segmented(call, :recvbuf, recvbuf, recvcounts, recvoffsets)
    enqueue(unisonoAlltoAllv, call, input..., output..., call.encoding.type)
    return recvbuf
end

own_count(comm::Communicator, counts) = counts[begin+rank(comm)]

"A buffer, its counts and its offsets as the library takes them. The lists are copies, for a group's sake."
function segmented(call::Call, name::Symbol, array, counts, offsets)
    whole = buffer(call, name, array)
    lengths = per_rank(call, whole, name, "counts", counts)
    scaled(list) = Csize_t[number * call.encoding.width for number in list]
    if offsets === nothing
        sum(lengths) == whole.length ||
            throw(DimensionMismatch("`$name` has $(whole.length) elements, but its counts add up to $(sum(lengths))"))
        return whole, scaled(lengths), C_NULL
    end
    starts = per_rank(call, whole, name, "offsets", offsets)
    for (index, stop) in enumerate(starts .+ lengths)
        stop <= whole.length || throw(DimensionMismatch("`$name` has $(whole.length) elements, but the \
            segment of rank $(index - 1) needs $stop"))
    end
    return whole, scaled(lengths), scaled(starts)
end

# No number exceeds the buffer's length, so their sums cannot overflow.
function per_rank(call::Call, whole::Buffer, name, what, list)
    length(list) == size(call.comm) ||
        throw(DimensionMismatch("`$name` has $(length(list)) $what, but there are $(size(call.comm)) ranks"))
    for number in list
        number isa Integer && number >= 0 ||
            throw(ArgumentError("the $what of `$name` must be integers from 0 up, but one is $number"))
        number <= whole.length ||
            throw(DimensionMismatch("`$name` has $(whole.length) elements, but one of its $what is $number"))
    end
    return vec(collect(Int, list))
end
