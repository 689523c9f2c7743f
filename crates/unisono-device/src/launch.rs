//! Loading and launching kernels.

use std::ffi::{CString, c_void};

use unisono_types::{Error, ErrorKind, Result};

use crate::cuda::Driver;
use crate::cuda::abi::{self, Handle};
use crate::table::Failure;
use crate::{Device, Stream, driver_version};

/// The first driver that can capture an overlapping launch into a graph.
const OVERLAP_DRIVER: (u32, u32) = (12, 3);

/// The shape of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Blocks in the grid.
    pub blocks: u32,
    /// Threads in each block.
    pub threads: u32,
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// Lets the kernel start before the stream's previous kernel has ended, where that is supported.
    /// It must then run `griddepcontrol.wait` before it touches what earlier work uses.
    pub overlap_previous: bool,
}

/// A kernel with one parameter, loaded on one GPU until the process ends.
#[derive(Clone, Debug)]
pub struct Kernel {
    device: Device,
    function: Handle,
    /// Older drivers cannot tell.
    argument_bytes: Option<usize>,
    can_overlap: bool,
}

impl Kernel {
    /// Loads the `extern "C"` kernel `entry` from the output of [`compile`](crate::compile).
    ///
    /// This blocks while any kernel of the process is resident on `device`. No launch will.
    pub fn load(device: &Device, image: &[u8], entry: &str) -> Result<Self> {
        let name = CString::new(entry).map_err(|_| {
            Error::invalid_argument(format!("the kernel name {entry:?} contains a NUL"))
        })?;
        let cuda = device.enter_relaxed()?;
        let function = load_function(&cuda, image, &name).map_err(|failure| {
            Error::new(
                ErrorKind::Device,
                format!("cannot load kernel {entry} on {device:?}: {failure}"),
            )
        })?;
        let read = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is valid, and the function is loaded.
            unsafe { cuda.cuFuncGetAttribute(&mut value, attribute, function) }.map(|()| value)
        };

        // Without this a launch could have no more than 48 KiB.
        let shared_limit = device
            .attribute(abi::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            - read(abi::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        if shared_limit > 0 {
            let attribute = abi::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { cuda.cuFuncSetAttribute(function, attribute, shared_limit) }?;
        }

        let (mut offset, mut bytes) = (0, 0);
        // SAFETY: the pointers are valid, and the function is loaded.
        let described = unsafe { cuda.cuFuncGetParamInfo(function, 0, &mut offset, &mut bytes) };
        Ok(Self {
            device: device.clone(),
            function,
            argument_bytes: matches!(described, Some(Ok(()))).then_some(bytes),
            can_overlap: device.compute_capability().0 >= 9 && driver_version()? >= OVERLAP_DRIVER,
        })
    }

    /// Enqueues the kernel. `argument` is copied before this returns.
    ///
    /// # Safety
    /// `argument` is a value of the kernel's one parameter, with which it is sound to run.
    pub unsafe fn launch(&self, stream: &Stream, launch: &Launch, argument: &[u8]) -> Result<()> {
        self.check(stream, argument)?;
        let overlap = abi::LaunchAttribute {
            id: abi::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            padding: 0,
            value: 1,
            value_padding: [0; 15],
        };
        let overlaps = launch.overlap_previous && self.can_overlap;
        let mut arguments = [argument.as_ptr().cast_mut().cast::<c_void>()];
        stream.enqueue(|cuda, stream| {
            let config = abi::LaunchConfig {
                grid: [launch.blocks, 1, 1],
                block: [launch.threads, 1, 1],
                shared_bytes: launch.shared_bytes,
                stream,
                attributes: if overlaps { &overlap } else { std::ptr::null() },
                attribute_count: overlaps.into(),
            };
            // SAFETY: the driver only reads these, and the caller vouches for the argument.
            unsafe {
                cuda.cuLaunchKernelEx(
                    &config,
                    self.function,
                    arguments.as_mut_ptr(),
                    std::ptr::null_mut(),
                )
            }
        })
    }

    fn check(&self, stream: &Stream, argument: &[u8]) -> Result<()> {
        if *stream.device() != self.device {
            return Err(Error::invalid_argument(format!(
                "a kernel loaded on {:?} cannot run on {stream:?}",
                self.device
            )));
        }
        match self.argument_bytes {
            Some(bytes) if bytes != argument.len() => Err(Error::invalid_argument(format!(
                "the kernel's parameter has {bytes} bytes, but the argument has {}",
                argument.len()
            ))),
            _ => Ok(()),
        }
    }
}

fn load_function(cuda: &Driver, image: &[u8], name: &CString) -> Result<Handle, Failure> {
    // A cubin must be aligned, and PTX must end with a NUL.
    let mut padded = vec![0_u64; image.len() / 8 + 1];
    let (mut module, mut function) = (Handle::NULL, Handle::NULL);
    // SAFETY: `padded` is longer than `image`, and the other pointers are valid.
    unsafe {
        padded.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len());
        cuda.cuModuleLoadData(&mut module, padded.as_ptr().cast())?;
        cuda.cuModuleGetFunction(&mut function, module, name.as_ptr())?;
        // Drivers too old for this call finish a lazy load in `cuModuleGetFunction`.
        cuda.cuFuncLoad(function).transpose()?;
    }
    Ok(function)
}
