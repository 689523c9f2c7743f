# One of three ranks. The last is killed, and the others go on without it.

using Test
using Unisono

comm = Communicator()
own = Unisono.rank(comm)
@test Unisono.Allreduce!(fill(own + 1, 300_000), +, comm) == fill(6, 300_000)

# Rank 2 stays until the others have finished that call.
if own == 2
    foreach(source -> Unisono.Recv!([0], comm; source), 0:1)
    @ccall raise(Base.SIGKILL::Cint)::Cint
end
Unisono.Send([0], comm; dest=2)

@test_throws r"ncclRemoteError.*rank 2 " Unisono.Allreduce!([1], +, comm)
survivors = Unisono.shrink(comm, [2])
@test Unisono.Allreduce!([own + 1], +, survivors) == [3]
