//! Puts the calls of several communicators on their streams, from a thread that may drive several ranks.

use std::panic::resume_unwind;

use unisono_device::{Platform, RawStream};
use unisono_types::{Error, Result};

use crate::gpu::Batch;
use crate::island::Commission;

/// `cudaStreamPerThread`, which is another stream on every thread. Other runtimes have the same.
const PER_THREAD: RawStream = RawStream(2);

/// One communicator's calls.
pub(crate) enum OnStream<'a> {
    Kernels(Batch),
    /// `None` once it is enqueued.
    Island(Option<Commission<'a>>),
}

impl OnStream<'_> {
    fn place(&self) -> Option<((Platform, usize), RawStream)> {
        match self {
            Self::Kernels(batch) => {
                let stream = batch.stream();
                Some((
                    (Platform::Cuda, stream.device().ordinal()),
                    RawStream(stream.as_raw().addr()),
                ))
            }
            Self::Island(commission) => commission.as_ref()?.place(),
        }
    }
}

/// A vendor's library may block a call until its peers have made theirs, so with one, each device
/// gets a thread. What is for the same device keeps its order.
///
/// # Safety
/// The buffers must be valid for as long as their streams, or graphs made from those, use them.
pub(crate) unsafe fn enqueue_together(mut all: Vec<OnStream<'_>>) -> Result<()> {
    let device = |it: &OnStream<'_>| it.place().map(|it| it.0);
    let needs_threads = all.iter().any(|it| matches!(it, OnStream::Island(_)))
        && all.iter().any(|it| device(it) != device(&all[0]))
        && all.iter().all(|it| it.place().is_some_and(|it| it.1 != PER_THREAD));
    if !needs_threads {
        // SAFETY: the caller's contract.
        return unsafe { enqueue_in_turns(&mut all) };
    }
    all.sort_by_key(|it| device(it).map(|(platform, number)| (platform as u8, number)));
    std::thread::scope(|scope| {
        let shares: Vec<_> =
            all.chunk_by_mut(|first, second| device(first) == device(second)).collect();
        let spawn = |share| {
            // SAFETY: the caller's contract.
            std::thread::Builder::new().spawn_scoped(scope, || unsafe { enqueue_in_turns(share) })
        };
        let threads: Vec<_> = shares.into_iter().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            let joined = thread.map_err(|cause| Error::system("start a thread", cause))?.join();
            joined.unwrap_or_else(|panic| resume_unwind(panic))
        })
    })
}

/// The driver blocks once a stream is far ahead of the ranks that it awaits. One failure does not
/// hold back the rest, since those already enqueued wait for them.
///
/// # Safety
/// As for [`enqueue_together`].
unsafe fn enqueue_in_turns(all: &mut [OnStream<'_>]) -> Result<()> {
    let steps =
        |it: &OnStream<'_>| if let OnStream::Kernels(batch) = it { batch.steps() } else { 1 };
    let mut outcome = Ok(());
    for step in 0..all.iter().map(steps).max().unwrap_or(0) {
        for share in all.iter_mut().filter(|it| step < steps(it)) {
            // SAFETY: the caller's contract.
            outcome = outcome.and(unsafe {
                match share {
                    OnStream::Kernels(batch) => batch.enqueue_steps(step..step + 1),
                    OnStream::Island(commission) => commission.take().map_or(Ok(()), |it| it.run()),
                }
            });
        }
    }
    outcome
}
