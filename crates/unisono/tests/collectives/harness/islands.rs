//! What runs each island of a job.

use std::path::PathBuf;

use unisono::CommunicatorBuilder;
use unisono_device::{Library, Platform};
use unisono_stand_ins::{build_plugin, library_path, plugin_path, runtime_path};

pub(super) const MPICC: &str = "mpicc.openmpi";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runner {
    /// Our host executor.
    Host,
    /// One of `scripts/build-plugins`, on host buffers.
    Plugin(&'static str),
    /// A stand-in for a vendor's library, on the stand-in for its runtime.
    Vendor(Library),
    /// A stand-in runtime, with no library.
    Copies(Platform),
    /// Our kernels.
    Kernels,
    /// A GPU, served as if it could not run them.
    GpuCopies,
    /// The real one.
    Nccl,
}

impl Runner {
    pub(crate) fn library(self) -> Option<Library> {
        match self {
            Self::Plugin(name) => Some(name.parse().unwrap_or(Library::Plugin)),
            Self::Vendor(library) => Some(library),
            Self::Nccl => Some(Library::Nccl),
            _ => None,
        }
    }

    pub(crate) fn has_library(self) -> bool {
        self.library().is_some()
    }

    pub(super) fn has_gpu(self) -> bool {
        matches!(self, Self::Kernels | Self::GpuCopies | Self::Nccl)
    }

    pub(super) fn stand_in(self) -> Option<Platform> {
        match self {
            Self::Vendor(library) => {
                unisono_stand_ins::libraries().find(|it| it.0 == library).map(|it| it.1)
            }
            Self::Copies(platform) => Some(platform),
            _ => None,
        }
    }

    /// Says why not, if it is not.
    pub(super) fn is_available(self) -> bool {
        if let Self::Plugin(name) = self {
            super::processes::is_a_rank() || build_plugin(name, MPICC).is_some()
        } else {
            true
        }
    }

    /// The settings of a rank, whose stand-in device has the number `device`.
    pub(super) fn configure(
        self,
        mut builder: CommunicatorBuilder,
        device: usize,
    ) -> CommunicatorBuilder {
        let with = |builder: CommunicatorBuilder, library: &str, path: PathBuf| {
            builder.set("island_library", library).set(&format!("{library}_path"), path.display())
        };
        if let Some(platform) = self.stand_in() {
            builder = builder.set("accelerator", format!("{platform}:{device}"));
            builder = builder.set("runtime_path", runtime_path(platform).display());
        }
        match self {
            Self::Plugin(name @ ("mpi" | "gloo")) => with(builder, name, plugin_path(name, MPICC)),
            Self::Plugin(name) => with(builder, "plugin", plugin_path(name, MPICC)),
            Self::Vendor(library) => with(builder, library.name(), library_path(library)),
            Self::Nccl => builder.set("island_library", "nccl"),
            Self::GpuCopies => builder.set("accelerator", "cuda").set("island_library", "none"),
            Self::Host | Self::Kernels | Self::Copies(_) => builder.set("island_library", "none"),
        }
    }
}
