//! Puts, signals and waits for them.

use std::ffi::{c_int, c_uint};

use unisono_runtime::OneSided;

use crate::abi::{self, RawStream};
use crate::collectives::Buffer;
use crate::export;
use crate::group::{self, Entry};
use crate::handle::{Handle, Held};
use crate::rank::{Token, region};
use crate::status::{Failure, Outcome};

/// `ncclWaitSignalDesc_t`
#[repr(C)]
struct Awaited {
    count: c_int,
    peer: c_int,
    signal: c_int,
    context: c_int,
}

export! {
    fn ncclPutSignal(
        input: Buffer, count: usize, data_type: c_int, peer: c_int, window: Token, offset: usize,
        signal: c_int, context: c_int, flags: c_uint, comm: Handle, stream: RawStream,
    ) {
        check_reserved(signal, context, flags)?;
        let rank = comm.hold()?;
        let source = region(input, abi::bytes(count, 1, abi::data_type(data_type)?)?, &None);
        let put = OneSided::Put { source, window: rank.window(window)?.clone(), offset };
        submit(rank, put, peer, stream)
    }

    fn ncclSignal(peer: c_int, signal: c_int, context: c_int, flags: c_uint, comm: Handle, stream: RawStream) {
        check_reserved(signal, context, flags)?;
        submit(comm.hold()?, OneSided::Signal, peer, stream)
    }

    fn ncclWaitSignal(count: c_int, all: *const Awaited, comm: Handle, stream: RawStream) {
        let all = abi::slice("signalDescs", all, abi::natural("nDesc", count)?)?;
        if all.is_empty() {
            return Err(Failure::argument("`nDesc` is 0, so there is nothing to wait for"));
        }
        let wait = |it: &Awaited| Ok::<_, Failure>(OneSided::Wait(abi::natural("opCnt", it.count)? as u32));
        // All first, so that a wrong one leaves no signal taken.
        for it in all {
            check_reserved(it.signal, it.context, 0)?;
            comm.hold()?.comm.check_one_sided(&wait(it)?, abi::natural("peer", it.peer)?)?;
        }
        all.iter().try_for_each(|it| submit(comm.hold()?, wait(it)?, it.peer, stream))
    }
}

fn check_reserved(signal: c_int, context: c_int, flags: c_uint) -> Outcome {
    if (signal, context, flags) != (0, 0, 0) {
        return Err(Failure::argument(format_args!(
            "`sigIdx`, `ctx` and `flags` are {signal}, {context} and {flags}, but must be 0"
        )));
    }
    Ok(())
}

/// # Safety
/// As for [`group::submit`](crate::group::submit).
unsafe fn submit(rank: Held, call: OneSided, peer: c_int, stream: RawStream) -> Outcome {
    let peer = abi::natural("peer", peer)?;
    rank.comm.check_one_sided(&call, peer)?;
    // SAFETY: the caller's pointers are valid for as long as NCCL demands.
    unsafe {
        let stream = rank.stream(stream);
        group::submit(rank, Entry::OneSided(call, peer, stream))
    }
}
