//! The device runtime and the library that a rank brings to its island.

use std::sync::Arc;

use unisono_device::{Device, DeviceRuntime, IslandLibrary, Library, Platform};
use unisono_observe::log;
use unisono_types::{Error, Result};

use crate::Launch;
use crate::settings::IslandSettings;

/// Empty for a rank that our own executors serve.
#[derive(Clone, Default)]
pub(crate) struct Equipment {
    pub(crate) device: Option<Arc<dyn DeviceRuntime>>,
    pub(crate) library: Option<(Library, Arc<dyn IslandLibrary>)>,
    /// For a rank that is in no island of MPI, but that `MPI_Init` waits for.
    pub(super) spare_mpi: Option<Arc<dyn IslandLibrary>>,
}

impl Equipment {
    /// What the settings name. A library for another kind of rank, CPU or not, is passed over, so
    /// that one setting can serve a whole job.
    pub(crate) fn named(settings: &IslandSettings, gpu: Option<&Device>) -> Result<Self> {
        let open = |(platform, number): (Platform, Option<usize>)| {
            let number = match (gpu.map(Device::ordinal), number) {
                (Some(own), named)
                    if platform != Platform::Cuda || named.is_some_and(|it| it != own) =>
                {
                    return Err(Error::invalid_argument(format!(
                        "UNISONO_ACCELERATOR names another device than GPU {own}, which the rank was given"
                    )));
                }
                (Some(number), _) | (_, Some(number)) => number,
                (None, None) => Launch::detect()?.and_then(|it| it.local_rank()).unwrap_or(0),
            };
            platform.open(number, settings.runtime_path.as_deref())
        };
        let own = Self { device: settings.accelerator.map(open).transpose()?, ..Self::default() };
        if let Some(device) = &own.device {
            let (platform, number) = (device.platform(), device.ordinal());
            log!(
                Init,
                Info,
                "the rank has the device {platform}:{number}, which is served through copies"
            );
        }
        let has_device = own.device.is_some() || gpu.is_some();
        match settings.library.flatten() {
            None => Ok(own),
            Some(library @ (Library::Mpi | Library::Gloo)) if has_device => {
                Ok(own.without(library))
            }
            Some(library @ (Library::Mpi | Library::Gloo | Library::Plugin)) => {
                own.with(library, settings, gpu)
            }
            Some(library) if has_device => own.with(library, settings, gpu),
            Some(library) => Ok(own.without(library)),
        }
    }

    /// The same with `library`, and with a runtime for the rank's GPU if that needs one.
    pub(super) fn with(
        self,
        library: Library,
        settings: &IslandSettings,
        gpu: Option<&Device>,
    ) -> Result<Self> {
        check_nccl_variables(library)?;
        let loaded = library.load(settings.library_paths.get(&library).map(|it| &**it))?;
        let own = self.platform().or(gpu.map(|_| Platform::Cuda));
        match (loaded.platform(), own) {
            (Some(needed), Some(own)) if needed != own => {
                return Err(Error::invalid_argument(format!(
                    "{} is for {needed} devices, but this rank's is {own}; change \
                     UNISONO_ISLAND_LIBRARY or UNISONO_ACCELERATOR",
                    loaded.description()
                )));
            }
            (Some(_), None) | (None, Some(_)) => return Ok(self.without(library)),
            _ => {}
        }
        let for_gpu = gpu.filter(|_| self.device.is_none());
        let opened = for_gpu.map(|gpu| Platform::Cuda.open(gpu.ordinal(), None)).transpose()?;
        Ok(Self { device: self.device.or(opened), library: Some((library, loaded)), ..self })
    }

    /// In a job where some island has MPI.
    pub(super) fn let_mpi_start(&mut self, settings: &IslandSettings) -> Result<()> {
        let is_under_mpirun =
            ["PMIX_RANK", "PMI_RANK"].iter().any(|it| std::env::var_os(it).is_some());
        if is_under_mpirun && self.library.as_ref().is_none_or(|it| it.0 != Library::Mpi) {
            let loaded =
                Library::Mpi.load(settings.library_paths.get(&Library::Mpi).map(|it| &**it));
            self.spare_mpi = Some(loaded.map_err(|error| {
                let why = "MPI starts only once all processes of the mpirun have loaded it";
                Error::new(error.kind(), format!("{why}, but {error}"))
            })?);
        }
        Ok(())
    }

    fn without(self, library: Library) -> Self {
        log!(Init, Info, "{library} is not for this kind of rank, which goes without");
        self
    }

    pub(crate) fn platform(&self) -> Option<Platform> {
        self.device.as_ref().map(|device| device.platform())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.device.is_none() && self.library.is_none()
    }
}

/// These are for the program's own communicators, but a library of NCCL's kind would obey them too.
fn check_nccl_variables(library: Library) -> Result<()> {
    if !matches!(library, Library::Nccl | Library::Rccl | Library::Ixccl | Library::Duccl) {
        return Ok(());
    }
    let value = |name| std::env::var(name).unwrap_or_default();
    let variable = if !value("NCCL_COMM_ID").is_empty() {
        "NCCL_COMM_ID"
    } else if value("NCCL_COMM_BLOCKING").trim() == "0" {
        "NCCL_COMM_BLOCKING=0"
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!("{library} cannot run an island with {variable} set")))
}

/// The library that a platform's vendor offers.
pub(super) fn usual_library(platform: Platform) -> Library {
    match platform {
        Platform::Cuda => Library::Nccl,
        Platform::Cudart => Library::Ixccl,
        Platform::Hip => Library::Rccl,
        Platform::Maca => Library::Mccl,
        Platform::Musa => Library::Musaccl,
        Platform::Cnrt => Library::Cncl,
        Platform::Ascend => Library::Hccl,
        Platform::Xpu => Library::Xccl,
    }
}
