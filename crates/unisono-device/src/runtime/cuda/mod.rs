//! NVIDIA's driver as a device runtime.

mod pending;

use std::ffi::c_void;
use std::path::Path;
use std::sync::{Arc, Mutex};

use pending::Pending;
use unisono_types::{Error, Result};

use super::callbacks::Gate;
use super::{Allocation, DeviceRuntime, Direction, Marker, Platform, RawStream};
use crate::cuda::abi::CU_EVENT_DISABLE_TIMING;
use crate::release::RELEASER;
use crate::vendor::{File, Label, Places};
use crate::{Device, Event, Kernel, Launch, Memory, PinnedMemory, Source, Stream, lock};

struct Cuda {
    device: Device,
    /// Absent without NVRTC.
    gate: Option<Kernel>,
    pending: Arc<Pending>,
}

/// Each device is opened once, since loading a kernel blocks while another is resident.
pub(super) fn open(
    label: Label,
    ordinal: usize,
    path: Option<&Path>,
) -> Result<Arc<dyn DeviceRuntime>> {
    static OPENED: Mutex<Vec<Arc<Cuda>>> = Mutex::new(Vec::new());
    path.map(|path| choose_driver(label, path)).transpose()?;
    let device = Device::open(ordinal)?;
    let mut opened = lock(&OPENED);
    if let Some(cuda) = opened.iter().find(|cuda| cuda.device == device) {
        return Ok(cuda.clone());
    }
    let load = |_| Kernel::load(&device, &compile_gate(device.compute_capability())?, "gate");
    let gate = crate::nvrtc_info().ok().map(load).transpose()?;
    let cuda = Arc::new(Cuda { device, gate, pending: Arc::default() });
    RELEASER.watch(cuda.pending.clone());
    opened.push(cuda.clone());
    Ok(cuda)
}

/// A process has one driver: the first that was loaded under the name that everyone asks for.
fn choose_driver(label: Label, path: &Path) -> Result<()> {
    let places = Places { file: "libcuda.so", versions: &[], homes: &[], wheel: None };
    // SAFETY: the user says that this is the driver, and the name is the driver's.
    unsafe {
        places.find(label.clone(), Some(path), |chosen: File| {
            if !chosen.has("cuInit") {
                return Err("it has no cuInit".into());
            }
            let in_use = places.find(label.clone(), Some(Path::new("libcuda.so.1")), Ok);
            match in_use {
                Ok(in_use) if in_use.path == chosen.path => Ok(()),
                Ok(in_use) => Err(format!("the process has {}", in_use.path.display())),
                Err(_) => Err("it is not libcuda.so.1".into()),
            }
        })
    }
}

fn compile_gate(compute_capability: (u32, u32)) -> Result<Vec<u8>> {
    let (text, options) = (include_str!("gate.cu"), ["--std=c++17".to_owned()]);
    let headers = [("platform.cuh", include_str!("../../kernel/platform.cuh"))];
    let source = Source { name: "gate.cu", text, headers: &headers, options: &options };
    crate::compile(&source, compute_capability)
}

/// # Safety
/// The stream is one of `device`, and outlives the result.
unsafe fn borrow(device: &Device, stream: RawStream) -> Stream {
    // SAFETY: the caller's contract. `Pending` does what a baton would.
    unsafe { Stream::borrow_raw(device, stream.0 as *mut c_void) }
}

impl Cuda {
    /// # Safety
    /// As for [`DeviceRuntime::post`].
    unsafe fn pass(&self, stream: RawStream, gate: Gate) -> Result<()> {
        let launch = Launch { blocks: 1, threads: 1, shared_bytes: 0, overlap_previous: false };
        // SAFETY: the caller's contract, and a gate is the kernel's parameter.
        unsafe {
            let Some(kernel) = &self.gate else { return gate.enqueue(self, stream) };
            kernel.launch(&borrow(&self.device, stream), &launch, bytemuck::bytes_of(&gate))
        }
    }
}

impl DeviceRuntime for Cuda {
    fn platform(&self) -> Platform {
        Platform::Cuda
    }

    fn ordinal(&self) -> usize {
        self.device.ordinal()
    }

    fn as_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let _current = self.device.enter()?;
        work()
    }

    unsafe fn enqueue(
        &self,
        stream: RawStream,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let _admitted = RELEASER.admit();
        let outcome = self.as_current(work);
        // SAFETY: the caller's contract.
        let borrowed = unsafe { borrow(&self.device, stream) };
        // Work that failed may still have left some of itself on the stream.
        let noted = borrowed.is_capturing().and_then(|is_capturing| {
            if !is_capturing {
                self.pending.note(stream, borrowed.mark(CU_EVENT_DISABLE_TIMING)?);
            }
            Ok(())
        });
        outcome.and(noted)
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let memory = Memory::allocate(&self.device, bytes)?;
        Ok(Allocation { address: memory.address() as usize, bytes, owner: Box::new(memory) })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Allocation> {
        let memory = PinnedMemory::allocate(&self.device, bytes.div_ceil(8).max(1))?;
        let address = memory.words().as_ptr() as usize;
        if memory.address() != address as u64 {
            let device = &self.device;
            return Err(Error::unsupported(format!("{device:?} has no unified addressing")));
        }
        Ok(Allocation { address, bytes, owner: Box::new(memory) })
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        _: Direction,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract. The addresses tell the driver the direction.
        unsafe { borrow(&self.device, stream).copy(to as u64, from as u64, bytes) }
    }

    unsafe fn call_on_host(
        &self,
        stream: RawStream,
        function: extern "C" fn(*mut c_void),
        data: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { borrow(&self.device, stream).call_on_host(function, data) }
    }

    unsafe fn post(&self, stream: RawStream, word: usize, value: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.pass(stream, Gate::post(word, value)) }
    }

    unsafe fn hold(&self, stream: RawStream, word: usize, least: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.enqueue(stream, &mut || self.pass(stream, Gate::hold(word, least))) }
    }

    unsafe fn mark(&self, stream: RawStream) -> Result<Box<dyn Marker>> {
        // SAFETY: the caller's contract.
        let event = unsafe { borrow(&self.device, stream) }.mark(CU_EVENT_DISABLE_TIMING)?;
        Ok(Box::new(Mark(self.device.clone(), event)))
    }

    unsafe fn is_capturing(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the caller's contract.
        unsafe { borrow(&self.device, stream) }.is_capturing()
    }
}

struct Mark(Device, Event);

impl Marker for Mark {
    fn is_reached(&self) -> Result<bool> {
        self.1.is_done()
    }

    unsafe fn precede(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { borrow(&self.0, stream) }.wait_for(&self.1)
    }
}
