//! Collectives with one count, sends and receives.

use std::ffi::{c_int, c_void};

use unisono_runtime::{Buffers, Call, Caller, ItemType, Region, Request};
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
pub(crate) const NONE: c_int = 0;

/// Which of a call's functions was used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Plain,
    /// The pointer may be null.
    Configured(*const CallConfig),
    Compressed,
}

/// Exports a collective, and its form with a configuration.
macro_rules! collectives {
    ($($collective:ident: $plain:ident, $configured:ident($($extra:ident),*) => $choices:expr;)*) => {
        export! {$(
            fn $plain(input: Buffer, output: Buffer, count: usize, data_type: c_int, $($extra: c_int,)* comm: Handle, stream: RawStream) {
                run($collective, [input, output], (count, data_type), $choices, (comm, stream), Manner::Plain)
            }

            fn $configured(
                input: Buffer, output: Buffer, count: usize, data_type: c_int, $($extra: c_int,)*
                comm: Handle, stream: RawStream, config: *const CallConfig,
            ) {
                run($collective, [input, output], (count, data_type), $choices, (comm, stream), Manner::Configured(config))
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
        run(Broadcast, [buffer; 2], (count, data_type), [NONE, root], (comm, stream), Manner::Plain)
    }

    fn ncclSend(input: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        transfer(Caller::send, (input, count, data_type), peer, (comm, stream), Manner::Plain)
    }

    fn ncclRecv(output: Buffer, count: usize, data_type: c_int, peer: c_int, comm: Handle, stream: RawStream) {
        transfer(Caller::recv, (output, count, data_type), peer, (comm, stream), Manner::Plain)
    }

    #[twin(false)]
    fn unisonoBarrier(comm: Handle, stream: RawStream) {
        let rank = comm.hold()?;
        let call = rank.comm.caller().barrier(rank.stream(stream));
        group::submit(rank, call.into())
    }
}

/// # Safety
/// As for [`group::submit`], for the operator's scalar too. A configuration is null or valid.
#[inline(always)]
pub(crate) unsafe fn run(
    collective: Collective,
    [input, output]: [Buffer; 2],
    (count, data_type): (usize, c_int),
    [op, root]: [c_int; 2],
    (comm, stream): (Handle, RawStream),
    manner: Manner,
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
        if scalar_address.is_none() && manner == Manner::Plain && !group::is_open() {
            return Ok(rank.comm.run_request(request)?);
        }
        let event = match manner {
            Manner::Configured(config) if !config.is_null() => CallConfig::launch_event(config)?,
            _ => std::ptr::null_mut(),
        };
        let mut call = rank.comm.caller().collective(request)?;
        (call.scalar_address, call.is_explicit) = (scalar_address, manner == Manner::Compressed);
        group::submit(rank, Entry::Call(call, event))
    }
}

/// A send or a receive.
///
/// # Safety
/// As for [`group::submit`].
#[inline(always)]
pub(crate) unsafe fn transfer(
    check: fn(Caller, ItemType, Region, usize) -> unisono_types::Result<Call>,
    (buffer, count, data_type): (Buffer, usize, c_int),
    peer: c_int,
    (comm, stream): (Handle, RawStream),
    manner: Manner,
) -> Outcome {
    let (rank, data_type) = (comm.hold()?, abi::data_type(data_type)?);
    // SAFETY: the caller's pointers are valid for as long as NCCL demands.
    unsafe {
        let buffer = region(buffer, abi::bytes(count, 1, data_type)?, &rank.stream(stream));
        let call =
            check(rank.comm.caller(), data_type.into(), buffer, abi::natural("peer", peer)?)?;
        group::submit(rank, Call { is_explicit: manner == Manner::Compressed, ..call }.into())
    }
}
