struct StandInStream
    name::Symbol
end

"Its elements are in host memory, but like a GPU's array it can only be reached through the interface."
struct StandInArray <: AbstractVector{Int}
    storage::Vector{Int}
    place::Union{Int,Symbol}
end
StandInArray(storage) = StandInArray(storage, :cpu)

const POINTER_STREAMS, HANDLE_STREAMS = Set{Symbol}(), Set{Symbol}()

Base.size(array::StandInArray) = size(array.storage)
Unisono.device(array::StandInArray) = array.place
Unisono.default_stream(::StandInArray) = StandInStream(:default)

function Unisono.device_pointer(array::StandInArray, stream::StandInStream)
    # CUDA.jl may yield here.
    yield()
    push!(POINTER_STREAMS, stream.name)
    return pointer(array.storage)
end

function Unisono.stream_handle(stream::StandInStream)
    push!(HANDLE_STREAMS, stream.name)
    return C_NULL
end

function streams_used(f)
    empty!(POINTER_STREAMS), empty!(HANDLE_STREAMS)
    f()
    return collect(POINTER_STREAMS), collect(HANDLE_STREAMS)
end

with_ranks(2) do comms
    arrays = [StandInArray([1, 2, 3]), StandInArray([10, 20, 30])]
    own(comm) = arrays[rank(comm)+1]

    @test streams_used(() -> together(c -> Allreduce!(own(c), +, c), comms)) == ([:default], [:default])
    @test arrays[1].storage == arrays[2].storage == [11, 22, 33]

    stream = StandInStream(:chosen)
    @test streams_used(() -> together(c -> Allreduce!(own(c), +, c; stream), comms)) == ([:chosen], [:chosen])
    @test streams_used(() -> together(c -> Barrier(c; stream), comms)) == ([], [:chosen])

    @test streams_used(() -> together(c -> Allreduce!(view(own(c), 2:3), +, c), comms)) == ([:default], [:default])
    @test arrays[1].storage == arrays[2].storage == [22, 88, 132]

    comm, elsewhere = comms[1], StandInArray([1, 2, 3], 1)
    @test_refused ArgumentError "on GPU 1, but the communicator is on the CPU" Send(elsewhere, comm; dest=1)
    @test_refused ArgumentError "`recvbuf` is on GPU 1" Allreduce!(arrays[1], elsewhere, +, comm)
    @test_refused ArgumentError "is no stream" Allreduce!([1], +, comm; stream=7)
end
