//! Compiles and launches a user's kernel, for programs that have no other CUDA library.

use bytemuck::Pod;
use unisono_device::Launch;
use unisono_device::kernel::primitives::compile_with_header;
use unisono_types::Result;

use crate::{Gpu, Stream};

/// A kernel, loaded on one GPU until the process ends.
#[derive(Clone, Debug)]
pub struct Kernel(unisono_device::Kernel);

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid(Launch);

impl Grid {
    /// `blocks` of `threads` each. Blocks that wait for each other must fit on the GPU together.
    pub fn new(blocks: u32, threads: u32) -> Self {
        Self(Launch { blocks, threads, shared_bytes: 0, overlap_previous: false })
    }

    /// Gives each block dynamic shared memory.
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self(Launch { shared_bytes, ..self.0 })
    }

    /// Lets the kernel start before the one ahead of it has ended, where the GPU can. It must call
    /// `await_previous_kernel()` before it touches memory.
    #[must_use]
    pub fn overlapping(self) -> Self {
        Self(Launch { overlap_previous: true, ..self.0 })
    }
}

impl Kernel {
    /// Compiles `source`, which may `#include <unisono.cuh>`, and loads its `extern "C"` kernel
    /// `name`. The result of compiling is cached on disk.
    ///
    /// Loading blocks while any kernel of the process is on the GPU. So where ranks are threads,
    /// load all kernels before any rank launches one.
    pub fn compile(gpu: &Gpu, source: &str, name: &str) -> Result<Self> {
        let architecture = gpu.device().compute_capability();
        let image = compile_with_header(source, &|it| unisono_device::compile(it, architecture))?;
        unisono_device::Kernel::load_any(gpu.device(), &image, name).map(Self)
    }

    /// Enqueues it, also during a capture. If it fails the communicator,
    /// [`Communicator::check`](crate::Communicator::check) says why once the stream has passed it.
    ///
    /// `arguments` holds a value for each of the kernel's parameters, in order: an array of
    /// [handles](super::Handle), or a `#[repr(C)]` struct. A wrong size is an error from CUDA 12.4 on.
    ///
    /// # Safety
    ///
    /// `arguments` must have the layout of the kernel's parameters, and the kernel must be sound to
    /// run with them. What handles and pointers stand for must live until it has ended, in every
    /// launch of a graph too.
    pub unsafe fn launch<A: Pod>(&self, stream: &Stream, grid: Grid, arguments: &A) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.launch_packed(stream.inner(), &grid.0, bytemuck::bytes_of(arguments)) }
    }
}
