//! What the GPU tests share: a device, a stream, one kernel and flags in pinned memory.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::mm::{MapFlags, ProtFlags};
use unisono_device::{
    Device, Kernel, Launch, Memory, Observer, PinnedRange, Source, Stream, compile,
};
use unisono_types::{Error, ErrorKind, Result};

pub(crate) const SOURCE: Source =
    Source { name: "add.cu", text: include_str!("add.cu"), headers: &[], options: &[] };
pub(crate) const WORDS: usize = 100;
pub(crate) const BYTES: usize = WORDS * 4;
pub(crate) const SHAPE: Launch =
    Launch { blocks: 2, threads: 64, shared_bytes: 0, overlap_previous: false };

pub(crate) struct Rig {
    pub device: Device,
    pub stream: Stream,
    pub kernel: Kernel,
    /// Loading blocks while any kernel is resident, and releases need every stream idle.
    _alone: MutexGuard<'static, ()>,
}

/// Runs `test` on the first GPU, with no other test beside it.
pub(crate) fn on_gpu(test: impl FnOnce(&Rig) -> Result<()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let _alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let device =
        match Device::open(0).and_then(|device| unisono_device::nvrtc_info().map(|_| device)) {
            Ok(device) => device,
            Err(reason) => {
                assert_eq!(reason.kind(), ErrorKind::Unsupported, "{reason}");
                return unisono_stand_ins::skip_without_gpu(reason);
            }
        };
    let image = compile(&SOURCE, device.compute_capability()).unwrap();
    let kernel = Kernel::load(&device, &image, "add").unwrap();
    test(&Rig { stream: device.stream().unwrap(), device, kernel, _alone }).unwrap();
}

impl Rig {
    /// `WORDS` words of 0.
    pub(crate) fn zeros(&self) -> Result<Arc<Memory>> {
        let memory = Memory::allocate(&self.device, BYTES)?;
        // SAFETY: the range is the allocation, which is not freed while the stream is busy.
        unsafe { self.stream.zero(memory.address(), BYTES) }?;
        self.stream.synchronize()?;
        Ok(memory)
    }

    /// Adds `amount` to the `WORDS` words at `address`.
    pub(crate) fn add(&self, address: u64, amount: u32) -> Result<()> {
        self.launch(&self.stream, &SHAPE, address, amount, 0)
    }

    /// Like `add`, after waiting for the word at `flag` unless that is 0.
    pub(crate) fn launch(
        &self,
        stream: &Stream,
        shape: &Launch,
        address: u64,
        amount: u32,
        flag: u64,
    ) -> Result<()> {
        let argument = [address, flag, WORDS as u64 | u64::from(amount) << 32];
        // SAFETY: this is the kernel's `Argument`, and the tests pass live memory.
        unsafe { self.kernel.launch(stream, shape, bytemuck::bytes_of(&argument)) }
    }

    /// The value that all the `WORDS` words at `address` have.
    pub(crate) fn value(&self, address: u64) -> Result<u32> {
        let mut words = [u32::MAX; WORDS];
        // SAFETY: the tests pass live memory of this size.
        unsafe { self.stream.download(address, bytemuck::cast_slice_mut(&mut words)) }?;
        assert_eq!(words, [words[0]; WORDS]);
        Ok(words[0])
    }
}

/// A mapping of a nameless file, such as processes share.
pub(crate) struct Page(usize);

impl Page {
    fn new() -> Self {
        let file = rustix::fs::memfd_create("flags", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
        rustix::fs::ftruncate(&file, Self::bytes() as u64).unwrap();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks a free address.
        let start = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), Self::bytes(), access, MapFlags::SHARED, file, 0)
        };
        Self(start.unwrap() as usize)
    }

    fn bytes() -> usize {
        rustix::param::page_size()
    }

    fn words(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is aligned and initialised, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.0 as *const AtomicU32, Self::bytes() / 4) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { rustix::mm::munmap(self.0 as *mut _, Self::bytes()) }.unwrap();
    }
}

/// Words that the host sets and the GPU waits for.
pub(crate) struct Flags {
    pub page: Arc<Page>,
    range: PinnedRange,
}

impl Flags {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        let page = Arc::new(Page::new());
        // SAFETY: the page keeps the range mapped.
        let range = unsafe {
            PinnedRange::register(device, page.0 as *mut u8, Page::bytes(), page.clone())
        }?;
        Ok(Self { page, range })
    }

    pub(crate) fn address(&self, index: usize) -> u64 {
        self.range.address() + 4 * index as u64
    }

    pub(crate) fn set(&self, index: usize, value: u32) {
        self.page.words()[index].store(value, Ordering::SeqCst);
    }
}

impl Drop for Flags {
    /// A stream wait has no deadline, so a failed test must not leave one behind.
    fn drop(&mut self) {
        self.page.words().iter().for_each(|word| word.store(1 << 30, Ordering::SeqCst));
    }
}

/// An observer that fails when told to.
#[derive(Default)]
pub(crate) struct Probe {
    pub failed: AtomicBool,
    pub replays: AtomicUsize,
}

impl Probe {
    pub(crate) fn observe(self: &Arc<Self>, stream: &Stream) {
        stream.observe(&(self.clone() as Arc<dyn Observer>));
    }
}

impl Observer for Probe {
    fn status(&self) -> Result<()> {
        match self.failed.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Timeout, "the probe failed")),
            false => Ok(()),
        }
    }

    fn replay(&self, _: &Stream, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.replays.fetch_add(1, Ordering::Relaxed);
        launch()
    }
}
