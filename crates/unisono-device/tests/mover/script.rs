//! A list of moves, which runs on the GPU and on a copy of its memory on the host.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_device::kernel::{MoveJob, MoveOperand};
use unisono_device::{Memory, PinnedMemory, Stream};
use unisono_types::{DataType, Operator, Result};

use super::proxy::{Caller, Proxy};

/// Bytes between buffers, which no move may change.
const GUARD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Device,
    Pinned,
}

/// An operand, by its offset in its side's memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub side: Side,
    pub offset: usize,
    pub wide: bool,
    pub scaled: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reduction {
    pub data_type: DataType,
    pub operator: Operator,
    pub ranks: usize,
    pub scalar: u64,
    pub completes: bool,
}

impl Reduction {
    pub(super) fn sum(data_type: DataType) -> Self {
        Self { data_type, operator: Operator::Sum, ranks: 1, scalar: 0, completes: true }
    }
}

#[derive(Debug)]
struct Step {
    /// `None` for a copy.
    reduction: Option<Reduction>,
    len: usize,
    sources: Vec<Place>,
    targets: Vec<Place>,
}

#[derive(Default)]
pub(super) struct Script {
    /// Each side's memory.
    images: [Vec<u8>; 2],
    steps: Vec<Step>,
    seed: u64,
}

impl Script {
    pub(super) fn random(&mut self) -> u64 {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.seed ^ self.seed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32)
    }

    /// Mostly values of like size, so that sums round; also zeros, NaN and any bits at all.
    pub(super) fn element(&mut self, data_type: DataType) -> u64 {
        let (bits, sign) = (self.random(), 1 << (8 * data_type.size() - 1));
        match self.random() % 32 {
            0 => bits & sign,
            1 => u64::MAX,
            choice if choice > 4 && data_type.is_float() && data_type.size() > 1 => {
                bits & (sign | ((sign >> 6) - 1)) | sign >> 1
            }
            _ => bits,
        }
    }

    /// A new buffer of `len` random values, which starts `shift` bytes after a multiple of 16.
    pub(super) fn buffer(
        &mut self,
        side: Side,
        shift: usize,
        stored: DataType,
        len: usize,
    ) -> Place {
        let offset = (self.images[side as usize].len() + GUARD).next_multiple_of(16) + shift;
        self.images[side as usize].resize(offset, 0xA5);
        for _ in 0..len {
            let bytes = self.element(stored).to_le_bytes();
            self.images[side as usize].extend_from_slice(&bytes[..stored.size()]);
        }
        Place { side, offset, wide: false, scaled: false }
    }

    pub(super) fn copy(&mut self, source: Place, targets: &[Place], bytes: usize) {
        let (sources, targets) = (vec![source], targets.to_vec());
        self.steps.push(Step { reduction: None, len: bytes, sources, targets });
    }

    pub(super) fn fold(
        &mut self,
        reduction: Reduction,
        sources: &[Place],
        targets: &[Place],
        len: usize,
    ) {
        let (sources, targets) = (sources.to_vec(), targets.to_vec());
        self.steps.push(Step { reduction: Some(reduction), len, sources, targets });
    }

    /// Gives the GPU its memory. No kernel may be on the stream.
    pub(super) fn load(mut self, stream: &Stream) -> Result<Loaded> {
        for image in &mut self.images {
            image.resize((image.len() + GUARD).next_multiple_of(16), 0xA5);
        }
        let [on_device, on_host] = &self.images;
        let device = Memory::allocate(stream.device(), on_device.len())?;
        // SAFETY: the memory is new, and as large as the image.
        unsafe { stream.upload(device.address(), on_device) }?;
        let pinned = PinnedMemory::allocate(stream.device(), on_host.len() / 8)?;
        for (word, bytes) in pinned.words().iter().zip(on_host.chunks_exact(8)) {
            word.store(bytemuck::pod_read_unaligned(bytes), Relaxed);
        }
        Ok(Loaded { script: self, device, pinned })
    }

    /// Posts all moves to one kernel without waiting in between, and checks every byte.
    pub(super) fn run(self, caller: &Caller<'_>, proxy: &mut Proxy, blocks: u32) -> Result<()> {
        let mut loaded = self.load(caller.stream)?;
        caller.launch(1, blocks)?;
        assert_eq!(proxy.await_request(), 1);
        loaded.post(proxy);
        proxy.await_idle();
        let pinned_when_idle = loaded.pinned_bytes();
        proxy.queue.finish();
        caller.await_exit()?;
        loaded.expect_one_run();
        loaded.check(caller.stream)?;
        assert!(
            pinned_when_idle == loaded.pinned_bytes(),
            "writes arrived after the queue was idle"
        );
        Ok(())
    }
}

pub(super) struct Loaded {
    script: Script,
    device: Arc<Memory>,
    pinned: PinnedMemory,
}

impl Loaded {
    pub(super) fn post(&self, proxy: &mut Proxy) {
        let bases = [self.device.address(), self.pinned.address()];
        let operand = |&Place { side, offset, wide, scaled }: &Place| MoveOperand {
            address: bases[side as usize] + offset as u64,
            wide,
            scaled,
        };
        for &Step { reduction, len, ref sources, ref targets } in &self.script.steps {
            let sources: &[_] = &sources.iter().map(operand).collect::<Vec<_>>();
            let targets: &[_] = &targets.iter().map(operand).collect::<Vec<_>>();
            let addresses: Vec<_> = targets.iter().map(|target| target.address).collect();
            let job = match reduction {
                None => {
                    MoveJob::Copy { source: sources[0].address, targets: &addresses, bytes: len }
                }
                Some(Reduction { data_type, operator, ranks, scalar, completes }) => {
                    MoveJob::Fold {
                        is_scalar_address: false,
                        data_type,
                        operator,
                        ranks,
                        scalar,
                        completes,
                        len,
                        sources,
                        targets,
                    }
                }
            };
            // SAFETY: the tests keep moves within buffers, which are not freed while a kernel runs.
            unsafe { proxy.post(&job) };
        }
    }

    /// Performs the moves on the host's copy.
    pub(super) fn expect_one_run(&mut self) {
        let bases = self.script.images.each_mut().map(|image| image.as_mut_ptr());
        let at = |place: &Place| bases[place.side as usize].wrapping_add(place.offset);
        let source = |it: &Place| Source { address: at(it), wide: it.wide, scaled: it.scaled };
        let target = |it: &Place| Target { address: at(it), wide: it.wide, streaming: false };
        for Step { reduction, len, sources, targets } in &self.script.steps {
            let Some(Reduction { data_type, operator, ranks, scalar, completes }) = *reduction
            else {
                // SAFETY: the tests keep moves within buffers.
                targets.iter().for_each(|to| unsafe { at(to).copy_from(at(&sources[0]), *len) });
                continue;
            };
            let sources: Vec<_> = sources.iter().map(source).collect();
            let targets: Vec<_> = targets.iter().map(target).collect();
            let reducer = Reducer::new(Simd::best(), data_type, operator, ranks).unwrap();
            // SAFETY: as above, and their operands coincide or are disjoint.
            unsafe { reducer.fold(&sources, &targets, *len, scalar, completes) };
        }
    }

    /// Compares both sides with the host's copy, once the kernels have exited.
    pub(super) fn check(&self, stream: &Stream) -> Result<()> {
        let mut on_device = vec![0; self.device.bytes()];
        // SAFETY: the range is the allocation.
        unsafe { stream.download(self.device.address(), &mut on_device) }?;
        self.compare(Side::Device, &on_device);
        self.compare(Side::Pinned, &self.pinned_bytes());
        Ok(())
    }

    fn pinned_bytes(&self) -> Vec<u8> {
        self.pinned.words().iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect()
    }

    fn compare(&self, side: Side, actual: &[u8]) {
        let expected = &self.script.images[side as usize];
        let Some(at) = actual.iter().zip(expected).position(|(a, b)| a != b) else { return };
        let nearest_target = |step: &&Step| {
            let before = step.targets.iter().filter(|it| it.side == side && it.offset <= at);
            before.map(|it| it.offset).max()
        };
        let suspect = self.script.steps.iter().max_by_key(nearest_target);
        let near = at..actual.len().min(at + 16);
        panic!(
            "{side:?} memory has {:02x?} at {at}, not {:02x?}; the nearest move is {:.1000}",
            &actual[near.clone()],
            &expected[near],
            format!("{suspect:?}")
        );
    }
}
