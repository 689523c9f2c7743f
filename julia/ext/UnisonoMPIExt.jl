"Communicators with the ranks of an MPI communicator."
module UnisonoMPIExt

import MPI
using Unisono

function Unisono.Communicator(mpi::MPI.Comm; device=nothing)
    rank = MPI.Comm_rank(mpi)
    unique_id = MPI.bcast(rank == 0 ? id_or_failure() : nothing, mpi; root=0)
    unique_id isa UniqueID || throw(unique_id)
    return Communicator(MPI.Comm_size(mpi), rank; unique_id, device)
end

# If rank 0 threw, the others would wait in MPI for ever.
function id_or_failure()
    try
        return UniqueID()
    catch failure
        return failure
    end
end

end
