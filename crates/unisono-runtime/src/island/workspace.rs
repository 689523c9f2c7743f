//! The memory of calls that are under way. A rank's orders run in turn, so all use the same.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use unisono_device::{Allocation, DeviceRuntime};
use unisono_types::{Error, Result};

/// What every part is aligned to.
pub(super) const ALIGNMENT: usize = 256;
const SMALLEST: usize = 1 << 20;

/// The start of the pinned memory. Mirrors follow it.
#[repr(C)]
pub(super) struct Head {
    /// The stream has done the order's work.
    pub(super) ended: AtomicU64,
    /// Any failure of the order's is known, and the workspace is free.
    pub(super) cleared: AtomicU64,
}

#[derive(Clone)]
pub(super) struct Workspace {
    pub(super) pinned: Arc<Allocation>,
    /// On the device, for what a library reads or writes apart from the caller's buffers.
    pub(super) scratch: Option<Arc<Allocation>>,
}

/// Those that were outgrown are kept too, since freeing them could wait for the device. Together
/// they are smaller than the latest.
#[derive(Default)]
pub(super) struct Workspaces {
    device: Option<Arc<dyn DeviceRuntime>>,
    pinned: Vec<Arc<Allocation>>,
    scratch: Vec<Arc<Allocation>>,
}

impl Workspace {
    pub(super) fn head(&self) -> &Head {
        // SAFETY: it is aligned and long enough, and any bytes are valid.
        unsafe { &*std::ptr::with_exposed_provenance(self.pinned.address) }
    }
}

impl Workspaces {
    pub(super) fn new(device: Option<Arc<dyn DeviceRuntime>>) -> Self {
        Self { device, ..Self::default() }
    }

    pub(super) fn device_bytes(&self) -> usize {
        self.device.as_ref().map_or(0, |_| self.scratch.iter().map(|it| it.bytes).sum())
    }

    pub(super) fn at_least(&mut self, pinned: usize, scratch: usize) -> Result<Workspace> {
        let device = self.device.as_deref();
        let pin = |bytes| device.map_or_else(|| on_heap(bytes), |it| it.allocate_pinned(bytes));
        let allocate = |bytes| device.map_or_else(|| on_heap(bytes), |it| it.allocate(bytes));
        Ok(Workspace {
            pinned: grow(&mut self.pinned, pinned, pin)?,
            scratch: (scratch > 0)
                .then(|| grow(&mut self.scratch, scratch, allocate))
                .transpose()?,
        })
    }
}

fn grow(
    all: &mut Vec<Arc<Allocation>>,
    bytes: usize,
    allocate: impl FnOnce(usize) -> Result<Allocation>,
) -> Result<Arc<Allocation>> {
    if all.last().is_none_or(|latest| latest.bytes < bytes) {
        all.push(Arc::new(allocate(bytes.max(SMALLEST).next_power_of_two())?));
    }
    Ok(all[all.len() - 1].clone())
}

/// Pages are taken only as they are used.
fn on_heap(bytes: usize) -> Result<Allocation> {
    let memory = bytemuck::allocation::try_zeroed_vec::<u8>(bytes + ALIGNMENT);
    let mut memory =
        memory.map_err(|()| Error::system(format!("allocate {bytes} bytes"), "out of memory"))?;
    let address = memory.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT);
    Ok(Allocation { address, bytes, owner: Box::new(memory) })
}
