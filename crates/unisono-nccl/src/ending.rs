//! The ways in which a communicator ends. A null one is ignored, as in NCCL.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use unisono_runtime::Communicator;

use crate::chore::Chore;
use crate::handle::{Handle, Held};
use crate::rank::Phase;
use crate::status::{Failure, Outcome};
use crate::{export, group};

/// Kernels end within milliseconds of a failure, unless other work holds up their stream.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(5);

export! {
    fn ncclCommFinalize(comm: Handle) {
        if comm == Handle::NULL {
            return Ok(());
        }
        comm.hold()?.check_open().map_err(Failure::argument)?;
        let finalize = move || {
            let mut rank = comm.await_turn()?;
            rank.phase = Phase::Finalized;
            await_rest(&rank.comm);
            Ok(rank.comm.control().failure()?)
        };
        Chore::new(comm.profile()?, finalize).submit()
    }

    fn ncclCommRevoke(comm: Handle, flags: c_int) {
        if comm == Handle::NULL {
            return Ok(());
        }
        if flags != 0 {
            return Err(Failure::argument(format_args!("{flags} is no flag of ncclCommRevoke")));
        }
        let profile = comm.profile()?;
        // Another thread may be in the very call that this is to end.
        comm.try_hold().map_or(Ok(()), |rank| rank.check_open()).map_err(Failure::argument)?;
        profile.revoke()?;
        let quiesce = move || {
            let mut rank = comm.await_turn()?;
            rank.phase = Phase::Revoked;
            await_rest(&rank.comm);
            Ok(())
        };
        Chore::new(profile, quiesce).submit()
    }

    fn ncclCommDestroy(comm: Handle) {
        if comm == Handle::NULL {
            return Ok(());
        }
        let profile = comm.profile()?;
        if crate::lock(&profile.failure).is_none() {
            profile.facts()?;
        }
        // Nobody could ask a destroyed communicator whether it is done, so this always waits.
        if group::is_open() {
            group::destroy_at_end(comm);
            return Ok(());
        }
        destroy(comm)
    }

    fn ncclCommAbort(comm: Handle) {
        if comm == Handle::NULL {
            return Ok(());
        }
        let profile = comm.close()?;
        if let Some(rank) = comm.try_hold().map(Held::take) {
            // Programs also end this way when all is well, and peers may be finishing their last call.
            if !rank.comm.is_at_rest() || rank.comm.is_in_graphs() || profile.chores.load(Relaxed) > 0 {
                rank.comm.control().abort();
            }
            await_rest(&rank.comm);
            return Ok(());
        }
        profile.control().into_iter().for_each(|control| control.abort());
        // The call that has the rank ends now, but may have to wait for the rest of its group.
        let (done, ended) = mpsc::channel::<()>();
        let disposal = std::thread::Builder::new().name("unisono-leave".into()).spawn(move || {
            dispose(comm);
            drop(done);
        });
        match disposal {
            Ok(_) => _ = ended.recv_timeout(PATIENCE_AFTER_FAILURE),
            Err(_) => dispose(comm),
        }
        Ok(())
    }
}

pub(crate) fn destroy(comm: Handle) -> Outcome {
    // While it waits, another thread can still abort it.
    if let Ok(rank) = comm.await_turn() {
        await_rest(&rank.comm);
    }
    if comm.close().is_ok() {
        dispose(comm);
    }
    Ok(())
}

/// Returns when its calls have ended, which they do at their deadline if not before.
pub(crate) fn await_rest(comm: &Communicator) {
    let (started, control, mut failed) = (Instant::now(), comm.control(), None);
    while !comm.is_at_rest() {
        if control.failure().is_err()
            && failed.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AFTER_FAILURE
        {
            return;
        }
        std::thread::sleep((started.elapsed() / 8).min(Duration::from_millis(2)));
    }
}

fn dispose(comm: Handle) {
    if let Some(rank) = comm.take_rank() {
        await_rest(&rank.comm);
    }
}
