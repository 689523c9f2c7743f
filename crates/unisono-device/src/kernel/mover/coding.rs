//! The mover of a communicator that has codecs, which is compiled for them.

use std::sync::Arc;

use unisono_codec::Format;
use unisono_codec::gpu::Coders;
use unisono_types::Result;

use super::{MAX_MOVE_BLOCKS, compile_with};
use crate::kernel::{Compiler, abi, load_once};
use crate::{Device, Kernel, compile};

/// Half as many as the plain mover has. So each has twice the registers, which codecs need, and a
/// block takes up no more of a multiprocessor.
pub(super) const THREADS: usize = abi::THREADS / 2;
const WARP: usize = 32;

/// A mover that also works on frames of some formats, loaded on one GPU.
#[derive(Clone, Debug)]
pub struct CodingMover {
    pub(super) kernel: Kernel,
    pub(super) coders: Arc<Coders>,
}

impl CodingMover {
    /// Compiles and loads it, unless the process has done so for the same codecs in the same order.
    /// Loading blocks while any kernel of the process is resident on `device`.
    pub fn of(device: &Device, formats: &[Format]) -> Result<Self> {
        let coders = Arc::new(Coders::new(formats)?);
        let compiler: Compiler<'_> = &|source| compile(source, device.compute_capability());
        let build = || compile_with(compiler, THREADS, Some(&coders));
        let kernel = load_once(device, format!("mover {:?}", coders.headers()), build)?;
        Ok(Self { kernel, coders })
    }
}

/// The image of a [`CodingMover`]. It needs no GPU.
pub fn compile_coding_mover_by(formats: &[Format], compiler: Compiler<'_>) -> Result<Vec<u8>> {
    compile_with(compiler, THREADS, Some(&Coders::new(formats)?))
}

/// For all warps of the largest launch.
pub(super) fn scratch_bytes(coders: &Coders) -> usize {
    MAX_MOVE_BLOCKS as usize * (THREADS / WARP) * coders.scratch_bytes()
}
