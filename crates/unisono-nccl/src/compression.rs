//! Calls that ask for compression, and communicators' roles.

use std::ffi::c_int;

use unisono_runtime::{Caller, Role};
use unisono_types::Collective::{AllGather, AllReduce, AllToAll, ReduceScatter};

use crate::abi::{self, RawStream};
use crate::collectives::Manner::Compressed;
use crate::collectives::{Buffer, NONE, run, transfer};
use crate::handle::Handle;
use crate::status::Failure;
use crate::{export, group};

/// As the header numbers them.
const ROLES: [Option<Role>; 4] = [None, Some(Role::Data), Some(Role::Tensor), Some(Role::Pipeline)];

export! {
    #[twin(false)]
    fn unisonoAllReduceCompressed(input: Buffer, output: Buffer, count: usize, data_type: c_int, op: c_int, comm: Handle, stream: RawStream) {
        run(AllReduce, [input, output], (count, data_type), [op, NONE], (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoReduceScatterCompressed(input: Buffer, output: Buffer, count: usize, data_type: c_int, op: c_int, comm: Handle, stream: RawStream) {
        run(ReduceScatter, [input, output], (count, data_type), [op, NONE], (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoAllGatherCompressed(input: Buffer, output: Buffer, count: usize, data_type: c_int, comm: Handle, stream: RawStream) {
        run(AllGather, [input, output], (count, data_type), [NONE; 2], (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoAlltoAllCompressed(input: Buffer, output: Buffer, count: usize, data_type: c_int, comm: Handle, stream: RawStream) {
        run(AllToAll, [input, output], (count, data_type), [NONE; 2], (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoSendCompressed(input: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        transfer(Caller::send, (input, count, data_type), peer, (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoRecvCompressed(output: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        transfer(Caller::recv, (output, count, data_type), peer, (comm, stream), Compressed)
    }

    #[twin(false)]
    fn unisonoCommSetRole(comm: Handle, role: c_int) {
        let unknown = || Failure::argument(format_args!("`role` is {role}, but the roles are 0 to 3"));
        let role = *ROLES.get(role as usize).ok_or_else(unknown)?;
        if group::is_open() {
            return Err(Failure::usage("a role cannot be set inside a group"));
        }
        comm.hold()?.comm.set_role(role);
        Ok(())
    }

    #[twin(false)]
    fn unisonoCommGetRole(comm: Handle, role: *mut c_int) {
        let own = comm.hold()?.comm.role();
        abi::write("role", role, ROLES.iter().position(|&it| it == own).unwrap_or(0) as c_int)
    }
}
