# These show that the extensions load and do what they mean to, not that the real packages agree.

pushfirst!(LOAD_PATH, joinpath(@__DIR__, "stand_ins"))
import CUDA, MPI
popfirst!(LOAD_PATH)

@testset "MPI" begin
    results = on_threads(MPI.world(3)) do mpi
        Communicator(comm -> (rank(comm), Allreduce!([mpi.rank], +, comm)), mpi; device=:cpu)
    end
    @test results == [(own, [3]) for own in 0:2]

    failures = withenv(() -> on_threads(Communicator, MPI.world(3)), "UNISONO_TIMEOUT" => "soon")
    @test all(failure -> failure isa UnisonoError && occursin("ncclGetUniqueId", failure.message), failures)
end

@testset "CUDA" begin
    array, stream = CUDA.CuArray(CUDA.CuDevice(2), nothing), CUDA.CuStream(Ptr{Cvoid}(7))
    @test Unisono.device(array) == Unisono.device_number(CUDA.CuDevice(2)) == 2
    @test Unisono.stream_handle(Unisono.default_stream(array)) == Ptr{Cvoid}(102)
    @test Unisono.device_pointer(array, stream) == Ptr{Cvoid}(4096)
    @test array.owner == stream
    @test_refused ArgumentError "must be a CuStream" Unisono.device_pointer(array, C_NULL)

    CUDA.device!(CUDA.CuDevice(3)) do
        @test withenv(() -> Unisono.device_number(nothing), "UNISONO_DEVICE" => nothing) == 3
        @test Communicator(Unisono.device, 1, 0) === :cpu
    end
end
