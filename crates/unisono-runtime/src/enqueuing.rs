//! Puts the calls of several communicators on their streams, from a thread that may drive several ranks.

use std::collections::BTreeMap;
use std::panic::resume_unwind;

use rustc_hash::{FxHashMap, FxHashSet};
use unisono_device::{Platform, RawStream};
use unisono_types::{Error, Result};

use crate::gpu::Batch;
use crate::island::Commission;

/// `cudaStreamPerThread`, which is another stream on every thread. Other runtimes have the same.
const PER_THREAD: RawStream = RawStream(2);
/// `cudaStreamLegacy`.
const LEGACY: RawStream = RawStream(1);

/// One communicator's calls.
pub(crate) enum OnStream<'a> {
    Kernels(Batch),
    /// `None` once it is enqueued.
    Island(Option<Commission<'a>>),
}

/// Where one communicator's calls go.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) device: (Platform, usize),
    pub(crate) stream: RawStream,
    /// The same for all ranks of a communicator. `None` if our kernels run it.
    pub(crate) island_job: Option<u64>,
}

impl OnStream<'_> {
    fn place(&self) -> Option<Place> {
        match self {
            Self::Kernels(batch) => Some(Place {
                device: (Platform::Cuda, batch.stream().device().ordinal()),
                stream: RawStream(batch.stream().as_raw().addr()),
                island_job: None,
            }),
            Self::Island(commission) => commission.as_ref()?.place(),
        }
    }
}

impl Place {
    /// The default stream has two names.
    fn queue(&self) -> ((Platform, usize), usize) {
        (self.device, if self.stream == LEGACY { 0 } else { self.stream.0 })
    }
}

/// What one thread enqueues.
struct Lane {
    device: (Platform, usize),
    jobs: FxHashSet<u64>,
}

/// A stream goes to the first lane of its device that has no rank of any of its jobs. So a rank's
/// calls for several jobs keep their order, which NCCL needs.
fn join_lane(lanes: &mut Vec<Lane>, device: (Platform, usize), jobs: &FxHashSet<u64>) -> usize {
    let has_room = |lane: &Lane| lane.device == device && lane.jobs.is_disjoint(jobs);
    let lane = lanes.iter().position(has_room).unwrap_or_else(|| {
        lanes.push(Lane { device, jobs: FxHashSet::default() });
        lanes.len() - 1
    });
    lanes[lane].jobs.extend(jobs);
    lane
}

/// The lane of each place. `None` if all stay on the caller's thread.
fn lanes(places: &[Place]) -> Option<Vec<usize>> {
    if places.iter().any(|it| it.stream == PER_THREAD) {
        return None;
    }
    let mut jobs = FxHashMap::<_, FxHashSet<u64>>::default();
    for place in places {
        jobs.entry(place.queue()).or_default().extend(place.island_job);
    }
    let (mut lanes, mut joined) = (Vec::new(), FxHashMap::default());
    let lane_of = |place: &Place| {
        let join = |queue: &_| join_lane(&mut lanes, place.device, &jobs[queue]);
        *joined.entry(place.queue()).or_insert_with_key(join)
    };
    let of_places = places.iter().map(lane_of).collect();
    (lanes.len() > 1).then_some(of_places)
}

/// A vendor's library may block a call until its peers have made theirs, so with one, each device
/// gets a thread, or several if ranks of one job share it. Within a thread, calls keep their order.
///
/// # Safety
/// The buffers must be valid for as long as their streams, or graphs made from those, use them.
pub(crate) unsafe fn enqueue_together(mut all: Vec<OnStream<'_>>) -> Result<()> {
    let has_island = all.iter().any(|it| matches!(it, OnStream::Island(_)));
    let places = || all.iter().map(OnStream::place).collect::<Option<Vec<_>>>();
    let Some(lanes) = has_island.then(places).flatten().and_then(|it| lanes(&it)) else {
        // SAFETY: the caller's contract.
        return unsafe { enqueue_in_turns(&mut all) };
    };
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    lanes.into_iter().zip(all).for_each(|(lane, it)| shares.entry(lane).or_default().push(it));
    std::thread::scope(|scope| {
        let spawn = |share| {
            // SAFETY: the caller's contract.
            std::thread::Builder::new().spawn_scoped(scope, || unsafe { enqueue_in_turns(share) })
        };
        let threads: Vec<_> = shares.values_mut().map(Vec::as_mut_slice).map(spawn).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a device, a stream and a job, where 0 stands for our kernels.
    fn lanes_of(places: &[(usize, usize, u64)]) -> Option<Vec<usize>> {
        let place = |&(device, stream, job)| Place {
            device: (Platform::Cuda, device),
            stream: RawStream(stream),
            island_job: (job != 0).then_some(job),
        };
        lanes(&places.iter().map(place).collect::<Vec<_>>())
    }

    #[test]
    fn the_jobs_of_a_device_keep_their_order() {
        assert_eq!(lanes_of(&[(0, 10, 1), (0, 11, 2)]), None);
        let two_jobs = [(0, 10, 1), (1, 20, 1), (0, 11, 2), (1, 21, 2)];
        assert_eq!(lanes_of(&two_jobs), Some(vec![0, 1, 0, 1]));
    }

    #[test]
    fn ranks_that_share_a_device_get_a_thread_each() {
        let shared = [(0, 10, 1), (0, 11, 1), (0, 11, 2), (1, 20, 1), (1, 21, 2)];
        assert_eq!(lanes_of(&shared), Some(vec![0, 1, 1, 2, 2]));
        let own_streams = [(0, 10, 1), (0, 11, 1), (0, 12, 2), (0, 13, 2), (0, 14, 0)];
        assert_eq!(lanes_of(&own_streams), Some(vec![0, 1, 0, 1, 0]));
        let crossed = [(0, 10, 1), (0, 11, 1), (0, 12, 2), (0, 10, 2)];
        assert_eq!(lanes_of(&crossed), Some(vec![0, 1, 1, 0]));
    }

    #[test]
    fn the_default_stream_is_one_by_either_name() {
        assert_eq!(lanes_of(&[(0, 0, 1), (0, LEGACY.0, 1)]), None);
    }

    #[test]
    fn a_threads_own_stream_keeps_all_on_that_thread() {
        assert_eq!(lanes_of(&[(0, PER_THREAD.0, 1), (1, 20, 1)]), None);
    }
}
