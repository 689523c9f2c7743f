//! The kernel that raises a signal, or waits for some.

use bytemuck::{Pod, Zeroable};
use unisono_types::Result;

use super::{Compiler, Kernels, OPTIONS, PLATFORM};
use crate::{Launch, Source, Stream};

/// What the kernel is to do. All addresses are of 32-bit words.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SignalJob {
    /// How many signals the sender has raised.
    pub raised: u64,
    /// How many of them the receiver has waited for.
    pub taken: u64,
    /// Holds `peer` + 1 during a wait.
    pub awaited: u64,
    /// Set once the communicator has failed, which ends a wait.
    pub failed: u64,
    /// How many to wait for, or 0 to raise one.
    pub count: u32,
    /// Whose signals are waited for.
    pub peer: u32,
}

impl SignalJob {
    /// Puts it on `stream`.
    ///
    /// # Safety
    /// The words must be valid whenever it runs.
    pub unsafe fn launch(&self, kernels: &Kernels, stream: &Stream) -> Result<()> {
        let launch = Launch { blocks: 1, threads: 1, shared_bytes: 0, overlap_previous: false };
        // SAFETY: the caller's contract.
        unsafe { kernels.signal().launch(stream, &launch, bytemuck::bytes_of(self)) }
    }
}

pub(super) fn compile(compiler: Compiler<'_>) -> Result<Vec<u8>> {
    let (text, options) = (include_str!("signal.cu"), OPTIONS.map(String::from));
    compiler(&Source { name: "signal.cu", text, headers: &PLATFORM, options: &options })
}
