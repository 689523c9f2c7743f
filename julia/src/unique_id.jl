"""
    UniqueID()
    UniqueID(bytes)

The name of a job, which one process makes and hands to all ranks. That process must live until they
have joined. Whoever has the id can join, so it is never shown.

It is an isbits value. `Vector{UInt8}(id)` gives its 128 bytes, and `UniqueID(bytes)` takes them back.
"""
struct UniqueID
    raw::ncclUniqueId
end

UniqueID() = UniqueID(query(ncclGetUniqueId, ncclUniqueId))

function UniqueID(bytes::AbstractVector{UInt8})
    length(bytes) == NCCL_UNIQUE_ID_BYTES ||
        throw(ArgumentError("a UniqueID has $NCCL_UNIQUE_ID_BYTES bytes, not $(length(bytes))"))
    return UniqueID(only(reinterpret(ncclUniqueId, Vector{UInt8}(bytes))))
end

Base.Vector{UInt8}(id::UniqueID) = collect(id.raw.internal)
Base.show(io::IO, ::UniqueID) = print(io, "UniqueID(…)")
Base.cconvert(::Type{ncclUniqueId}, id::UniqueID) = id.raw

# Until all ranks have joined, nobody knows where they are.
may_wait_for_thread(::UniqueID) = true

"How many ranks have set out from this process to join each job, by the hash of its id."
const LOCAL_RANKS = Dict{UInt,Int}()
const LOCAL_RANKS_LOCK = ReentrantLock()

count_local_rank(id::UniqueID) = @lock LOCAL_RANKS_LOCK LOCAL_RANKS[hash(id)] = local_ranks(id) + 1
local_ranks(id::UniqueID) = @lock LOCAL_RANKS_LOCK get(LOCAL_RANKS, hash(id), 0)
