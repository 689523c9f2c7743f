struct Particle
    position::NTuple{3,Float32}
    kind::UInt8
end

primitive type ThreeBytes 24 end
primitive type Float8E5M2 8 end
primitive type TooSmall 8 end
Unisono.datatype(::Type{Float8E5M2}) = ncclFloat8e5m2
Unisono.datatype(::Type{TooSmall}) = ncclFloat64

with_ranks(3) do comms
    reduced(op, parts) = unique(together(c -> Allreduce!(copy(parts[rank(c)+1]), op, c), comms))
    expected(op, parts) = [Any[foldl(op, column) for column in zip(parts...)]]

    @testset "sum and order of $T" for T in (Int8, UInt8, Int32, UInt32, Int64, UInt64, Float16, Float32, Float64)
        # The extreme shows if signs are mistaken.
        parts = [T[1, typemin(T)], T[2, 5], T[4, T <: Integer ? typemax(T) : 7]]
        @test reduced(+, parts) == expected(+, parts)
        T <: Integer && @test reduced(max, parts) == expected(max, parts)
    end

    @testset "operators" begin
        for op in (*, min, &, |, xor)
            parts = [[13, -7], [6, 11], [-3, 15]]
            @test reduced(op, parts) == expected(op, parts)
        end
        @test reduced(avg, [[1, -1], [2, -2], [5, -5]]) == [[2, -2]]
        @test reduced(avg, [[1.0], [2.0], [4.5]]) == [[2.5]]
        @test isequal(reduced(max, [[1.0, 1.0], [NaN, 3.0], [2.0, 2.0]]), [[NaN, 3.0]])
    end

    @testset "types that the library lacks" begin
        @test reduced(+, [[1.0 + 2im, 1im], [3.0 - 1im, 2im], [2.0 + 5im, 3im]]) == [[6 + 6im, 6im]]
        flags = [[true, true, false], [true, false, false], [true, true, false]]
        @test reduced(&, flags) == expected(&, flags)
        @test reduced(xor, flags) == expected(xor, flags)
        @test reduced(|, [Int16[0x100, 1], Int16[2, 2], Int16[4, -4]]) == [[0x106, -1]]

        one, three = reinterpret(Float8E5M2, 0x3c), reinterpret(Float8E5M2, 0x42)
        @test reduced(+, fill([one], 3)) == [[three]]
        if isdefined(Core, :BFloat16)
            bits = together(c -> parent(Allreduce!(reinterpret(Core.BFloat16, [0x3f80]), +, c)), comms)
            @test bits == fill([0x4040], 3)
        end
    end

    @testset "any isbits type moves" begin
        three_bytes(r) = reinterpret(ThreeBytes, (0x01, 0x02, UInt8(r)))
        for make in (r -> Particle((r, 2r, 3r), r), three_bytes, r -> nothing)
            gathered = together(c -> Allgather!(fill(make(rank(c)), 2), fill(make(9), 6), c), comms)
            @test gathered == fill(make.([0, 0, 1, 1, 2, 2]), 3)
        end
    end

    @testset "refusals" begin
        comm = comms[1]
        @test_refused ArgumentError "- is no operator" Allreduce!([1], -, comm)
        @test_refused ArgumentError "+ cannot reduce elements of type Bool" Allreduce!([true], +, comm)
        @test_refused ArgumentError "+ cannot reduce elements of type Int16" Allreduce!(Int16[1], +, comm)
        @test_refused ArgumentError "* cannot reduce elements of type Complex" Allreduce!([1.0im], *, comm)
        @test_refused ArgumentError "xor cannot reduce elements of type Float64" Allreduce!([1.0], xor, comm)
        @test_refused ArgumentError "isbits" Broadcast!(["text"], comm)
        @test_refused ArgumentError "isbits" Broadcast!([1, missing], comm)
        @test_refused ArgumentError "sizes differ" Broadcast!(Vector{TooSmall}(undef, 1), comm)
    end
end
