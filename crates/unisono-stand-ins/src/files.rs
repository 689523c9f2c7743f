// Shared with the build script.

/// Each platform's name, and its file in a folder that is laid out like the vendor's.
pub(crate) const RUNTIMES: [(&str, &str); 8] = [
    ("cuda", "cuda/lib/libcuda.so.1"),
    ("cudart", "cudart/lib/libcudart.so"),
    ("hip", "hip/lib/libamdhip64.so"),
    ("maca", "maca/lib/libmcruntime.so"),
    ("musa", "musa/lib/libmusart.so"),
    ("cnrt", "cnrt/lib64/libcnrt.so"),
    ("ascend", "ascend/lib64/libascendcl.so"),
    ("xpu", "xpu/so/libcudart.so"),
];

/// Each library's name, its platform's, and its file.
pub(crate) const LIBRARIES: &[(&str, &str, &str)] = &[
    ("nccl", "cuda", "cuda/lib/libnccl.so"),
    ("rccl", "hip", "hip/lib/librccl.so.1"),
    ("ixccl", "cudart", "cudart/lib/libnccl.so"),
    ("duccl", "cudart", "cudart/lib64/libnccl.so"),
    ("mccl", "maca", "maca/lib/libmccl.so"),
    ("musaccl", "musa", "musa/lib/libmccl.so.2"),
    ("cncl", "cnrt", "cnrt/lib64/libcncl.so"),
    ("hccl", "ascend", "ascend/lib64/libhccl.so"),
    ("xccl", "xpu", "xpu/so/libbkcl.so"),
];

pub(crate) const XCCL_PLUGIN: &str = "xpu/so/libunisono_island_xccl.so";
pub(crate) const INTERPOSER: &str = "interposer/libnccl.so.2";

pub(crate) fn runtime_file(platform: &str) -> &'static str {
    RUNTIMES.iter().find(|(name, _)| *name == platform).expect("every platform has one").1
}
