//! Making communicators.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use unisono_device::Device;
use unisono_runtime::{Communicator, Settings, UniqueId};
use unisono_types::{Error, ErrorKind, Result};

use crate::comm::Comm;
use crate::error::raise;
use crate::schedule::{Verified, with_all};
use crate::waiting::aside;

type Pairs = Vec<(String, String)>;
/// A platform's name, and a device's number if the setting has one.
pub(crate) type Accelerator = Option<(&'static str, Option<usize>)>;

/// The settings of a communicator that is yet to be made.
#[pyclass(frozen, module = "unisono._native")]
pub(crate) struct Setup(pub(crate) Settings);

#[pymethods]
impl Setup {
    #[new]
    fn new(defaults: Pairs, overrides: Pairs) -> PyResult<Self> {
        let settings = apply(Settings::default(), &defaults).and_then(Settings::overridden_by_env);
        Self(settings.map_err(raise)?).changed(overrides)
    }

    fn changed(&self, overrides: Pairs) -> PyResult<Self> {
        apply(self.0.clone(), &overrides).map(Self).map_err(raise)
    }

    fn with_schedules(&self, schedules: Vec<Py<Verified>>) -> Self {
        Self(with_all(&self.0, &schedules))
    }

    fn for_sends(&self) -> Self {
        Self(self.0.clone().for_sends())
    }

    #[getter]
    fn accelerator(&self) -> Accelerator {
        accelerator(&self.0)
    }

    fn new_id(&self) -> PyResult<[u8; 128]> {
        UniqueId::with_settings(&self.0).map(|id| id.to_bytes()).map_err(raise)
    }

    fn join(
        &self,
        py: Python<'_>,
        read_id: Py<PyAny>,
        rank: usize,
        ranks: usize,
        device: Option<usize>,
    ) -> PyResult<Comm> {
        let (settings, is_interrupted) = (self.0.clone(), Arc::new(AtomicBool::new(false)));
        let flag = is_interrupted.clone();
        let alarm = Arc::new(move || flag.load(Relaxed).then(interrupted));
        let join = move || {
            Communicator::join_unless(
                alarm,
                &mut || read(&read_id),
                (rank, ranks),
                settings,
                open(device)?,
            )
        };
        aside(py, join, || is_interrupted.store(true, Relaxed)).map(Comm::from)
    }

    fn join_launch(&self, py: Python<'_>, device: Option<usize>) -> PyResult<Comm> {
        let settings = self.0.clone();
        let join = move || Communicator::from_env(settings, open(device)?);
        aside(py, join, || ()).map(Comm::from)
    }

    fn local(&self, py: Python<'_>, ranks: usize, device: Option<usize>) -> PyResult<Vec<Comm>> {
        let settings = self.0.clone();
        let make = move || Communicator::local_alike(settings, ranks, open(device)?);
        Ok(aside(py, make, || ())?.into_iter().map(Comm::from).collect())
    }
}

fn apply(mut settings: Settings, pairs: &Pairs) -> Result<Settings> {
    pairs.iter().try_for_each(|(name, value)| settings.set(name, value)).map(|()| settings)
}

pub(crate) fn accelerator(settings: &Settings) -> Accelerator {
    settings.accelerator().map(|(platform, number)| (platform.name(), number))
}

fn open(device: Option<usize>) -> Result<Option<Device>> {
    device.map(Device::open).transpose()
}

fn read(read_id: &Py<PyAny>) -> Result<Option<UniqueId>> {
    // After an interruption, the interpreter may be shutting down.
    let bytes = Python::try_attach(|py| {
        let bytes = read_id.call0(py).and_then(|id| id.extract::<Option<Vec<u8>>>(py));
        bytes.map_err(|cause| Error::system("get the job's id", cause))
    });
    bytes.ok_or_else(interrupted)??.map(|bytes| UniqueId::from_bytes(&bytes)).transpose()
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Aborted, "it was interrupted")
}
