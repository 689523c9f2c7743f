with_ranks(2) do (left, right)
    "Shows that nothing is left over from an earlier group."
    is_clean() = group(() -> (Send([42], left; dest=1); Recv!([0], right; source=0))) == [42]

    @testset "calls wait for the outermost end" begin
        incoming = [0]
        value = group() do
            group(() -> (Send([1], left; dest=1); Recv!(incoming, right; source=0)))
            copy(incoming)
        end
        @test (value, incoming) == ([0], [1])
        @test group(() -> :empty) === :empty
    end

    @testset "a group that throws issues nothing" begin
        @test_refused ErrorException "mine" group(() -> (Send([1], left; dest=1); error("mine")))
        @test is_clean()

        incoming = group() do
            @test_refused ErrorException "inner" group(() -> (Send([1], left; dest=1); error("inner")))
            Send([2], left; dest=1)
            Recv!([0], right; source=0)
        end
        @test incoming == [2]

        three = [1, 2, 3]
        @test_refused UnisonoError r"nothing of the group was issued.*overlap" group() do
            Send([1], left; dest=1)
            Allreduce!(view(three, 1:2), view(three, 2:3), +, left)
        end
        @test is_clean()
    end

    @testset "buffers live until the end, and no longer" begin
        @noinline function send_temporary()
            temporary = fill(7, 100_000)
            Send(temporary, left; dest=1)
            return WeakRef(temporary)
        end
        incoming = zeros(Int, 100_000)
        reference, was_alive = group() do
            reference = send_temporary()
            GC.gc()
            Recv!(incoming, right; source=0)
            reference, reference.value !== nothing
        end
        @test was_alive
        @test all(==(7), incoming)
        GC.gc()
        @test reference.value === nothing
    end

    @testset "a buffer that moves is followed, and one that is resized is refused" begin
        moving = [0]
        group() do
            Send([5], left; dest=1)
            Recv!(moving, right; source=0)
            sizehint!(moving, 1_000_000)
        end
        @test moving == [5]
        @test_refused DimensionMismatch "resized from 1 to 0" group(() -> (Send(moving, left; dest=1); empty!(moving)))
        @test is_clean()
    end

    @testset "another task on the same thread is outside the group" begin
        incoming = [0]
        group() do
            Send([1], left; dest=1)
            @test fetch(@async is_clean())
            Recv!(incoming, right; source=0)
        end
        @test incoming == [1]
    end

    @testset "a task may change threads in a group" begin
        # A task that is scheduled again cannot come back to a thread that is kept busy.
        function change_thread()
            before, task, has_moved = Threads.threadid(), current_task(), Threads.Atomic{Bool}(false)
            occupant = Task() do
                schedule(task)
                while !has_moved[]
                    GC.safepoint()
                end
            end
            yieldto(occupant)
            has_moved[] = true
            return Threads.threadid() != before
        end
        task = Threads.@spawn group() do
            Send([3], left; dest=1)
            change_thread(), Recv!([0], right; source=0)
        end
        @test fetch(task) == (true, [3])
    end

    @testset "a destroy waits for the group" begin
        incoming = group() do
            Send([9], left; dest=1)
            destroy(left)
            Recv!([0], right; source=0)
        end
        @test incoming == [9]
        @test_refused ArgumentError "destroyed" Barrier(left)
    end
end
