# Each rank in turn needs Julia's event loop while the others wait for it.

using Test
using Unisono

function take_turns(own, unique_id)
    own == 2 && sleep(0.05)
    Communicator(3, own; unique_id) do comm
        return sum(1:60) do turn
            sleep(0.001 * mod(own + turn, 3))
            data = [1]
            call() = Unisono.Allreduce!(data, +, comm)
            only(isodd(turn) ? call() : Unisono.group(call))
        end
    end
end

let unique_id = UniqueID(), sums = zeros(Int, 3)
    Threads.@threads :static for own in 0:2
        sums[own+1] = take_turns(own, unique_id)
    end
    @test sums == [180, 180, 180]
end

let unique_id = UniqueID()
    others = [Threads.@spawn take_turns(own, unique_id) for own in 1:2]
    @test [take_turns(0, unique_id); fetch.(others)] == [180, 180, 180]
end
