//! Kernels that encode a whole buffer into a frame, and decode one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use unisono_codec::gpu::{self, Alone, Coders, Damage, Elements, Frame, Input, Job};
use unisono_codec::{BLOCK_LEN, Format};
use unisono_types::{Error, Result};

use super::{Compiler, ELEMENTS, OPTIONS, PLATFORM, declare, load_once};
use crate::{Kernel, Launch, Memory, PinnedMemory, Source, Stream, compile};

const WARPS: usize = 4;
const THREADS: usize = 32 * WARPS;
/// The compiler leaves registers for the first number of blocks on each multiprocessor. The second
/// are launched, in case the codec needs fewer.
const LEAST_RESIDENT: usize = 4;
const MOST_RESIDENT: usize = 8;
/// The kernel's parameter is a job with two operands, and then the address of its workshop.
const ARGUMENT_WORDS: usize = 13;

/// What a running kernel uses.
struct Shared {
    workshop: Arc<Memory>,
    report: PinnedMemory,
}

/// Makes and reads the frames of one format, in one GPU's memory. They are the host's frames, with no
/// salt.
pub struct FrameCoder {
    format: Format,
    coders: Coders,
    encoder: Kernel,
    decoder: Kernel,
    most_blocks: usize,
    shared: Arc<Shared>,
}

impl FrameCoder {
    /// Compiles and loads its kernels, which blocks while any kernel of the process is resident on the
    /// stream's device. This waits for `stream`.
    pub fn new(stream: &Stream, format: &Format) -> Result<Self> {
        let (device, coders) = (stream.device(), Coders::new(std::slice::from_ref(format))?);
        let compiler: Compiler<'_> = &|source| compile(source, device.compute_capability());
        let load = |decodes| {
            let key = format!("{} {:?}", constants(format, decodes), coders.headers());
            load_once(device, key, || compile_one(format, &coders, decodes, compiler))
        };
        let (encoder, decoder) = (load(false)?, load(true)?);

        let most_blocks = device.multiprocessors() * MOST_RESIDENT;
        let report = PinnedMemory::allocate(device, 1)?;
        let start = gpu::workshop(report.address());
        let scratch_bytes = most_blocks * WARPS * Alone::new(format).scratch_bytes;
        let workshop = Memory::allocate(device, start.len() + scratch_bytes)?;
        // SAFETY: the memory is new, and has room for it.
        unsafe { stream.upload(workshop.address(), &start) }?;
        let shared = Arc::new(Shared { workshop, report });
        Ok(Self { format: format.clone(), coders, encoder, decoder, most_blocks, shared })
    }

    /// Enqueues the encoding of `count` values, which also updates the codec's `memory`.
    ///
    /// # Safety
    /// Whenever it runs, the three are apart in the device's memory, and hold `count` values: the frame
    /// [`Format::bytes`], and the memory [`Format::memory_words`] for each. No two kernels of one coder
    /// run at once.
    pub unsafe fn encode(
        &self,
        stream: &Stream,
        values: u64,
        count: usize,
        frame: u64,
        memory: u64,
    ) -> Result<()> {
        let (values, frame) = self.operands(values, count, frame, memory)?;
        let input = Input::Raw(values);
        let job = Job::plain(self.format.data_type, count, &input, Some(frame), &[]);
        // SAFETY: the caller's contract.
        unsafe { self.launch(&self.encoder, stream, &job) }
    }

    /// Enqueues the decoding of `count` values. [`Self::check`] tells whether the frame was sound.
    ///
    /// # Safety
    /// As for [`Self::encode`].
    pub unsafe fn decode(
        &self,
        stream: &Stream,
        frame: u64,
        memory: u64,
        values: u64,
        count: usize,
    ) -> Result<()> {
        let (values, frame) = self.operands(values, count, frame, memory)?;
        let (input, targets) = (Input::Frame(frame), [values]);
        let job = Job::plain(self.format.data_type, count, &input, None, &targets);
        // SAFETY: the caller's contract.
        unsafe { self.launch(&self.decoder, stream, &job) }
    }

    /// Waits for `stream`, and gives the first thing that has gone wrong since the last check.
    pub fn check(&self, stream: &Stream) -> Result<()> {
        stream.synchronize()?;
        let report = self.shared.report.words()[0].swap(0, Relaxed);
        Damage::from_report(report, &self.coders).map_or(Ok(()), |damage| Err(damage.error))
    }

    fn operands(
        &self,
        values: u64,
        count: usize,
        address: u64,
        memory: u64,
    ) -> Result<(Elements, Frame<'_>)> {
        if !(values | address | memory).is_multiple_of(16) {
            let message =
                "the values, the frame and the codec's memory must be aligned to 16 bytes";
            return Err(Error::invalid_argument(message));
        }
        if !gpu::fits_frame(&self.format, count) {
            return Err(Error::invalid_argument(format!(
                "{count} values are too many for one frame"
            )));
        }
        let elements = Elements { address: values, wide: false, scaled: false };
        Ok((elements, Frame { format: &self.format, address, memory }))
    }

    unsafe fn launch(&self, kernel: &Kernel, stream: &Stream, job: &Job<'_>) -> Result<()> {
        let mut argument = Vec::with_capacity(ARGUMENT_WORDS);
        job.for_each_word(&self.coders, |word| argument.push(word));
        argument.push(self.shared.workshop.address());
        let blocks = job.len.div_ceil(WARPS * BLOCK_LEN).clamp(1, self.most_blocks) as u32;
        let launch =
            Launch { blocks, threads: THREADS as u32, shared_bytes: 0, overlap_previous: false };
        stream.keep_alive([self.shared.clone() as _])?;
        // SAFETY: no memory is freed while a stream is busy, and the caller vouches for the rest.
        unsafe { kernel.launch(stream, &launch, bytemuck::cast_slice(&argument)) }
    }
}

/// The images of a [`FrameCoder`]'s encoder and decoder. It needs no GPU.
pub fn compile_frame_coder_by(format: &Format, compiler: Compiler<'_>) -> Result<[Vec<u8>; 2]> {
    let coders = Coders::new(std::slice::from_ref(format))?;
    let image = |decodes| compile_one(format, &coders, decodes, compiler);
    Ok([image(false)?, image(true)?])
}

fn compile_one(
    format: &Format,
    coders: &Coders,
    decodes: bool,
    compiler: Compiler<'_>,
) -> Result<Vec<u8>> {
    let constants = constants(format, decodes);
    let own = [("constants.cuh", &*constants)];
    let headers = [&own[..], &PLATFORM, &ELEMENTS, &coders.headers()].concat();
    let (text, options) = (include_str!("frames.cu"), OPTIONS.map(String::from));
    compiler(&Source { name: "frames.cu", text, headers: &headers, options: &options })
}

fn constants(format: &Format, decodes: bool) -> String {
    let Alone { flags, scratch_bytes } = Alone::new(format);
    declare(&[
        ("THREADS", THREADS),
        ("BLOCKS_PER_MULTIPROCESSOR", LEAST_RESIDENT),
        ("DECODES", decodes.into()),
        ("FLAGS", flags.into()),
        ("MEMORY_WORDS", format.memory_words),
        ("SCRATCH_BYTES_EACH", scratch_bytes),
    ])
}
