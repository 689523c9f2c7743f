//! Puts, signals and waits on a stream.

use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use unisono_device::kernel::SignalJob;
use unisono_device::{PinnedMemory, Stream};
use unisono_transport::{Errand, Monitor, Waiter};
use unisono_types::{Rank, Result};

use super::GpuExecutor;
use crate::diagnosis::Stall;
use crate::membership::Membership;
use crate::memory::Destination;

#[derive(Default)]
pub(super) struct Signalling {
    /// What a put passes through on its way to a courier.
    bounce: OnceCell<Arc<PinnedMemory>>,
    is_watched: Cell<bool>,
}

/// What a thread of the driver sends when the stream gets there.
struct Dispatch {
    membership: Arc<Membership>,
    peer: Rank,
    errand: Errand,
    /// The bounce buffer, which is not freed while a stream or a graph may use it.
    payload: usize,
    has_sequel: bool,
    is_in_graph: bool,
}

impl GpuExecutor {
    /// Allocates what puts through a courier need, which is better not left until kernels wait.
    pub(crate) fn prepare_for_couriers(&self) -> Result<&Arc<PinnedMemory>> {
        let bounce = &self.signalling.bounce;
        if let Some(bounce) = bounce.get() {
            return Ok(bounce);
        }
        let memory = PinnedMemory::allocate(&self.device, Errand::MOST_BYTES / size_of::<u64>())?;
        Ok(bounce.get_or_init(|| memory.into()))
    }

    /// # Safety
    /// The source must be valid for as long as the stream, or a graph made from it, uses it.
    pub(crate) unsafe fn put(
        &self,
        stream: &Stream,
        (source, bytes): (u64, usize),
        peer: Rank,
        destination: Destination,
    ) -> Result<()> {
        let (turns, anchor) = (&self.footing.turns, self.footing.anchor.clone());
        let (key, offset) = match destination {
            Destination::Mapped(address, owner) => {
                // SAFETY: the caller's contract, and the window has that many bytes there.
                let copy = || unsafe { stream.copy(address as u64, source, bytes) };
                return turns.take(stream, &[anchor, owner], copy);
            }
            Destination::ByCourier { key, offset } => (key, offset),
        };
        let bounce = self.prepare_for_couriers()?;
        let send_part = |start: usize| {
            let part = (bytes - start).min(Errand::MOST_BYTES);
            // SAFETY: as above, and the stream waits for each part to leave before the next.
            unsafe { stream.copy(bounce.address(), source + start as u64, part)? };
            let errand = Errand::Put { key, offset: offset + start, bytes: part };
            self.dispatch(stream, peer, errand, start + part < bytes)
        };
        let parts = || (0..bytes).step_by(Errand::MOST_BYTES).try_for_each(send_part);
        turns.take(stream, &[anchor, bounce.clone()], parts)
    }

    pub(crate) fn signal(&self, stream: &Stream, peer: Rank) -> Result<()> {
        let membership = &self.footing.turns.membership;
        if membership.is_remote(peer) {
            return self.enqueue(stream, || self.dispatch(stream, peer, Errand::Signal, false));
        }
        let signals = membership.region.signals(membership.hosts.seat_of(peer));
        let raised = self.on_board(&signals.raised[membership.rank]);
        self.launch(stream, SignalJob { raised, ..SignalJob::default() })
    }

    pub(crate) fn wait_for_signals(&self, stream: &Stream, peer: Rank, count: u32) -> Result<()> {
        let membership = &self.footing.turns.membership;
        if !self.signalling.is_watched.get() {
            watch(membership)?;
            self.signalling.is_watched.set(true);
        }
        let signals = membership.region.signals(membership.seat);
        let [raised, taken, awaited] =
            [&signals.raised[peer], &signals.taken[peer], signals.awaited]
                .map(|it| self.on_board(it));
        self.launch(
            stream,
            SignalJob { raised, taken, awaited, failed: 0, count, peer: peer as u32 },
        )
    }

    fn on_board(&self, word: &AtomicU32) -> u64 {
        self.footing.board + self.footing.turns.membership.region.offset_of(word) as u64
    }

    fn launch(&self, stream: &Stream, job: SignalJob) -> Result<()> {
        let job = SignalJob { failed: self.footing.board, ..job };
        // SAFETY: the board stays pinned while any stream has work, or any graph holds the anchor.
        self.enqueue(stream, || unsafe { job.launch(&self.footing.kernels, stream) })
    }

    fn enqueue(&self, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.footing.turns.take(stream, std::slice::from_ref(&self.footing.anchor), work)
    }

    fn dispatch(
        &self,
        stream: &Stream,
        peer: Rank,
        errand: Errand,
        has_sequel: bool,
    ) -> Result<()> {
        let bounce = self.signalling.bounce.get();
        let dispatch = Arc::new(Dispatch {
            membership: self.footing.turns.membership.clone(),
            peer,
            errand,
            payload: bounce.map_or(0, |it| it.words().as_ptr().expose_provenance()),
            has_sequel,
            is_in_graph: stream.is_capturing()?,
        });
        stream.keep_alive([dispatch.clone() as _])?;
        // The call may run, and let go of this, before the driver has returned.
        let left_for_call = (!dispatch.is_in_graph).then(|| dispatch.clone());
        // SAFETY: a graph holds the dispatch for all its replays, or else it is left for the one call.
        unsafe { stream.call_on_host(send, Arc::as_ptr(&dispatch).expose_provenance()) }?;
        let _ = ManuallyDrop::new(left_for_call);
        Ok(())
    }
}

/// CUDA forbids a callback to wait for later work, and this waits for couriers, which copy to GPUs.
/// Should the driver put such a copy behind it, `deliver` fails at its deadline and frees the stream.
extern "C" fn send(dispatch: *mut c_void) {
    let dispatch = dispatch.cast::<Dispatch>().cast_const();
    // SAFETY: its graph holds it, or else its one reference was left for this call.
    let dispatch = ManuallyDrop::new(unsafe { Arc::from_raw(dispatch) });
    let payload = match dispatch.errand {
        // SAFETY: the stream has just filled that much of the bounce buffer.
        Errand::Put { bytes, .. } => unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(dispatch.payload), bytes)
        },
        _ => &[],
    };
    // A failure is on the board, where the stream's owner finds it.
    let _ =
        dispatch.membership.deliver(dispatch.peer, dispatch.errand, payload, dispatch.has_sequel);
    if !dispatch.is_in_graph {
        drop(ManuallyDrop::into_inner(dispatch));
    }
}

/// Keeps the deadline of the kernel's waits. It runs on the monitor, and ends with the membership.
fn watch(membership: &Arc<Membership>) -> Result<()> {
    let (watched, mut stall) = (Arc::downgrade(membership), Stall::default());
    Monitor::get()?.repeat(Waiter::NAP, move || {
        let Some(membership) = watched.upgrade() else { return false };
        let awaited = membership.region.signals(membership.seat).awaited.load(Relaxed);
        let peer = (awaited as Rank).checked_sub(1);
        peer.is_none_or(|peer| membership.check_signal_stall(&mut stall, peer).is_ok())
    });
    Ok(())
}
