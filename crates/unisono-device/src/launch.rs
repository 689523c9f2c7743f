//! Loading and launching kernels.

use std::ffi::{CString, c_void};
use std::ops::Range;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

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

/// A kernel, loaded on one GPU until the process ends.
#[derive(Clone, Debug)]
pub struct Kernel {
    device: Device,
    function: Handle,
    /// Older drivers cannot tell.
    parameters: Option<Arc<[Range<usize>]>>,
    can_overlap: bool,
}

impl Kernel {
    /// Loads the `extern "C"` kernel `entry`, which has one parameter, from the output of
    /// [`compile`](crate::compile).
    ///
    /// This blocks while any kernel of the process is resident on `device`. No launch will.
    pub fn load(device: &Device, image: &[u8], entry: &str) -> Result<Self> {
        Self::load_up_to(device, image, entry, 1)
    }

    /// The same for any number of parameters. They are counted by asking until the driver refuses,
    /// which a sanitizer reports as an error.
    pub fn load_any(device: &Device, image: &[u8], entry: &str) -> Result<Self> {
        Self::load_up_to(device, image, entry, usize::MAX)
    }

    fn load_up_to(device: &Device, image: &[u8], entry: &str, parameters: usize) -> Result<Self> {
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

        Ok(Self {
            device: device.clone(),
            function,
            parameters: parameters_of(&cuda, function, parameters),
            can_overlap: device.compute_capability().0 >= 9 && driver_version()? >= OVERLAP_DRIVER,
        })
    }

    /// Enqueues a kernel that has one parameter. `argument` is copied before this returns.
    ///
    /// # Safety
    /// `argument` is a value of that parameter, with which the kernel is sound to run.
    pub unsafe fn launch(&self, stream: &Stream, launch: &Launch, argument: &[u8]) -> Result<()> {
        self.check(stream, argument)?;
        // SAFETY: the caller's contract.
        unsafe { self.enqueue(stream, launch, [pointer_to(argument)].as_mut_ptr(), null_mut()) }
    }

    /// The same for any number of parameters.
    ///
    /// # Safety
    /// `arguments` holds their values as a C struct would, and the kernel is sound to run with them.
    pub unsafe fn launch_packed(
        &self,
        stream: &Stream,
        launch: &Launch,
        arguments: &[u8],
    ) -> Result<()> {
        self.check(stream, arguments)?;
        if let Some(parameters) = &self.parameters {
            let mut each =
                Vec::from_iter(parameters.iter().map(|it| pointer_to(&arguments[it.clone()])));
            // SAFETY: there is one for each parameter, and the caller vouches for the values.
            return unsafe { self.enqueue(stream, launch, each.as_mut_ptr(), null_mut()) };
        }
        let bytes = arguments.len();
        let mut whole = [
            without_provenance_mut(abi::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            pointer_to(arguments),
            without_provenance_mut(abi::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            pointer_to(&bytes),
            without_provenance_mut(abi::CU_LAUNCH_PARAM_END_AS_INT),
        ];
        // SAFETY: the driver reads only that many bytes, and the caller vouches for them.
        unsafe { self.enqueue(stream, launch, null_mut(), whole.as_mut_ptr()) }
    }

    /// # Safety
    /// The two lists are as `cuLaunchKernelEx` wants them, and the kernel is sound to run with them.
    unsafe fn enqueue(
        &self,
        stream: &Stream,
        launch: &Launch,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result<()> {
        let overlap = abi::LaunchAttribute {
            id: abi::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            padding: 0,
            value: 1,
            value_padding: [0; 15],
        };
        let overlaps = launch.overlap_previous && self.can_overlap;
        stream.enqueue(|cuda, stream| {
            let config = abi::LaunchConfig {
                grid: [launch.blocks, 1, 1],
                block: [launch.threads, 1, 1],
                shared_bytes: launch.shared_bytes,
                stream,
                attributes: if overlaps { &overlap } else { std::ptr::null() },
                attribute_count: overlaps.into(),
            };
            // SAFETY: the driver only reads these, and the caller vouches for the arguments.
            unsafe { cuda.cuLaunchKernelEx(&config, self.function, arguments, extra) }
        })
    }

    fn check(&self, stream: &Stream, arguments: &[u8]) -> Result<()> {
        if *stream.device() != self.device {
            return Err(Error::invalid_argument(format!(
                "a kernel loaded on {:?} cannot run on {stream:?}",
                self.device
            )));
        }
        let Some(parameters) = &self.parameters else { return Ok(()) };
        let (end, given) = (parameters.last().map_or(0, |it| it.end), arguments.len());
        // A struct of several is padded to the alignment of its handles and pointers.
        if given == end || (parameters.len() > 1 && given == end.next_multiple_of(8)) {
            return Ok(());
        }
        Err(Error::invalid_argument(format!(
            "the kernel's parameters take {end} bytes, at {parameters:?}, but the arguments have \
             {given}; pass all of them, in one array or `#[repr(C)]` struct"
        )))
    }
}

fn pointer_to<T: ?Sized>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// Where each parameter lies, counted from the first. `None` if the driver cannot tell.
fn parameters_of(cuda: &Driver, function: Handle, most: usize) -> Option<Arc<[Range<usize>]>> {
    let (mut parameters, mut first) = (Vec::new(), None);
    for index in 0..most {
        let (mut offset, mut bytes) = (0, 0);
        // SAFETY: the pointers are valid, and the function is loaded.
        match unsafe { cuda.cuFuncGetParamInfo(function, index, &mut offset, &mut bytes) }? {
            Ok(()) => offset -= *first.get_or_insert(offset),
            Err(failure) if failure.code == abi::CUDA_ERROR_INVALID_VALUE => break,
            Err(_) => return None,
        }
        parameters.push(offset..offset + bytes);
    }
    Some(parameters.into())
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
