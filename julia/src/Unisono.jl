"""
Collective communication for any mix of CPUs and GPUs.

```julia
comm = Communicator()                       # joins the launcher's job
Unisono.Allreduce!(gradients, +, comm)
```

Ranks, roots and offsets count from 0.
"""
module Unisono

export Communicator, Communicators, UniqueID, UnisonoError

# The keyword does not parse before Julia 1.11.
VERSION >= v"1.11" && eval(Meta.parse("""
    public rank, device, shrink, check, destroy, abort, group, avg,
        Allreduce!, Broadcast!, Reduce!, Allgather!, ReduceScatter!, Alltoall!, Gather!, Scatter!,
        Allgatherv!, ReduceScatterv!, Alltoallv!, Barrier, Send, Recv!,
        device_pointer, default_stream, stream_handle, datatype,
        is_available, version, nccl_version, LibUnisono
    """))

include("LibUnisono/LibUnisono.jl")
using .LibUnisono

include("errors.jl")
include("versions.jl")
include("elements.jl")
include("devices.jl")
include("host_arrays.jl")
include("event_loop.jl")
include("group.jl")
include("unique_id.jl")
include("communicator.jl")
include("joining.jl")
include("buffers.jl")
include("collectives.jl")
include("variable_counts.jl")
include("point_to_point.jl")

function __init__()
    atexit(() -> IS_EXITING[] = true)
end

end
