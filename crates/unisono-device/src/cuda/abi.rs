//! The constants and structures of `cuda.h` that we use. Constants keep the header's names.

use std::ffi::{c_int, c_uint, c_void};

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(crate) const $name: $type = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

constants! {
    CUDA_ERROR_INVALID_VALUE: c_int = 1;
    CUDA_ERROR_OUT_OF_MEMORY: c_int = 2;
    CUDA_ERROR_NO_DEVICE: c_int = 100;
    CUDA_ERROR_NOT_READY: c_int = 600;
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: c_int = 704;
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT: c_int = 906;

    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 16;
    CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: c_int = 33;
    CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID: c_int = 34;
    CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID: c_int = 50;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: c_int = 102;
    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: c_int = 103;
    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: c_int = 124;
    CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED: c_int = 132;

    CU_LAUNCH_PARAM_END_AS_INT: usize = 0;
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT: usize = 1;
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT: usize = 2;

    CU_STREAM_NON_BLOCKING: c_uint = 1;
    CU_STREAM_CAPTURE_MODE_RELAXED: c_int = 2;
    CU_STREAM_CAPTURE_STATUS_NONE: c_int = 0;
    CU_STREAM_WAIT_VALUE_GEQ: c_uint = 0;
    CU_STREAM_MEM_OP_WAIT_VALUE_32: c_int = 1;
    CU_EVENT_DEFAULT: c_uint = 0;
    CU_EVENT_DISABLE_TIMING: c_uint = 2;
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC: c_uint = 1;
    CU_GRAPH_USER_OBJECT_MOVE: c_uint = 1;

    CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;
    CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
    CU_MEMHOSTREGISTER_PORTABLE: c_uint = 1;
    CU_MEMHOSTREGISTER_DEVICEMAP: c_uint = 2;
    CU_MEM_ALLOCATION_TYPE_PINNED: c_int = 1;
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR: c_int = 1;
    CU_MEM_LOCATION_TYPE_DEVICE: c_int = 1;
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE: c_int = 3;
    CU_MEM_ALLOC_GRANULARITY_MINIMUM: c_int = 0;
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD: c_int = 1;
    CU_MULTICAST_GRANULARITY_MINIMUM: c_int = 0;
    CU_MEMCPY_SRC_ACCESS_ORDER_STREAM: c_int = 1;
    CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE: c_uint = 1;

    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: c_int = 1;
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: c_int = 6;
}

/// A context, stream, event, graph, module or function of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: we never dereference a handle, and the driver accepts one from any thread.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());
}

/// `CUmemLocation`
#[repr(C)]
pub(crate) struct Location {
    pub kind: c_int,
    pub id: c_int,
}

/// `CUmemAllocationProp`
#[repr(C)]
pub(crate) struct AllocationProperties {
    pub kind: c_int,
    pub handle_types: c_int,
    pub location: Location,
    pub windows_metadata: usize,
    pub flags: [u8; 8],
}

/// `CUmemAccessDesc`
#[repr(C)]
pub(crate) struct Access {
    pub location: Location,
    pub flags: c_int,
}

/// `CUmulticastObjectProp`
#[repr(C)]
pub(crate) struct MulticastProperties {
    pub devices: c_uint,
    pub bytes: usize,
    pub handle_types: u64,
    pub flags: u64,
}

/// `CUmemcpyAttributes`
#[repr(C)]
pub(crate) struct CopyAttributes {
    pub source_order: c_int,
    pub source_hint: Location,
    pub target_hint: Location,
    pub flags: c_uint,
}

/// `CUstreamBatchMemOpParams`, as its `waitValue` member.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct WaitValue {
    pub operation: c_int,
    pub address: u64,
    pub value: u32,
    pub value_high: u32,
    pub flags: c_uint,
    pub alias: u64,
    pub padding: u64,
}

/// `CUlaunchAttribute`, with a value that is an `int`.
#[repr(C, align(8))]
pub(crate) struct LaunchAttribute {
    pub id: c_int,
    pub padding: c_int,
    pub value: c_int,
    pub value_padding: [c_int; 15],
}

/// `CUlaunchConfig`
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}
