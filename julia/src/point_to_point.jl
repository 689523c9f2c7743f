"""
    Send(sendbuf, comm; dest, stream)

Sends to rank `dest`, which must call [`Recv!`](@ref) with the same length and element type. It may wait
for that, so put sends and receives that depend on each other in a [`group`](@ref).
"""
function Send(sendbuf, comm::Communicator; dest::Integer, stream=nothing)
    call, peer = Call(comm, :sendbuf, sendbuf, stream), rank_argument(:dest, dest, size(comm))
    input = buffer(call, :sendbuf, sendbuf)
    enqueue(ncclSend, call, input, elements(call, input.length)..., peer)
end

"""
    Recv!(recvbuf, comm; source, stream) -> recvbuf

Receives the next [`Send`](@ref) of rank `source` to this one.
"""
function Recv!(recvbuf, comm::Communicator; source::Integer, stream=nothing)
    call, peer = Call(comm, :recvbuf, recvbuf, stream), rank_argument(:source, source, size(comm))
    output = buffer(call, :recvbuf, recvbuf)
    enqueue(ncclRecv, call, output, elements(call, output.length)..., peer)
    return recvbuf
end
