//! Safe calls into NVML. A failure is a message that names the call and its error.

use std::ffi::{CStr, c_uint};
use std::path::Path;

use super::abi::*;
use crate::pci::{Address, Identity, Pcie};

pub(super) type Answer<T> = Result<T, String>;

/// Calls a function that returns a status, with arguments that are valid for it.
macro_rules! call {
    ($session:expr, $name:ident($($argument:expr),*)) => {
        match $session.0.$name {
            // SAFETY: handles come from this NVML, and pointers are to locals of the right size.
            Some(function) => $session.check(stringify!($name), unsafe { function($($argument),*) }),
            None => Err(format!("the library has no {}", stringify!($name))),
        }
    };
}

/// NVML, between its start and its shutdown.
pub(super) struct Session(Functions);

impl Session {
    pub(super) fn open(library: &Path) -> Answer<Self> {
        // SAFETY: a library of this name is NVML.
        let functions = unsafe { Functions::load(library) }.map_err(|error| error.to_string())?;
        // One that failed to start is not to be shut down.
        let session = std::mem::ManuallyDrop::new(Self(functions));
        call!(session, nvmlInit_v2())?;
        Ok(std::mem::ManuallyDrop::into_inner(session))
    }

    pub(super) fn count(&self) -> Answer<c_uint> {
        let mut count = 0;
        call!(self, nvmlDeviceGetCount_v2(&mut count)).map(|()| count)
    }

    pub(super) fn gpu(&self, index: c_uint) -> Answer<Gpu<'_>> {
        let mut handle = std::ptr::null_mut();
        call!(self, nvmlDeviceGetHandleByIndex_v2(index, &mut handle))?;
        Ok(Gpu { session: self, handle })
    }

    fn check(&self, call: &str, status: Status) -> Answer<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it takes any status, and returns a static string.
        let text = self.0.nvmlErrorString.map(|describe| unsafe { describe(status) });
        // SAFETY: as above, and it is not null.
        let text = text.filter(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) });
        let text = text.map_or("unknown error".into(), CStr::to_string_lossy);
        Err(format!("{call} failed with {text} ({status})"))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // All has been read by now, so a failure changes nothing.
        let _ = call!(self, nvmlShutdown());
    }
}

pub(super) struct Gpu<'a> {
    session: &'a Session,
    handle: Handle,
}

impl Gpu<'_> {
    pub(super) fn pci(&self) -> Answer<(Address, Identity)> {
        let mut info = PciInfo::default();
        call!(self.session, nvmlDeviceGetPciInfo_v3(self.handle, &mut info))?;
        let [vendor, device] = [info.identifiers & 0xffff, info.identifiers >> 16].map(Some);
        Ok((address(&info), Identity { class: None, vendor, device }))
    }

    pub(super) fn name(&self) -> Option<String> {
        const SIZE: c_uint = NVML_DEVICE_NAME_V2_BUFFER_SIZE;
        let mut name = [0u8; SIZE as usize];
        call!(self.session, nvmlDeviceGetName(self.handle, name.as_mut_ptr().cast(), SIZE)).ok()?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into())
    }

    pub(super) fn pcie(&self) -> Pcie {
        // A failed call leaves its 0, which no link has.
        let (mut generation, mut lanes) = (0, 0);
        let _ =
            call!(self.session, nvmlDeviceGetMaxPcieLinkGeneration(self.handle, &mut generation));
        let _ = call!(self.session, nvmlDeviceGetMaxPcieLinkWidth(self.handle, &mut lanes));
        Pcie::new(Some(generation), Some(lanes))
    }

    /// Its compute capability, such as 90.
    pub(super) fn sm(&self) -> Option<u32> {
        let (mut major, mut minor) = (0, 0);
        call!(
            self.session,
            nvmlDeviceGetCudaComputeCapability(self.handle, &mut major, &mut minor)
        )
        .ok()?;
        (major * 10 + minor).try_into().ok()
    }

    pub(super) fn is_nvlink_active(&self, link: c_uint) -> bool {
        // Only newer drivers have the field, which also tells an idle link from a dead one.
        if let Some(state) = self.field(NVML_FI_DEV_NVLINK_GET_STATE, link) {
            let usable = [NVML_NVLINK_STATE_ACTIVE, NVML_NVLINK_STATE_SLEEP];
            return usable.map(u64::from).contains(&state);
        }
        let mut state = 0;
        call!(self.session, nvmlDeviceGetNvLinkState(self.handle, link, &mut state)).is_ok()
            && state == NVML_FEATURE_ENABLED
    }

    pub(super) fn remote_type(&self, link: c_uint) -> Option<c_uint> {
        let mut kind = 0;
        call!(self.session, nvmlDeviceGetNvLinkRemoteDeviceType(self.handle, link, &mut kind))
            .ok()?;
        Some(kind)
    }

    pub(super) fn remote_address(&self, link: c_uint) -> Answer<Address> {
        let mut info = PciInfo::default();
        call!(self.session, nvmlDeviceGetNvLinkRemotePciInfo_v2(self.handle, link, &mut info))?;
        Ok(address(&info))
    }

    /// An unsigned field, of the link that `scope` names if it is one of a link.
    pub(super) fn field(&self, field: c_uint, scope: c_uint) -> Option<u64> {
        let mut answer = FieldValue { field, scope, ..FieldValue::default() };
        call!(self.session, nvmlDeviceGetFieldValues(self.handle, 1, &mut answer)).ok()?;
        match answer.value_type {
            _ if answer.status != 0 => None,
            NVML_VALUE_TYPE_UNSIGNED_INT => Some(answer.value & u64::from(u32::MAX)),
            NVML_VALUE_TYPE_UNSIGNED_LONG | NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => {
                Some(answer.value)
            }
            _ => None,
        }
    }
}

fn address(info: &PciInfo) -> Address {
    // Only the text has the function's number.
    let text = CStr::from_bytes_until_nul(&info.bus_id).ok().and_then(|text| text.to_str().ok());
    let numbers = Address { domain: info.domain, bus: info.bus, device: info.device, function: 0 };
    text.and_then(Address::parse).unwrap_or(numbers)
}
