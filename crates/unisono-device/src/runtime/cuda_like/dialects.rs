//! How each vendor's runtime differs from NVIDIA's `libcudart`.

use std::ffi::c_int;

use crate::vendor::Places;

pub(in crate::runtime) struct Dialect {
    pub(super) places: Places,
    pub(super) prefix: &'static str,
    /// Our name for a function, and what may follow the prefix instead, best first.
    pub(super) renamed: &'static [(&'static str, &'static [&'static str])],
    /// The kinds of copy: to the device, to the host, and within the device.
    pub(super) directions: [usize; 3],
    /// The answers of an event that has not been reached.
    pub(super) not_ready: &'static [c_int],
    /// Whether a copy takes the stream before the kind, and a wait takes the event first.
    pub(super) swaps_arguments: bool,
}

impl Dialect {
    pub(super) fn symbols(&self, name: &str) -> Vec<String> {
        let renamed = self.renamed.iter().find(|(ours, _)| *ours == name);
        let names = renamed.map_or(std::slice::from_ref(&name), |(_, theirs)| theirs);
        names.iter().map(|name| format!("{}{name}", self.prefix)).collect()
    }
}

const fn places(
    file: &'static str,
    versions: &'static [u32],
    homes: &'static [&'static str],
) -> Places {
    Places { file, versions, homes, wheel: None }
}

// These two take constants whose values are not public for MetaX and Moore Threads.
const PLAIN_EVENTS: (&str, &[&str]) = ("EventCreateWithFlags", &["EventCreate"]);
const NO_CAPTURE_MODE: (&str, &[&str]) = ("ThreadExchangeStreamCaptureMode", &[]);

pub(in crate::runtime) const CUDART: Dialect = Dialect {
    places: places("libcudart.so", &[], &["/usr/local/corex", "$CUDA_PATH"]),
    prefix: "cuda",
    renamed: &[],
    directions: [1, 2, 3],
    not_ready: &[600],
    swaps_arguments: false,
};

/// Kunlunxin's `libcudart`, since the public interface of its `libxpurt` has no host functions.
pub(in crate::runtime) const XPU: Dialect =
    Dialect { places: places("libcudart.so", &[], &["/usr/local/xpu"]), ..CUDART };

pub(in crate::runtime) const HIP: Dialect = Dialect {
    places: places("libamdhip64.so", &[7, 6, 5], &["$ROCM_PATH", "/opt/rocm"]),
    prefix: "hip",
    renamed: &[("HostAlloc", &["HostMalloc"]), ("FreeHost", &["HostFree"])],
    ..CUDART
};

pub(in crate::runtime) const MACA: Dialect = Dialect {
    places: places("libmcruntime.so", &[], &["$MACA_PATH", "/opt/maca"]),
    prefix: "mc",
    renamed: &[("HostAlloc", &["MallocHost"]), PLAIN_EVENTS, NO_CAPTURE_MODE],
    ..CUDART
};

pub(in crate::runtime) const MUSA: Dialect = Dialect {
    places: places("libmusart.so", &[], &["$MUSA_HOME", "/usr/local/musa"]),
    prefix: "musa",
    renamed: &[PLAIN_EVENTS, NO_CAPTURE_MODE],
    ..CUDART
};

pub(in crate::runtime) const CNRT: Dialect = Dialect {
    places: places("libcnrt.so", &[], &["$NEUWARE_HOME", "/usr/local/neuware"]),
    prefix: "cnrt",
    renamed: &[
        ("GetErrorString", &["GetErrorStr"]),
        ("HostAlloc", &["HostMalloc"]),
        ("MemcpyAsync", &["MemcpyAsync_V2", "MemcpyAsync"]),
        ("LaunchHostFunc", &["InvokeHostFunc"]),
        ("StreamIsCapturing", &["QueueIsCapturing"]),
        ("StreamWaitEvent", &["QueueWaitNotifier"]),
        ("ThreadExchangeStreamCaptureMode", &["ThreadExchangeQueueCaptureMode"]),
        ("EventCreateWithFlags", &["NotifierCreate"]),
        ("EventRecord", &["PlaceNotifier"]),
        ("EventQuery", &["QueryNotifier"]),
        ("EventDestroy", &["NotifierDestroy"]),
    ],
    directions: [0, 2, 1],
    // The second is the older "busy".
    not_ready: &[1, 632_014],
    swaps_arguments: true,
};
