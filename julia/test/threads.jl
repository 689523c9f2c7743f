@testset "ranks join, communicate and split as threads" begin
    unique_id = UniqueID()
    results = on_threads(0:3) do own
        Communicator(4, own; unique_id) do comm
            half = split(comm, own % 2)
            sums = [Allreduce!([own + step], +, comm)[] for step in 1:200]
            (sums, Allgather!([own], [0, 0], half), destroy(half))
        end
    end
    @test results == [(6 .+ 4 .* (1:200), [own % 2, own % 2 + 2], nothing) for own in 0:3]
end

@testset "a rank that waits lets another sleep and collect garbage" begin
    for wrap in (f -> f(), group)
        results = with_ranks(2) do comms
            on_threads(comms) do comm
                rank(comm) == 1 && (sleep(0.3); GC.gc(false))
                wrap(() -> Allreduce!([1], +, comm))
            end
        end
        @test results == [[2], [2]]
    end
end

@testset "a barrier holds everyone" begin
    arrived = Threads.Atomic{Int}(0)
    seen = with_ranks(3) do comms
        on_threads(comms) do comm
            sleep(0.1 * rank(comm))
            Threads.atomic_add!(arrived, 1)
            Barrier(comm)
            arrived[]
        end
    end
    @test seen == [3, 3, 3]
end
