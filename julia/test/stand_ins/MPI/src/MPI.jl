"Stands in for what the extension uses of MPI.jl, with threads as ranks."
module MPI

struct Comm
    rank::Int
    inboxes::Vector{Channel{Any}}
end

function world(ranks)
    inboxes = [Channel{Any}(1) for _ in 1:ranks]
    return [Comm(rank, inboxes) for rank in 0:ranks-1]
end

Comm_rank(comm::Comm) = comm.rank
Comm_size(comm::Comm) = length(comm.inboxes)

function bcast(object, comm::Comm; root)
    comm.rank == root && foreach(inbox -> put!(inbox, object), comm.inboxes)
    return take!(comm.inboxes[comm.rank+1])
end

end
