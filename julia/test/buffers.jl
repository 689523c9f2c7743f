@testset "a view is a buffer exactly if it has no gaps" begin
    whole = reshape(collect(1:24), 2, 3, 4)
    choices(n) = StepRange{Int,Int}[1:n, 2:2, 1:1, 1:2, 2:n, 1:2:n, n:-1:1, 2:1]
    wrong = []
    for indices in Iterators.product(choices(2), choices(3), choices(4))
        part = view(whole, indices...)
        address = outcome(() -> Unisono.device_pointer(part, nothing))
        elements = vec(collect(part))
        is_right = if all(==(1), diff(elements))
            address isa Ptr && unsafe_wrap(Array, address, length(part)) == elements
        else
            address isa ArgumentError
        end
        is_right || push!(wrong, indices)
    end
    @test isempty(wrong)
end

with_ranks(2) do comms
    comm = comms[1]

    @testset "kinds of buffer" begin
        function filled(wrap)
            target = zeros(Int32, 2, 3)
            group() do
                Send(wrap(Int32[1 3 5; 2 4 6]), comms[1]; dest=1)
                Recv!(wrap(target), comms[2]; source=0)
            end
            return vec(target)
        end
        @test filled(identity) == 1:6
        @test filled(it -> view(it, :, 2)) == [0, 0, 3, 4, 0, 0]
        @test filled(it -> view(it, 2, 3)) == [0, 0, 0, 0, 0, 6]
        @test filled(it -> reshape(view(it, 2:5), 2, 2)) == [0, 2, 3, 4, 5, 0]
        @test filled(it -> view(reinterpret(Int64, vec(it)), 2:3)) == [0, 0, 3, 4, 5, 6]
        @test getindex.(together(c -> Allreduce!(Ref(rank(c) + 1), +, c), comms)) == [3, 3]
        if isdefined(Base, :Memory)
            @test together(c -> Allreduce!(fill!(Memory{Int}(undef, 2), 4), +, c), comms) == [[8, 8], [8, 8]]
        end
    end

    @testset "what is no buffer" begin
        matrix = zeros(Int, 4, 4)
        @test_refused ArgumentError "strided" Broadcast!(view(matrix, 1, :), comm)
        @test_refused ArgumentError "indexed by a list" Broadcast!(view(matrix, [1, 3]), comm)
        @test_refused ArgumentError "strided" Broadcast!(vec(view(matrix, 1:2, :)), comm)
        @test_refused ArgumentError "Adjoint" Broadcast!(matrix', comm)
        @test_refused ArgumentError "UnitRange" Send(1:3, comm; dest=1)
        @test_refused ArgumentError "BitVector" Broadcast!(trues(3), comm)
        @test_refused ArgumentError "put it in a Ref" Allreduce!(1.5, +, comm)
        @test_refused ArgumentError "neither an array" Send("text", comm; dest=1)
        @test_refused ArgumentError "`recvbuf` is `nothing`, but rank 0 needs one" Gather!([1], nothing, comm)
    end

    @testset "lengths, types and ranks" begin
        two, three = [1, 2], [1, 2, 3]
        @test_refused DimensionMismatch "`recvbuf` has 3 elements, but it needs 2" Allreduce!(two, three, +, comm)
        @test_refused DimensionMismatch "`recvbuf` has 2" Reduce!(three, two, +, comm)
        @test_refused DimensionMismatch "`sendbuf` has 2" Broadcast!(two, three, comm)
        @test_refused DimensionMismatch "needs 4: 2 for each of 2 ranks" Allgather!(two, three, comm)
        @test_refused DimensionMismatch "`recvbuf` has 3" Gather!(two, three, comm)
        @test_refused DimensionMismatch "`sendbuf` has 3" Scatter!(three, two, comm)
        @test_refused DimensionMismatch "`sendbuf` has 3" ReduceScatter!(three, two, +, comm)
        @test_refused DimensionMismatch "do not divide among 2 ranks" Alltoall!(three, copy(three), comm)
        @test_refused DimensionMismatch "`recvbuf` has 3" Alltoall!(two, three, comm)
        @test_refused ArgumentError "Float64, but the other buffer has Int64" Allreduce!(two, zeros(2), +, comm)
        @test_refused ArgumentError "`root` is 2, but the ranks are 0 to 1" Broadcast!(two, comm; root=2)
        @test_refused ArgumentError "`dest` is -1" Send(two, comm; dest=-1)
        @test_refused ArgumentError "`source` is 4294967297" Recv!(two, comm; source=2^32 + 1)
        @test_refused UnisonoError "overlap" Allreduce!(view(three, 1:2), view(three, 2:3), +, comm)
    end

    @testset "a refusal leaves the communicator usable" begin
        @test together(c -> Allreduce!([1], +, c), comms) == [[2], [2]]
    end
end
