import Serialization

@testset "ids" begin
    id, stream = UniqueID(), IOBuffer()
    @test id != UniqueID()
    @test UniqueID(Vector{UInt8}(id)) == id
    Serialization.serialize(stream, id)
    @test Serialization.deserialize(seekstart(stream)) == id
    @test repr(id) == "UniqueID(…)"
    @test_refused ArgumentError "128 bytes, not 3" UniqueID(zeros(UInt8, 3))
    @test_refused UnisonoError "ncclInvalidArgument" Communicator(2, 1; unique_id=UniqueID(zeros(UInt8, 128)))
end

@testset "joining" begin
    unique_id = UniqueID()
    comms = group() do
        made = [Communicator(2, rank; unique_id) for rank in (1, 0)]
        @test_refused ArgumentError "has not been joined" Barrier(made[1])
        made
    end
    @test (rank.(comms), size.(comms), Unisono.device.(comms)) == ([1, 0], [2, 2], [:cpu, :cpu])
    @test repr(comms[1]) == "Communicator(rank 1 of 2 on the CPU)"
    destroy.(comms)

    @test_refused ArgumentError "the same `unique_id`" Communicator(2, 0)
    @test_refused ArgumentError "`rank` is 2" Communicator(2, 2; unique_id)
    @test_refused ArgumentError "0 ranks" Communicator(0, 0)
    @test_refused ArgumentError "-1 is no GPU's number" Communicator(1, 0; device=-1)
    @test_refused ArgumentError ":gpu is neither" Communicator(1, 0; device=:gpu)
    @test_refused UnisonoError r"GPU|CUDA" Communicators([:cpu, 4096])
    @test_refused ArgumentError "a device for each rank" Communicators(4)
    @test_refused ArgumentError "empty" Communicators([])
    @test_refused ArgumentError "inside a group" group(() -> with_ranks(identity, 2))
end

@testset "ending" begin
    comms = with_ranks(identity, 2)
    @test_refused ArgumentError "destroyed or aborted" Barrier(comms[1])
    @test destroy(comms[1]) === abort(comms[1]) === nothing
    @test repr(comms[2]) == "Communicator(rank 1 of 2 on the CPU, ended)"

    @test_refused ErrorException "mine" Communicator(comm -> (push!(comms, comm); error("mine")), 1, 0)
    @test_refused ArgumentError "destroyed or aborted" Unisono.check(comms[3])

    handle = fetch(@async Communicator(1, 0).handle[])
    GC.gc()
    @test ncclCommCount(handle, Ref{Cint}()) == ncclInvalidArgument
end

@testset "split, with NCCL_COMM_BLOCKING=$blocking" for blocking in ("1", "0")
    withenv("NCCL_COMM_BLOCKING" => blocking) do
        with_ranks(4) do comms
            colors = [5, nothing, 5, 0]
            children = together(c -> split(c, colors[rank(c)+1], -rank(c)), comms)
            @test children[2] === nothing
            members = children[[1, 3, 4]]
            @test (rank.(members), size.(members)) == ([1, 0, 0], [2, 2, 1])
            @test together(c -> Allreduce!([1], +, c), members) == [[2], [2], [1]]
            destroy.(members)
            @test_refused ArgumentError "`color` is -1" split(comms[1], -1)
            @test_refused ArgumentError "`key` is" split(comms[1], 0, 2^40)
        end
    end
end
