# Making communicators, from nothing or from another.

"""
    Communicator(; device)
    Communicator(nranks, rank; unique_id, device)
    Communicator(mpi::MPI.Comm; device)
    Communicator(f, arguments...; keywords...)

One rank of a job. It returns when all ranks have joined.

With no arguments it joins the job of the launcher that started this process: `unisono run`, `torchrun`,
`mpirun` or `srun`. Otherwise all ranks give the same [`UniqueID`](@ref), or an MPI communicator.

`device` is `:cpu`, a GPU's number or a `CuDevice`. By default it is the current GPU, or else the CPU.

With a do-block, the communicator is destroyed at its end, or aborted if it throws.
"""
function Communicator(; device=nothing)
    comm = unjoined_communicator()
    submit(unisonoCommInitFromEnv, comm.handle, device_number(device), C_NULL)
    return adopt(comm)
end

function Communicator(nranks::Integer, rank::Integer; unique_id::Union{UniqueID,Nothing}=nothing, device=nothing)
    1 <= nranks <= typemax(Cint) || throw(ArgumentError("a job cannot have $nranks ranks"))
    own = rank_argument(:rank, rank, nranks)
    unique_id === nothing && nranks > 1 &&
        throw(ArgumentError("$nranks ranks can only meet if all give the same `unique_id`"))
    id, comm = @something(unique_id, UniqueID()), unjoined_communicator()
    count_local_rank(id)
    submit(unisonoCommInitRank, comm.handle, Cint(nranks), id, own, device_number(device), C_NULL)
    afterwards(() -> comm.shares_process = local_ranks(id) > 1)
    return adopt(comm)
end

function Communicator(f::Function, arguments...; keywords...)
    return scoped(comms -> f(only(comms)), () -> [Communicator(arguments...; keywords...)])
end

"""
    Communicators(devices) -> Vector{Communicator}
    Communicators(f, devices)

A whole job in this process, with a rank for each of `devices`: `:cpu`, a GPU's number or a `CuDevice`.
Drive the ranks from one task in a [`group`](@ref), or each from a thread of its own.

With a do-block, they are destroyed at its end, or aborted if it throws.
"""
function Communicators(devices)
    devices isa Union{Number,Symbol} && throw(ArgumentError("`devices` must list a device for each \
        rank, as `0:3` and `fill(:cpu, 4)` do, but it is $(repr(devices))"))
    places = collect(devices)
    isempty(places) && throw(ArgumentError("`devices` is empty, but a job needs a rank"))
    unique_id = UniqueID()
    return group() do
        [Communicator(length(places), index - 1; unique_id, device) for (index, device) in enumerate(vec(places))]
    end
end

Communicators(f, devices) = scoped(f, () -> Communicators(devices))

function scoped(f, make)
    open_group() === nothing ||
        throw(ArgumentError("a do-block cannot get its communicators inside a group, which puts off joining"))
    comms = make()
    # `f` may change the list that it is given.
    value = try
        f(copy(comms))
    catch
        foreach(abort, comms)
        rethrow()
    end
    foreach(destroy, comms)
    return value
end

"A communicator in a call that makes another, which waits for the other ranks even on a GPU."
struct Parent
    comm::Communicator
end

lower(parent::Parent) = lower(parent.comm)
may_wait_for_thread(parent::Parent) = parent.comm.shares_process

"""
    split(comm::Communicator, color, key=rank(comm)) -> Communicator or nothing

All ranks call this. Those with the same `color`, from 0 up, get a communicator in which they are
ordered by `key`. A rank whose color is `nothing` gets `nothing`.
"""
function Base.split(comm::Communicator, color::Union{Integer,Nothing}, key::Integer=rank(comm))
    color === nothing || 0 <= color <= typemax(Cint) ||
        throw(ArgumentError("`color` is $color, but it must be `nothing`, or 0 to $(typemax(Cint))"))
    typemin(Cint) <= key <= typemax(Cint) || throw(ArgumentError("`key` is $key, but it must fit in an Int32"))
    child = unjoined_communicator()
    number = Cint(something(color, NCCL_SPLIT_NOCOLOR))
    submit(ncclCommSplit, Parent(comm), number, Cint(key), child.handle, C_NULL)
    adopt(child, comm)
    return color === nothing ? nothing : child
end

"""
    shrink(comm, excluded; abort=false) -> Communicator

All ranks but those in `excluded` call this, and get a communicator without them, in the same order. It
works after a failure. With `abort`, the unfinished calls of `comm` are ended first.
"""
function shrink(comm::Communicator, excluded; abort::Bool=false)
    ranks = Cint[rank_argument(:excluded, number, size(comm)) for number in vec(collect(excluded))]
    child, flags = unjoined_communicator(), abort ? NCCL_SHRINK_ABORT : NCCL_SHRINK_DEFAULT
    submit(ncclCommShrink, Parent(comm), ranks, length(ranks), child.handle, C_NULL, flags)
    return adopt(child, comm)
end

"Learns the place of `comm` in its job, once the library has made it."
function adopt(comm::Communicator, parent=nothing)
    afterwards() do
        if parent !== nothing
            comm.shares_process = parent.shares_process
            await(parent)
        end
        comm.handle[] == C_NULL && return
        await(comm)
        # These give the error of a join that has failed in the background.
        comm.rank = query(ncclCommUserRank, Cint, comm)
        comm.device = query(ncclCommCuDevice, Cint, comm)
        comm.size = query(ncclCommCount, Cint, comm)
    end
    return comm
end

# NCCL_COMM_BLOCKING=0 makes the library join in the background, whatever it is asked.
function await(comm::Communicator)
    while comm.handle[] != C_NULL && status(comm) == ncclInProgress
        sleep(0.001)
    end
end
