//! The part of `nvml.h` that detection uses.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_uint;

/// Declares constants under their names in `nvml.h`, for a test to compare.
macro_rules! constants {
    ($($name:ident = $value:literal;)*) => {
        $(pub(super) const $name: c_uint = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $value),)*];
    };
}

constants! {
    NVML_NVLINK_MAX_LINKS = 36;
    NVML_DEVICE_NAME_V2_BUFFER_SIZE = 96;
    NVML_FEATURE_ENABLED = 1;
    NVML_NVLINK_STATE_ACTIVE = 1;
    NVML_NVLINK_STATE_SLEEP = 2;
    NVML_NVLINK_DEVICE_TYPE_GPU = 0;
    NVML_NVLINK_DEVICE_TYPE_IBMNPU = 1;
    NVML_NVLINK_DEVICE_TYPE_SWITCH = 2;
    NVML_VALUE_TYPE_UNSIGNED_INT = 1;
    NVML_VALUE_TYPE_UNSIGNED_LONG = 2;
    NVML_VALUE_TYPE_UNSIGNED_LONG_LONG = 3;
    NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON = 90;
    NVML_FI_DEV_NVLINK_GET_SPEED = 164;
    NVML_FI_DEV_NVLINK_GET_STATE = 165;
    NVML_FI_DEV_C2C_LINK_COUNT = 170;
    NVML_FI_DEV_C2C_LINK_GET_STATUS = 171;
    NVML_FI_DEV_C2C_LINK_GET_MAX_BW = 172;
}

#[repr(C)]
#[derive(Default)]
pub(super) struct PciInfo {
    pub(super) legacy_bus_id: [u8; 16],
    pub(super) domain: c_uint,
    pub(super) bus: c_uint,
    pub(super) device: c_uint,
    /// The device's identifier above the vendor's.
    pub(super) identifiers: c_uint,
    pub(super) subsystem: c_uint,
    pub(super) bus_id: [u8; 32],
}

#[repr(C)]
#[derive(Default)]
pub(super) struct FieldValue {
    pub(super) field: c_uint,
    pub(super) scope: c_uint,
    pub(super) timestamp: i64,
    pub(super) latency: i64,
    pub(super) value_type: c_uint,
    pub(super) status: Status,
    /// A union, whose narrower members are in the low bytes on our platforms.
    pub(super) value: u64,
}

/// Declares the table of functions. Old drivers lack some, so each is optional.
macro_rules! functions {
    ($(fn $name:ident($($type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Functions {
            $(pub(super) $name: Option<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        impl Functions {
            /// Each symbol, with the Rust types of its result and parameters.
            #[cfg(test)]
            pub(super) const SIGNATURES: &[(&str, &str, &[&str])] =
                &[$((stringify!($name), stringify!($result), &[$(stringify!($type)),*]),)*];

            /// # Safety
            /// The library at `path` is NVML.
            pub(super) unsafe fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the symbols have the declared types, and the library is never unloaded.
                unsafe {
                    let library = libloading::Library::new(path)?;
                    let functions = Self {
                        $($name: library.get(stringify!($name).as_bytes()).ok().map(|f| *f),)*
                    };
                    std::mem::forget(library);
                    Ok(functions)
                }
            }
        }
    };
}

functions! {
    fn nvmlInit_v2() -> Status;
    fn nvmlShutdown() -> Status;
    fn nvmlErrorString(Status) -> *const c_char;
    fn nvmlDeviceGetCount_v2(*mut c_uint) -> Status;
    fn nvmlDeviceGetHandleByIndex_v2(c_uint, *mut Handle) -> Status;
    fn nvmlDeviceGetName(Handle, *mut c_char, c_uint) -> Status;
    fn nvmlDeviceGetPciInfo_v3(Handle, *mut PciInfo) -> Status;
    fn nvmlDeviceGetMaxPcieLinkGeneration(Handle, *mut c_uint) -> Status;
    fn nvmlDeviceGetMaxPcieLinkWidth(Handle, *mut c_uint) -> Status;
    fn nvmlDeviceGetCudaComputeCapability(Handle, *mut c_int, *mut c_int) -> Status;
    fn nvmlDeviceGetNvLinkState(Handle, c_uint, *mut c_uint) -> Status;
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2(Handle, c_uint, *mut PciInfo) -> Status;
    fn nvmlDeviceGetNvLinkRemoteDeviceType(Handle, c_uint, *mut c_uint) -> Status;
    fn nvmlDeviceGetFieldValues(Handle, c_int, *mut FieldValue) -> Status;
}
