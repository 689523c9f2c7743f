//! The RDMA devices of this host, and memory that is registered with one.

use std::ffi::{CStr, c_int, c_uint};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::OnceLock;

use unisono_observe::log;

use super::verbs::{Context, Mr, Opaque, PortAttributes, Verbs, blank};
use crate::{Creator, PerProcess};

/// It stays open, and all of a process's ranks share it.
pub(super) struct Device {
    pub(super) name: String,
    pub(super) verbs: &'static Verbs,
    pub(super) context: *mut Context,
    pub(super) domain: Opaque,
}

// SAFETY: verbs may be called from any thread.
unsafe impl Send for Device {}
// SAFETY: as for `Send`.
unsafe impl Sync for Device {}

impl Device {
    /// Those that can be opened, by name.
    pub(super) fn all() -> Result<&'static [Self], &'static str> {
        static ALL: PerProcess<OnceLock<Result<Vec<Device>, String>>> = PerProcess::new();
        let open = || {
            // This spares most hosts the library, and its warnings.
            let mut files = std::fs::read_dir("/dev/infiniband").into_iter().flatten().flatten();
            if !files.any(|file| file.file_name().to_string_lossy().starts_with("uverbs")) {
                return Err("there is no device in /dev/infiniband".into());
            }
            Self::open_all().inspect_err(|why| {
                log!(Net, Warn, "cannot use this host's RDMA (UNISONO_RDMA=off hides this): {why}")
            })
        };
        ALL.get().get_or_init(open).as_deref().map_err(String::as_str)
    }

    /// There is at least one.
    fn open_all() -> Result<Vec<Self>, String> {
        let verbs: &Verbs = Box::leak(Box::new(Verbs::load().map_err(|cause| cause.to_string())?));
        let mut count = 0;
        // SAFETY: the list has `count` entries, and a device that is open outlives it.
        unsafe {
            let list = made((verbs.get_device_list)(&mut count), "list the devices");
            let list = list.map_err(|cause| cause.to_string())?.as_ptr();
            let open = |&device: &Opaque| {
                let name = CStr::from_ptr((verbs.get_device_name)(device)).to_string_lossy().into();
                let action = format!("open {name}");
                let context = made((verbs.open_device)(device), &action)?.as_ptr();
                let domain = made((verbs.alloc_pd)(context), &action)?.as_ptr();
                io::Result::Ok(Self { name, verbs, context, domain })
            };
            let mut why = "libibverbs has no provider for its devices".into();
            let listed = std::slice::from_raw_parts(list, count as usize).iter().map(open);
            let mut all: Vec<_> =
                listed.filter_map(|it| it.map_err(|cause| why = cause.to_string()).ok()).collect();
            (verbs.free_device_list)(list);
            all.sort_by(|a, b| a.name.cmp(&b.name));
            if all.is_empty() { Err(why) } else { Ok(all) }
        }
    }

    /// The provider's functions for the data path.
    #[inline]
    pub(super) fn provider(&self) -> &Context {
        // SAFETY: it stays open, and that part of it never changes.
        unsafe { &*self.context }
    }

    pub(super) fn port(&self, number: u8) -> Option<PortAttributes> {
        let mut attributes = blank!(PortAttributes);
        // SAFETY: ours has more room than the library's.
        let status = unsafe { (self.verbs.query_port)(self.context, number, &mut attributes) };
        (status == 0).then_some(attributes)
    }

    /// `None` for an empty place in the table.
    pub(super) fn gid(&self, port: u8, index: u8) -> Option<u128> {
        let mut gid = [0; 2];
        // SAFETY: it is as large and as aligned as a GID.
        let status = unsafe { (self.verbs.query_gid)(self.context, port, index.into(), &mut gid) };
        let [prefix, id] = gid.map(|half| u128::from(u64::from_be(half)));
        (status == 0 && id != 0).then_some(prefix << 64 | id)
    }

    /// What only sysfs tells in every version of the library.
    pub(super) fn attribute(&self, path: &str) -> String {
        let path = format!("/sys/class/infiniband/{}/{path}", self.name);
        std::fs::read_to_string(path).unwrap_or_default()
    }
}

/// Pages that are pinned, and known to one device by its keys.
pub(super) struct Region {
    pub(super) device: &'static Device,
    region: NonNull<Mr>,
    pub(super) creator: Creator,
}

// SAFETY: as for `Device`.
unsafe impl Send for Region {}
// SAFETY: as for `Device`.
unsafe impl Sync for Region {}

impl Region {
    /// # Safety
    /// If `access` lets the NIC write, nothing else may depend on that memory's contents.
    pub(super) unsafe fn new(
        device: &'static Device,
        start: *mut u8,
        bytes: usize,
        access: c_uint,
    ) -> io::Result<Self> {
        // SAFETY: the kernel checks the range, and the rest is the caller's contract.
        let region = unsafe { (device.verbs.reg_mr)(device.domain, start, bytes, access) };
        Self::made(device, region, "register memory (is `ulimit -l` too low?)")
    }

    /// The start of `file`, which requests are to know by `address`.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn of_dma_buf(
        device: &'static Device,
        file: BorrowedFd<'_>,
        address: u64,
        bytes: usize,
        access: c_uint,
    ) -> io::Result<Self> {
        let register = device.verbs.reg_dmabuf_mr;
        let register = register.ok_or_else(|| io::Error::other("libibverbs is too old"))?;
        // SAFETY: as in `new`. The kernel keeps its own reference to the file.
        let region =
            unsafe { register(device.domain, 0, bytes, address, file.as_raw_fd(), access) };
        Self::made(device, region, "register the file")
    }

    /// Memory at a device address, whose pages the GPU's kernel module gives the NIC's.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn of_peer_memory(
        device: &'static Device,
        address: u64,
        bytes: usize,
        access: c_uint,
    ) -> io::Result<Self> {
        let start = std::ptr::without_provenance_mut(address as usize);
        // SAFETY: as in `new`.
        let region = unsafe { (device.verbs.reg_mr)(device.domain, start, bytes, access) };
        Self::made(device, region, "register peer memory (is nvidia-peermem loaded?)")
    }

    fn made(device: &'static Device, region: *mut Mr, action: &str) -> io::Result<Self> {
        Ok(Self { device, region: made(region, action)?, creator: Creator::current() })
    }

    #[inline]
    pub(super) fn keys(&self) -> &Mr {
        // SAFETY: it lives until this is dropped.
        unsafe { self.region.as_ref() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // A forked child would take it away from its parent.
        if self.creator.is_current() {
            // SAFETY: it is ours.
            unsafe { (self.device.verbs.dereg_mr)(self.region.as_ptr()) };
        }
    }
}

/// For verbs that return null and set `errno`.
pub(super) fn made<T>(object: *mut T, action: &str) -> io::Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(|| failure(action, &io::Error::last_os_error()))
}

/// For verbs that return the number of the error.
#[inline]
pub(super) fn done(status: c_int, action: &str) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(failure(action, &io::Error::from_raw_os_error(status.abs()))),
    }
}

#[cold]
fn failure(action: &str, cause: &io::Error) -> io::Error {
    io::Error::other(format!("cannot {action}: {cause}"))
}
