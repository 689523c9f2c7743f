//! Plays the proxy, with a bound on every wait so that a faulty kernel fails its test.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use unisono_codec::Format;
use unisono_device::kernel::{CodingMover, Kernels, MoveJob, MoveLauncher, MoveQueue};
use unisono_device::{PinnedMemory, Stream};
use unisono_transport::Station;
use unisono_types::Result;

use crate::rig::on_gpu;

const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_TEST: Duration = Duration::from_secs(60);

/// The side of the thread that makes calls.
pub(crate) struct Caller<'a> {
    pub stream: &'a Stream,
    launcher: MoveLauncher,
    failed: &'a PinnedMemory,
}

impl Caller<'_> {
    pub(crate) fn launch(&self, request: u64, blocks: u32) -> Result<()> {
        // SAFETY: all launches are on one stream, and `failed` is not freed while that is busy.
        unsafe { self.launcher.launch(self.stream, request, blocks) }
    }

    pub(crate) fn fail(&self) {
        self.failed.words()[0].store(1, SeqCst);
    }

    pub(crate) fn await_exit(&self) -> Result<()> {
        let end = self.stream.record()?;
        wait_for("the kernel's exit", || end.is_done().unwrap().then_some(()));
        self.stream.synchronize()
    }
}

pub(crate) struct Proxy {
    pub queue: MoveQueue,
}

impl Proxy {
    pub(crate) fn await_request(&mut self) -> u64 {
        wait_for("a request", || self.queue.take_request())
    }

    /// # Safety
    /// As for [`MoveQueue::post`].
    pub(crate) unsafe fn post(&mut self, job: &MoveJob<'_>) {
        // SAFETY: the caller's contract.
        wait_for("room in the ring", || unsafe { self.queue.post(job) }.then_some(()));
    }

    pub(crate) fn await_idle(&mut self) {
        wait_for("the moves", || self.queue.is_idle().then_some(()));
    }
}

fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < LONGEST_WAIT, "waited {LONGEST_WAIT:?} for {what}");
        std::hint::spin_loop();
    }
}

/// Runs `test` with a new queue, and leaves no kernel behind however it ends.
pub(crate) fn with_mover(test: impl FnOnce(&Caller<'_>, &mut Proxy) -> Result<()>) {
    with_mover_for(&[], test);
}

/// As [`with_mover`], with the codecs of these formats if there are any.
pub(crate) fn with_mover_for(
    formats: &[Format],
    test: impl FnOnce(&Caller<'_>, &mut Proxy) -> Result<()>,
) {
    on_gpu(|rig| {
        let (device, stream) = (&rig.device, &rig.stream);
        let failed = &PinnedMemory::allocate(device, 1)?;
        let (launcher, queue) = if formats.is_empty() {
            let kernels = Kernels::of(device, Station::DEVICE_LAYOUT)?;
            MoveQueue::new(device, stream, &kernels, failed.address())?
        } else {
            let mover = CodingMover::of(device, formats)?;
            MoveQueue::with_codecs(device, stream, &mover, failed.address())?
        };
        let (caller, mut proxy) = (&Caller { stream, launcher, failed }, Proxy { queue });
        std::thread::scope(|scope| {
            let (_running, end) = channel();
            scope.spawn(move || keep_deadline(caller, &end));
            let outcome = catch_unwind(AssertUnwindSafe(|| test(caller, &mut proxy)));
            caller.fail();
            let drained = stream.synchronize();
            outcome.unwrap_or_else(|panic| resume_unwind(panic)).and(drained)
        })
    });
}

/// For a test that is stuck inside the driver.
fn keep_deadline(caller: &Caller<'_>, end: &Receiver<()>) {
    let outlasts = |limit| end.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
    if outlasts(LONGEST_TEST) {
        caller.fail();
        if outlasts(LONGEST_WAIT) {
            eprintln!("the mover does not exit, which would hang every later test");
            std::process::abort();
        }
    }
}
