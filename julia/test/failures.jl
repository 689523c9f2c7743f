code(failure) = failure isa UnisonoError ? failure.code : failure

@testset "calls that differ" begin
    with_ranks(2) do comms
        @test Unisono.check(comms[1]) === nothing
        failures = on_threads(comm -> Allreduce!(zeros(Float32, 100 + rank(comm)), +, comm), comms)
        @test code.(failures) == [ncclInvalidUsage, ncclInvalidUsage]
        @test all(failure -> occursin("count 100, f32", failure.message), failures)
        @test all(failure -> occursin("count 101, f32", failure.message), failures)

        # Another error comes between, which must not be taken for the communicator's.
        ncclGroupEnd()
        @test_refused UnisonoError "count 101, f32" Unisono.check(comms[1])
        @test_refused UnisonoError "count 101, f32" Barrier(comms[1])
    end
end

@testset "a rank that does not call" begin
    comms = withenv(() -> Communicators(fill(:cpu, 2)), "UNISONO_TIMEOUT" => "1s")
    failure = outcome(() -> Barrier(comms[1]))
    @test code(failure) == ncclTimeout
    @test occursin(r"rank 1 .* kept rank 0 waiting.*\nwhere the ranks are:\n", failure.message)
    destroy.(comms)
end

@testset "a rank that does not join, with NCCL_COMM_BLOCKING=$blocking" for blocking in ("1", "0")
    withenv("UNISONO_TIMEOUT" => "300ms", "NCCL_COMM_BLOCKING" => blocking) do
        @test_refused UnisonoError r"ncclTimeout.*rank 1" Communicator(2, 0; unique_id=UniqueID())
    end
end

@testset "another thread aborts a call" begin
    with_ranks(3) do comms
        # Compiled beforehand, so that the calls are waiting by the time of the abort.
        Communicator(comm -> Allreduce!([1], +, comm), 1, 0)
        results = on_threads(comms) do comm
            rank(comm) == 0 ? (sleep(0.5); abort(comms[2])) : Allreduce!([1], +, comm)
        end
        @test code.(results) == [nothing, ncclRemoteError, ncclRemoteError]
        @test occursin(r"rank 1 .*abort", results[3].message)
    end
end

@testset "shrink, with abort=$ends_calls" for ends_calls in (false, true)
    with_ranks(3) do comms
        survivors = together(comm -> shrink(comm, [0]; abort=ends_calls), comms[2:3])
        @test together(comm -> Allgather!([rank(comm)], [9, 9], comm), survivors) == [[0, 1], [0, 1]]
        @test_refused ArgumentError "`excluded` is 2" shrink(survivors[1], [2])
        @test_refused UnisonoError "cannot exclude" shrink(survivors[1], [0])
        destroy.(survivors)
    end
end
