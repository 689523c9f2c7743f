//! A GPU and its primary context.

use std::ffi::{CStr, c_int};
use std::sync::{Arc, Mutex};

use unisono_types::{Error, Result};

use crate::cuda::Driver;
use crate::cuda::abi::{self, Handle};
use crate::table::Failure;
use crate::{Stream, lock};

/// One GPU. Its primary context, which other CUDA libraries share, is held until the process ends.
#[derive(Clone)]
pub struct Device(Arc<Opened>);

struct Opened {
    driver: &'static Driver,
    ordinal: usize,
    id: c_int,
    context: Handle,
    name: String,
    uuid: [u8; 16],
    multiprocessors: usize,
    compute_capability: (u32, u32),
    total_memory: usize,
}

impl Device {
    /// How many GPUs this process can see. It is an error if there is no working driver.
    pub fn count() -> Result<usize> {
        let driver = Driver::get()?;
        // SAFETY: the flags must be 0, and repeating the call is harmless.
        match unsafe { driver.cuInit(0) } {
            Ok(()) => {}
            Err(failure) if failure.code == abi::CUDA_ERROR_NO_DEVICE => return Ok(0),
            Err(failure) => {
                return Err(Error::unsupported(format!(
                    "the GPU driver does not start: {failure}. Check that `nvidia-smi` works"
                )));
            }
        }
        let mut count = 0;
        // SAFETY: the pointer is valid.
        unsafe { driver.cuDeviceGetCount(&mut count) }?;
        Ok(count as usize)
    }

    /// The GPU with this number.
    pub fn open(ordinal: usize) -> Result<Self> {
        static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let count = Self::count()?;
        if count == 0 {
            return Err(Error::unsupported(
                "the driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
            ));
        }
        if ordinal >= count {
            return Err(Error::invalid_argument(format!(
                "there is no GPU {ordinal}: this process sees {count}, numbered from 0"
            )));
        }
        let mut opened = lock(&OPENED);
        if let Some(device) = opened.iter().find(|device| device.ordinal() == ordinal) {
            return Ok(device.clone());
        }
        let device = Self(Arc::new(Opened::new(Driver::get()?, ordinal)?));
        opened.push(device.clone());
        Ok(device)
    }

    /// The one that CUDA calls of this thread go to, which is the first unless one was chosen.
    pub fn current() -> Result<Self> {
        let (driver, mut context, mut id) = (Driver::get()?, Handle::NULL, 0);
        // SAFETY: the pointers are valid. Both fail if nothing has been chosen.
        let _ = unsafe {
            driver.cuCtxGetCurrent(&mut context).and_then(|()| driver.cuCtxGetDevice(&mut id))
        };
        Self::open(id as usize)
    }

    /// Drops `resource` once no known stream has work, which may be now.
    pub fn drop_when_idle(resource: impl Send + 'static) {
        crate::release::RELEASER.retire(|| (), resource);
    }

    /// For a thread that peers wait for: a release can block behind a kernel that waits for them.
    pub fn leave_releases_to_other_threads() {
        crate::release::abstain();
    }

    /// Its number in this process.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its identity, which is the same in every process.
    pub fn uuid(&self) -> [u8; 16] {
        self.0.uuid
    }

    /// The PCI domain, bus and device of its card, which all MIG instances on that have in common.
    pub fn card(&self) -> Result<[i32; 3]> {
        Ok([
            self.attribute(abi::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            self.attribute(abi::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            self.attribute(abi::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
        ])
    }

    /// How many multiprocessors it has.
    pub fn multiprocessors(&self) -> usize {
        self.0.multiprocessors
    }

    /// Its architecture, as (major, minor).
    pub fn compute_capability(&self) -> (u32, u32) {
        self.0.compute_capability
    }

    /// The size of its memory in bytes.
    pub fn total_memory(&self) -> usize {
        self.0.total_memory
    }

    /// Whether its kernels can be given access to `peer`'s memory. True of a device and itself.
    pub fn can_access(&self, peer: &Device) -> bool {
        let mut can = 0;
        // SAFETY: the pointer is valid, and both devices exist.
        self == peer
            || unsafe { self.0.driver.cuDeviceCanAccessPeer(&mut can, self.0.id, peer.0.id) }
                .is_ok_and(|()| can != 0)
    }

    /// Lets its kernels use `peer`'s [`Memory`](crate::Memory). Repeating this is fine.
    pub fn enable_peer_access(&self, peer: &Device) -> Result<()> {
        if self == peer {
            return Ok(());
        }
        // SAFETY: primary contexts that we hold stay valid.
        match unsafe { self.enter_relaxed()?.cuCtxEnablePeerAccess(peer.0.context, 0) } {
            Err(failure) if failure.code == abi::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Ok(()),
            other => Ok(other?),
        }
    }

    /// A new stream, which does not synchronise with the default stream.
    pub fn stream(&self) -> Result<Stream> {
        Stream::create(self)
    }

    pub(crate) fn location(&self) -> abi::Location {
        abi::Location { kind: abi::CU_MEM_LOCATION_TYPE_DEVICE, id: self.0.id }
    }

    pub(crate) fn attribute(&self, attribute: c_int) -> Result<c_int> {
        read_attribute(self.0.driver, self.0.id, attribute)
    }

    /// Makes the device's context current until the guard drops.
    pub(crate) fn enter(&self) -> Result<Current, Failure> {
        let Opened { driver, context, .. } = *self.0;
        let mut before = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe { driver.cuCtxGetCurrent(&mut before) }?;
        let pushed = before != context;
        if pushed {
            // SAFETY: we hold the context.
            unsafe { driver.cuCtxPushCurrent_v2(context) }?;
        }
        Ok(Current { driver, pushed, capture_mode: None })
    }

    /// Like `enter`, for allocating, querying and waiting. In the default mode such a call breaks
    /// any capture that another library has begun, even on an unrelated stream and thread.
    pub(crate) fn enter_relaxed(&self) -> Result<Current, Failure> {
        let mut current = self.enter()?;
        let mut mode = abi::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is valid.
        unsafe { current.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        current.capture_mode = Some(mode);
        Ok(current)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GPU {} ({})", self.ordinal(), self.name())
    }
}

impl Opened {
    fn new(driver: &'static Driver, ordinal: usize) -> Result<Self> {
        let (mut id, mut context, mut total_memory) = (0, Handle::NULL, 0);
        let (mut name, mut uuid) = ([0_u8; 256], [0; 16]);
        // SAFETY: the pointers are valid, and the name's length leaves its last byte 0.
        unsafe {
            driver.cuDeviceGet(&mut id, ordinal as c_int)?;
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, id)?;
            driver.cuDeviceGetUuid_v2(&mut uuid, id)?;
            driver.cuDeviceTotalMem_v2(&mut total_memory, id)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, id)?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let read = |attribute| read_attribute(driver, id, attribute);
        let multiprocessors = read(abi::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        let compute_capability = (
            read(abi::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
            read(abi::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
        );
        Ok(Self {
            driver,
            ordinal,
            id,
            context,
            name,
            uuid,
            multiprocessors,
            compute_capability,
            total_memory,
        })
    }
}

fn read_attribute(driver: &Driver, id: c_int, attribute: c_int) -> Result<c_int> {
    let mut value = 0;
    // SAFETY: the pointer is valid.
    unsafe { driver.cuDeviceGetAttribute(&mut value, attribute, id) }?;
    Ok(value)
}

/// The driver, while a device's context is current on this thread.
pub(crate) struct Current {
    driver: &'static Driver,
    pushed: bool,
    capture_mode: Option<c_int>,
}

impl std::ops::Deref for Current {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // These fail only once the driver has shut down, when there is nothing left to restore.
        if let Some(mut mode) = self.capture_mode {
            // SAFETY: the pointer is valid.
            let _ = unsafe { self.driver.cuThreadExchangeStreamCaptureMode(&mut mode) };
        }
        if self.pushed {
            let mut popped = Handle::NULL;
            // SAFETY: this pops what `enter` pushed.
            let _ = unsafe { self.driver.cuCtxPopCurrent_v2(&mut popped) };
        }
    }
}
