# A communicator's state, and its end. joining.jl makes them.

mutable struct Communicator
    "The library writes here until the group that makes it has ended. Null once it is over."
    const handle::Base.RefValue{ncclComm_t}
    "0 until all ranks have joined."
    size::Int
    rank::Int
    device::Int
    "Whether other ranks of its job may be in this process."
    shares_process::Bool

    global unjoined_communicator() = finalizer(release, new(Ref(C_NULL), 0, 0, UNISONO_CPU, false))
end

Base.broadcastable(comm::Communicator) = Ref(comm)
Base.cconvert(::Type{ncclComm_t}, comm::Communicator) = comm
Base.unsafe_convert(::Type{ncclComm_t}, comm::Communicator) = comm.handle[]

# A call on a GPU does not wait.
may_wait_for_thread(comm::Communicator) = comm.shares_process && comm.device == UNISONO_CPU

function joined(comm::Communicator)
    comm.size > 0 || throw(ArgumentError("the communicator has not been joined: the group that makes it \
        is still open, or has failed"))
    return comm
end

function lower(comm::Communicator)
    handle = joined(comm).handle[]
    handle == C_NULL && throw(ArgumentError("the communicator has been destroyed or aborted"))
    return handle
end

"""
    rank(comm) -> Int

This rank's number, from 0.
"""
rank(comm::Communicator) = joined(comm).rank

"""
    size(comm::Communicator) -> Int

The number of ranks.
"""
Base.size(comm::Communicator) = joined(comm).size

device(comm::Communicator) = joined(comm).device == UNISONO_CPU ? :cpu : comm.device

function Base.show(io::IO, comm::Communicator)
    comm.size == 0 && return print(io, "Communicator(not joined)")
    ending = comm.handle[] == C_NULL ? ", ended" : ""
    print(io, "Communicator(rank $(comm.rank) of $(comm.size) on $(device_name(device(comm)))$ending)")
end

"`number` as the argument `name`, which must be one of `ranks` ranks."
function rank_argument(name, number::Integer, ranks)
    0 <= number < ranks || throw(ArgumentError("`$name` is $number, but the ranks are 0 to $(ranks - 1)"))
    return Cint(number)
end

"""
    check(comm)

Throws the communicator's failure, if it has one. A call on a GPU returns before it can fail, so
synchronize its stream and call this before you use the result.
"""
check(comm::Communicator) = GC.@preserve comm checked(status(lower(comm)))

status(comm) = query(ncclCommGetAsyncError, ncclResult_t, comm)

"""
    destroy(comm)

Waits for this rank's calls and leaves the job; in a group, after that has ended. The garbage collector
does the same to a communicator that is no longer reachable. Doing it again has no effect.
"""
destroy(comm::Communicator) = afterwards(() -> finish(ncclCommDestroy, comm))

"""
    abort(comm)

Ends this rank's unfinished calls, and with them the other ranks', and leaves the job. Any task may
call it, also while another waits in a call.
"""
abort(comm::Communicator) = finish(ncclCommAbort, comm)

function finish(c_function, comm::Communicator)
    comm.handle[] == C_NULL && return
    # The handle stays in place meanwhile, so that a waiting `destroy` can be aborted.
    code = c_function(comm)
    comm.handle[] = C_NULL
    # The library never reuses a handle: an invalid one has just been ended by another thread.
    code == ncclInvalidArgument || checked(code)
    return nothing
end

const IS_EXITING = Ref(false)

# At exit even a communicator that is in a call is finalized, and destroying it would wait for that.
release(comm::Communicator) = finish(IS_EXITING[] ? ncclCommAbort : ncclCommDestroy, comm)
