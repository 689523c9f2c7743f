//! How the libraries with NCCL's interface differ.

use unisono_types::DataType::{self, Bf16, F8E4M3, F8E5M2, F64};

use crate::Platform;
use crate::vendor::Places;

pub(in crate::island::vendors) struct Dialect {
    pub(super) platform: Platform,
    pub(super) places: Places,
    pub(super) prefix: &'static str,
    /// A symbol that tells it from another vendor's library of the same name, and whether it has it.
    pub(super) telltale: Option<(&'static str, bool)>,
    /// Types that it lacks, or that no public source says it has on every device.
    pub(super) lacks: &'static [DataType],
    /// Whether the signatures of the functions that NCCL did not have from the start are known.
    pub(super) has_later_functions: bool,
}

impl Dialect {
    pub(super) fn symbols(&self, name: &str) -> Vec<String> {
        let names: &[&str] = match name {
            "Gather" | "Scatter" | "AlltoAll" | "CommRevoke" if !self.has_later_functions => &[],
            "AlltoAll" => &[name, "AllToAll"],
            _ => &[name],
        };
        names.iter().map(|name| format!("{}{name}", self.prefix)).collect()
    }
}

const fn places(file: &'static str, homes: &'static [&'static str]) -> Places {
    Places { file, versions: &[2], homes, wheel: None }
}

pub(in crate::island::vendors) const NCCL: Dialect = Dialect {
    platform: Platform::Cuda,
    places: Places {
        wheel: Some("nvidia/nccl/lib"),
        ..places("libnccl.so", &["$NCCL_HOME", "$CUDA_HOME", "/usr/local/cuda"])
    },
    prefix: "nccl",
    telltale: Some(("hipGetDevice", false)),
    lacks: &[],
    has_later_functions: true,
};

pub(in crate::island::vendors) const RCCL: Dialect = Dialect {
    platform: Platform::Hip,
    places: Places { versions: &[1], ..places("librccl.so", &["$ROCM_PATH", "/opt/rocm"]) },
    telltale: Some(("hipGetDevice", true)),
    // Some of AMD's chips give these codes to other formats than ours.
    lacks: &[F8E4M3, F8E5M2],
    ..NCCL
};

pub(in crate::island::vendors) const IXCCL: Dialect = Dialect {
    places: places("libnccl.so", &["/usr/local/corex"]),
    lacks: &[F64, Bf16, F8E4M3, F8E5M2],
    ..DUCCL
};

pub(in crate::island::vendors) const DUCCL: Dialect = Dialect {
    platform: Platform::Cudart,
    places: places("libnccl.so", &["$CUDA_PATH"]),
    prefix: "nccl",
    telltale: None,
    lacks: &[Bf16, F8E4M3, F8E5M2],
    has_later_functions: false,
};

pub(in crate::island::vendors) const MCCL: Dialect = Dialect {
    platform: Platform::Maca,
    places: places("libmccl.so", &["$MACA_PATH", "/opt/maca"]),
    prefix: "mccl",
    telltale: Some(("mcclCommMcDevice", true)),
    ..RCCL
};

pub(in crate::island::vendors) const MUSACCL: Dialect = Dialect {
    platform: Platform::Musa,
    places: places("libmccl.so", &["$MUSA_HOME", "/usr/local/musa"]),
    prefix: "mccl",
    telltale: Some(("mcclCommMuDevice", true)),
    ..DUCCL
};
