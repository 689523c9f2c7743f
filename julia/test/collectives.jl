"Elements that tell their rank and position."
sample(rank, count) = [1000 * (rank + 1) + index for index in 1:count]

"Segment `rank` of `whole`, in which each has `count` elements."
segment(whole, rank, count) = view(whole, rank*count+1:(rank+1)*count)

@testset "$n ranks, $count elements" for (n, count) in ((1, 5), (2, 0), (3, 1), (4, 7), (3, 50_001))
    with_ranks(n) do comms
        ranks, root = 0:n-1, n - 1
        own(comm, segments=1) = sample(rank(comm), segments * count)
        blank(segments=1) = zeros(Int, segments * count)
        at_root(comm, array) = rank(comm) == root ? array : nothing
        total, joined = sum(own, comms), reduce(vcat, own.(comms))

        @test together(c -> Allreduce!(own(c), blank(), +, c), comms) == fill(total, n)
        @test together(c -> Allreduce!(own(c), +, c), comms) == fill(total, n)
        @test together(c -> Reduce!(own(c), at_root(c, blank()), +, c; root), comms) == at_root.(comms, [total])
        @test together(c -> Reduce!(own(c), +, c), comms) == [[total]; own.(comms[2:end])]
        @test together(c -> Broadcast!(at_root(c, own(c)), blank(), c; root), comms) == fill(sample(root, count), n)
        @test together(c -> Broadcast!(own(c), c), comms) == fill(sample(0, count), n)
        @test together(c -> Allgather!(own(c), blank(n), c), comms) == fill(joined, n)
        @test together(c -> Gather!(own(c), at_root(c, blank(n)), c; root), comms) == at_root.(comms, [joined])
        @test together(c -> Scatter!(at_root(c, joined), blank(), c; root), comms) == own.(comms)
        @test together(c -> Alltoall!(own(c, n), blank(n), c), comms) ==
              [reduce(vcat, [segment(own(c, n), r, count) for c in comms]) for r in ranks]

        shares = [segment(sum(own.(comms, n)), r, count) for r in ranks]
        @test together(c -> ReduceScatter!(own(c, n), blank(), +, c), comms) == shares
        wholes = own.(comms, n)
        in_place(c) = (segment(wholes[rank(c)+1], rank(c), count), wholes[rank(c)+1])
        @test together(c -> ReduceScatter!(reverse(in_place(c))..., +, c), comms) == shares
        @test together(c -> Allgather!(in_place(c)..., c), comms) == fill(reduce(vcat, shares), n)

        received = together(comms) do c
            Send(own(c), c; dest=mod(rank(c) + 1, n))
            Recv!(blank(), c; source=mod(rank(c) - 1, n))
        end
        @test received == circshift(own.(comms), 1)
    end
end

@testset "variable counts" begin
    with_ranks(3) do comms
        counts, offsets = [2, 0, 3], [4, 0, 0]
        own(c) = sample(rank(c), counts[rank(c)+1])
        @test together(c -> Allgatherv!(own(c), zeros(Int, 5), counts, c), comms) ==
              fill([1001, 1002, 3001, 3002, 3003], 3)
        @test together(c -> Allgatherv!(own(c), zeros(Int, 7), counts, c; offsets), comms) ==
              fill([3001, 3002, 3003, 0, 1001, 1002, 0], 3)
        @test together(c -> ReduceScatterv!(sample(rank(c), 5), own(c), counts, +, c), comms) ==
              [[6003, 6006], [], [6009, 6012, 6015]]
        @test together(c -> ReduceScatterv!(sample(rank(c), 6), own(c), counts, max, c; offsets), comms) ==
              [[3005, 3006], [], [3001, 3002, 3003]]

        # Rank r gets r elements from everyone. They are pairs, so that counts must be scaled to bytes.
        pairs(numbers) = [(number, -number) for number in numbers]
        exchanged = together(comms) do c
            r = rank(c)
            Alltoallv!(pairs(sample(r, 3)), fill((0, 0), 3r), (0, 1, 2), fill(r, 3), c;
                sendoffsets=[0, 2, 0], recvoffsets=[2r, r, 0])
        end
        @test exchanged == [[], pairs([3003, 2003, 1003]), pairs([3001, 3002, 2001, 2002, 1001, 1002])]

        comm, five = comms[1], zeros(Int, 5)
        @test_refused DimensionMismatch "2 counts, but there are 3 ranks" Allgatherv!([1, 2], five, [2, 3], comm)
        @test_refused DimensionMismatch "add up to 4" Allgatherv!([1, 2], five, [2, 1, 1], comm)
        @test_refused DimensionMismatch "`sendbuf` has 1 elements" Allgatherv!([1], five, counts, comm)
        @test_refused DimensionMismatch "rank 0 needs 6" Allgatherv!([1, 2], five, counts, comm; offsets)
        wrapping_to_five = [typemax(Int), typemax(Int), 7]
        @test_refused DimensionMismatch "one of its counts" Allgatherv!([1], five, wrapping_to_five, comm)
        @test_refused ArgumentError "one is -1" Allgatherv!([1, 2], five, [2, 4, -1], comm)
    end
end

@testset "a call allocates nothing" begin
    allocated(data, comm) = @allocated Allreduce!(data, +, comm)
    Communicator(1, 0) do comm
        @test minimum(allocated(ones(Float32, 8), comm) for _ in 1:2) == 0
    end
end
