//! The mover: a kernel that stays on a stream and performs the copies and folds that a proxy thread
//! posts, one after another. They talk through pinned memory, so the proxy never calls CUDA.

mod abi;
mod coding;
mod job;
mod ring;

use std::sync::Arc;

use unisono_codec::gpu::{self, Coders, Damage};
use unisono_types::{DataType, Error, Result};

pub use self::abi::MAX_MOVE_OPERANDS;
use self::abi::{Arguments, CREW_BYTES, CREW_COUNTER_BYTES, DAMAGE_AT};
pub use self::coding::{CodingMover, compile_coding_mover_by};
pub use self::job::{MoveJob, MoveOperand};
use self::ring::{PINNED_WORDS, Ring};
use super::abi::THREADS;
use super::{Compiler, ELEMENTS, Kernels, OPTIONS, PLATFORM, declare};
use crate::{Device, Kernel, Launch, Memory, PinnedMemory, Source, Stream};

/// The most blocks in a launch of the mover.
pub const MAX_MOVE_BLOCKS: u32 = 32;

/// What a running kernel uses.
struct Shared {
    pinned: PinnedMemory,
    crew: Arc<Memory>,
}

/// Puts a queue's kernels on streams.
pub struct MoveLauncher {
    shared: Arc<Shared>,
    kernel: Kernel,
    threads: usize,
    failed: u64,
}

impl MoveLauncher {
    /// How much device memory it holds.
    pub fn device_bytes(&self) -> usize {
        self.shared.crew.bytes()
    }

    /// Enqueues a kernel that announces `request`, which is not 0, and then serves the queue until
    /// it is finished or the communicator fails. It makes progress once any one block is resident.
    ///
    /// # Safety
    /// No two kernels of one queue run at once, and the `failed` word is valid whenever one runs.
    pub unsafe fn launch(&self, stream: &Stream, request: u64, blocks: u32) -> Result<()> {
        if request == 0 {
            return Err(Error::invalid_argument("a mover's request cannot be 0"));
        }
        if !(1..=MAX_MOVE_BLOCKS).contains(&blocks) {
            let message = format!("a mover takes 1 to {MAX_MOVE_BLOCKS} blocks, not {blocks}");
            return Err(Error::invalid_argument(message));
        }
        let Shared { pinned, crew } = &*self.shared;
        let arguments = Arguments {
            pinned: pinned.address(),
            crew: crew.address(),
            failed: self.failed,
            request,
        };
        // Without overlap, the announcement also says that the stream's earlier work is done.
        let launch = Launch {
            blocks,
            threads: self.threads as u32,
            shared_bytes: 0,
            overlap_previous: false,
        };
        stream.keep_alive([self.shared.clone() as _])?;
        // SAFETY: no memory is freed while a stream is busy, and the caller vouches for the rest.
        unsafe { self.kernel.launch(stream, &launch, bytemuck::bytes_of(&arguments)) }
    }
}

/// The proxy's end. Once made, it does not call CUDA, allocate or wait, except when it is dropped.
///
/// After the communicator has failed, moves may never complete and requests may go unseen: every
/// kernel then exits without starting another move.
pub struct MoveQueue {
    shared: Arc<Shared>,
    ring: Ring,
}

impl MoveQueue {
    /// `failed` is the device address of a 32-bit word that is set, for good, when the communicator
    /// fails. This waits for `stream`.
    pub fn new(
        device: &Device,
        stream: &Stream,
        kernels: &Arc<Kernels>,
        failed: u64,
    ) -> Result<(MoveLauncher, Self)> {
        Self::create(device, stream, (kernels.mover(), THREADS), None, failed)
    }

    /// As [`Self::new`], for a queue that also takes the jobs that are about frames.
    pub fn with_codecs(
        device: &Device,
        stream: &Stream,
        mover: &CodingMover,
        failed: u64,
    ) -> Result<(MoveLauncher, Self)> {
        let coders = Some(mover.coders.clone());
        Self::create(device, stream, (&mover.kernel, coding::THREADS), coders, failed)
    }

    fn create(
        device: &Device,
        stream: &Stream,
        (kernel, threads): (&Kernel, usize),
        coders: Option<Arc<Coders>>,
        failed: u64,
    ) -> Result<(MoveLauncher, Self)> {
        if failed == 0 || !failed.is_multiple_of(4) {
            return Err(Error::invalid_argument(format!(
                "{failed:#x} is not the address of a word"
            )));
        }
        let pinned = PinnedMemory::allocate(device, PINNED_WORDS)?;
        let workshop = gpu::workshop(pinned.address() + 8 * DAMAGE_AT as u64);
        let for_codecs = |coders| workshop.len() + coding::scratch_bytes(coders);
        let crew = Memory::allocate(device, CREW_BYTES + coders.as_deref().map_or(0, for_codecs))?;
        // SAFETY: the memory is new, and starts with the counters.
        unsafe { stream.upload(crew.address(), &[0; CREW_COUNTER_BYTES]) }?;
        if coders.is_some() {
            // SAFETY: the memory has room for it there.
            unsafe { stream.upload(crew.address() + CREW_BYTES as u64, &workshop) }?;
        }
        let shared = Arc::new(Shared { pinned, crew });
        let launcher =
            MoveLauncher { shared: shared.clone(), kernel: kernel.clone(), threads, failed };
        Ok((launcher, Self { shared, ring: Ring::new(coders) }))
    }

    /// The request of a kernel that has started, once for each run of it.
    pub fn take_request(&mut self) -> Option<u64> {
        self.ring.take_request(self.shared.pinned.words())
    }

    /// Has the kernel do `job` after those posted before, seeing their results and all that this
    /// thread has written. False if there is no room now; an idle queue has room for any job.
    ///
    /// # Safety
    /// Until the job is complete or the kernel has exited, the device can read its sources and
    /// write its targets. A target overlaps nothing else, except that it may be exactly a source of
    /// the same width.
    ///
    /// # Panics
    /// With more than [`MAX_MOVE_OPERANDS`] sources or targets, a fold that
    /// [`unisono_compute::Reducer::new`] refuses, or a transcoding that [`gpu::Job::for_each_word`]
    /// refuses.
    #[must_use]
    pub unsafe fn post(&mut self, job: &MoveJob<'_>) -> bool {
        self.ring.post(self.shared.pinned.words(), job)
    }

    /// Whether all posted moves are complete, and their writes visible to the CPU and other GPUs.
    pub fn is_idle(&mut self) -> bool {
        self.ring.is_idle(self.shared.pinned.words())
    }

    /// What first went wrong in a transcoding, if anything has. It stays so for good.
    ///
    /// Such a move completes like any other, so ask once the queue is idle, before using its
    /// results.
    pub fn damage(&self) -> Option<Damage> {
        self.ring.damage(self.shared.pinned.words())
    }

    /// Lets the kernel whose request was taken, if there is one, exit after the posted moves.
    pub fn finish(&mut self) {
        self.ring.finish(self.shared.pinned.words());
    }
}

/// The kernel's image. One serves all element types.
pub(super) fn compile(compiler: Compiler<'_>) -> Result<Vec<u8>> {
    compile_with(compiler, THREADS, None)
}

fn compile_with(
    compiler: Compiler<'_>,
    threads: usize,
    coders: Option<&Coders>,
) -> Result<Vec<u8>> {
    let elements: Vec<_> = DataType::ALL.iter().map(|element| format!("{element:?}")).collect();
    let constants = declare(&abi::constants())
        + &declare(&[("THREADS", threads)])
        + &format!("#define ELEMENTS {}\n", elements.join(", "))
        + coders.map_or("", |_| "#define HAS_CODECS\n");
    let headers = [
        ("abi.cuh", include_str!("abi.cuh")),
        ("coding.cuh", include_str!("coding.cuh")),
        ("constants.cuh", &constants),
        ("crew.cuh", include_str!("crew.cuh")),
        ("perform.cuh", include_str!("perform.cuh")),
    ];
    let headers =
        [&headers[..], &PLATFORM, &ELEMENTS, &coders.map_or(Vec::new(), Coders::headers)].concat();
    let (text, options) = (include_str!("mover.cu"), OPTIONS.map(String::from));
    compiler(&Source { name: "mover.cu", text, headers: &headers, options: &options })
}
