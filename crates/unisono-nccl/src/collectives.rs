//! Collectives with one count, sends and receives.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use unisono_runtime::{Buffers, Request};
use unisono_types::Collective::{self, *};

use crate::abi::{self, RawStream};
use crate::config::CallConfig;
use crate::export;
use crate::group::{self, Entry};
use crate::handle::Handle;
use crate::rank::region;
use crate::status::Outcome;

pub(crate) type Buffer = *const c_void;

/// `ncclSum`, and rank 0: what stands in where a collective has no operator or no root.
const NONE: c_int = 0;

/// Exports a collective, and its form with a configuration.
macro_rules! collectives {
    ($($collective:ident: $plain:ident, $configured:ident($($extra:ident),*) => $choices:expr;)*) => {
        export! {$(
            fn $plain(input: Buffer, output: Buffer, count: usize, data_type: c_int, $($extra: c_int,)* comm: Handle, stream: RawStream) {
                run($collective, [input, output], (count, data_type), $choices, (comm, stream), null())
            }

            fn $configured(
                input: Buffer, output: Buffer, count: usize, data_type: c_int, $($extra: c_int,)*
                comm: Handle, stream: RawStream, config: *const CallConfig,
            ) {
                run($collective, [input, output], (count, data_type), $choices, (comm, stream), config)
            }
        )*}
    };
}

collectives! {
    AllReduce: ncclAllReduce, ncclAllReduceConfig(op) => [op, NONE];
    ReduceScatter: ncclReduceScatter, ncclReduceScatterConfig(op) => [op, NONE];
    Reduce: ncclReduce, ncclReduceConfig(op, root) => [op, root];
    Broadcast: ncclBroadcast, ncclBroadcastConfig(root) => [NONE, root];
    Gather: ncclGather, ncclGatherConfig(root) => [NONE, root];
    Scatter: ncclScatter, ncclScatterConfig(root) => [NONE, root];
    AllGather: ncclAllGather, ncclAllGatherConfig() => [NONE, NONE];
    AllToAll: ncclAlltoAll, ncclAlltoAllConfig() => [NONE, NONE];
}

export! {
    fn ncclBcast(buffer: Buffer, count: usize, data_type: c_int, root: c_int, comm: Handle, stream: RawStream) {
        run(Broadcast, [buffer; 2], (count, data_type), [NONE, root], (comm, stream), null())
    }

    fn ncclSend(input: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        let (rank, data_type) = (comm.hold()?, abi::data_type(data_type)?);
        let input = region(input, abi::bytes(count, 1, data_type)?, &rank.stream(stream));
        let call = rank.comm.caller().send(data_type.into(), input, abi::natural("peer", peer)?)?;
        group::submit(rank, call.into())
    }

    fn ncclRecv(output: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        let (rank, data_type) = (comm.hold()?, abi::data_type(data_type)?);
        let output = region(output, abi::bytes(count, 1, data_type)?, &rank.stream(stream));
        let call = rank.comm.caller().recv(data_type.into(), output, abi::natural("peer", peer)?)?;
        group::submit(rank, call.into())
    }

    #[twin(false)]
    fn unisonoBarrier(comm: Handle, stream: RawStream) {
        let rank = comm.hold()?;
        let call = rank.comm.caller().barrier(rank.stream(stream));
        group::submit(rank, call.into())
    }
}

#[inline(always)]
unsafe fn run(
    collective: Collective,
    [input, output]: [Buffer; 2],
    (count, data_type): (usize, c_int),
    [op, root]: [c_int; 2],
    (comm, stream): (Handle, RawStream),
    config: *const CallConfig,
) -> Outcome {
    let (rank, data_type) = (comm.hold()?, abi::data_type(data_type)?);
    rank.check_open()?;
    let segments = |is_whole: bool| if is_whole { rank.comm.ranks() } else { 1 };
    let input_bytes = abi::bytes(
        count,
        segments(matches!(collective, Scatter | ReduceScatter | AllToAll)),
        data_type,
    )?;
    let output_bytes = abi::bytes(
        count,
        segments(matches!(collective, Gather | AllGather | AllToAll)),
        data_type,
    )?;
    // SAFETY: the caller's pointers are valid for as long as NCCL demands.
    unsafe {
        let ((op, scalar_address), stream) = (rank.operator(op, data_type)?, rank.stream(stream));
        let buffers = Buffers::Two(
            region(input, input_bytes, &stream),
            region(output, output_bytes, &stream),
        );
        let request = Request {
            collective,
            item: data_type.into(),
            buffers,
            op,
            root: abi::natural("root", root)?,
        };
        if scalar_address.is_none() && config.is_null() && !group::is_open() {
            return Ok(rank.comm.run_request(request)?);
        }
        let event =
            if config.is_null() { std::ptr::null_mut() } else { CallConfig::launch_event(config)? };
        let mut call = rank.comm.caller().collective(request)?;
        call.scalar_address = scalar_address;
        group::submit(rank, Entry::Call(call, event))
    }
}
