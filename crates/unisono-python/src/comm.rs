//! One rank's communicator. Threads take turns at it.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use unisono_device::RawStream;
use unisono_runtime::{Call, Communicator, Control, Prepared, Query, Queue, Role, UniqueId};
use unisono_types::{Error, Result};

use crate::call::RawCall;
use crate::error::raise;
use crate::joining::{Accelerator, Setup, accelerator};
use crate::schedule::{Verified, with_all};
use crate::ticket::Ticket;
use crate::{lock, waiting};

#[pyclass(frozen, module = "unisono._native")]
pub(crate) struct Comm {
    /// Empty once it is closed. It is never locked by a thread that holds the interpreter.
    shared: Arc<Mutex<Option<Communicator>>>,
    control: Control,
    #[pyo3(get)]
    rank: usize,
    #[pyo3(get)]
    ranks: usize,
    #[pyo3(get)]
    hosts: usize,
    #[pyo3(get)]
    device: Option<usize>,
    #[pyo3(get)]
    accelerator: Accelerator,
}

#[pymethods]
impl Comm {
    fn run(&self, py: Python<'_>, call: RawCall, stream: Option<usize>) -> PyResult<()> {
        // SAFETY: the package keeps the buffers alive until the call has ended.
        self.with(py, |comm| unsafe {
            let stream = stream_of(comm, stream)?;
            match call.request(&stream)? {
                Some(request) => comm.run_request(request),
                None => comm.run(&call.check(comm, &stream)?),
            }
        })
    }

    #[pyo3(signature = (calls, stream, compressed = false))]
    fn run_all(
        &self,
        py: Python<'_>,
        calls: Vec<RawCall>,
        stream: Option<usize>,
        compressed: bool,
    ) -> PyResult<()> {
        // SAFETY: as in `run`.
        self.with(py, |comm| unsafe { prepare(comm, &calls, stream, compressed)?.run() })
    }

    #[pyo3(signature = (calls, stream, owners, compressed = false))]
    fn start(
        &self,
        py: Python<'_>,
        calls: Vec<RawCall>,
        stream: Option<usize>,
        owners: Py<PyAny>,
        compressed: bool,
    ) -> PyResult<Ticket> {
        // SAFETY: the ticket keeps the buffers' owners until the calls have ended.
        let ticket =
            self.with(py, |comm| unsafe { prepare(comm, &calls, stream, compressed)?.start() })?;
        Ok(Ticket::new(ticket, None, owners))
    }

    fn order(&self, py: Python<'_>, earlier: usize, later: usize) -> PyResult<()> {
        self.with(py, |comm| match [earlier, later].map(|it| stream_of(comm, Some(it))) {
            [Ok(Some(earlier)), Ok(Some(later))] => comm.order(&earlier, &later),
            [earlier, later] => earlier.and(later).map(drop),
        })
    }

    #[pyo3(signature = (color, key, setup = None))]
    fn split(
        &self,
        py: Python<'_>,
        color: Option<u32>,
        key: i64,
        setup: Option<&Setup>,
    ) -> PyResult<Option<Self>> {
        let settings = setup.map(|it| it.0.clone());
        let part = self.aside(py, move |comm| {
            comm.split(color, key, settings.as_ref().unwrap_or(comm.settings()))
        })?;
        Ok(part.map(Self::from))
    }

    fn with_schedules(&self, py: Python<'_>, schedules: Vec<Py<Verified>>) -> PyResult<Self> {
        let settings = self.with(py, |comm| Ok(with_all(comm.settings(), &schedules)))?;
        self.aside(py, move |comm| comm.duplicate(&settings)).map(Self::from)
    }

    fn islands(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(py, |comm| Ok(comm.islands()))
    }

    fn find_custom(&self, py: Python<'_>, name: &str) -> PyResult<usize> {
        self.with(py, |comm| comm.find_custom(name))
    }

    fn shrink(&self, py: Python<'_>) -> PyResult<Self> {
        self.aside(py, Communicator::shrink).map(Self::from)
    }

    fn grow(&self, py: Python<'_>, id: &[u8], ranks: usize) -> PyResult<Self> {
        let id = UniqueId::from_bytes(id).map_err(raise)?;
        self.aside(py, move |comm| comm.grow(&id, ranks, comm.settings())).map(Self::from)
    }

    fn abort(&self) {
        self.control.abort();
    }

    fn check(&self, thoroughly: bool) -> PyResult<()> {
        if thoroughly { self.control.check() } else { self.control.failure() }.map_err(raise)
    }

    fn last_algorithm(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |comm| Ok(comm.last_choice().map(|choice| choice.to_string())))
    }

    fn explain(
        &self,
        py: Python<'_>,
        collective: &str,
        data_type: &str,
        bytes: usize,
        op: Option<&str>,
    ) -> PyResult<String> {
        self.with(py, |comm| {
            let operator = op.map(str::parse).transpose()?;
            let query = Query::new(collective.parse()?, data_type.parse()?, bytes);
            Ok(comm.explain(query.operator(operator))?.to_string())
        })
    }

    fn role(&self, py: Python<'_>) -> PyResult<Option<&'static str>> {
        self.with(py, |comm| Ok(comm.role().map(Role::name)))
    }

    fn is_pipeline(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |comm| Ok(comm.is_pipeline()))
    }

    fn set_role(&self, py: Python<'_>, role: Option<&str>) -> PyResult<()> {
        let role = parse_role(role)?;
        self.with(py, |comm| {
            comm.set_role(role);
            Ok(())
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(lock(&self.shared).take()));
    }
}

impl Comm {
    pub(crate) fn surrender(&self, py: Python<'_>) -> Result<Communicator> {
        py.detach(|| lock(&self.shared).take().ok_or_else(closed))
    }

    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&Communicator) -> Result<T> + Send,
    ) -> PyResult<T> {
        waiting::abortably(py, &self.control, || {
            call(lock(&self.shared).as_ref().ok_or_else(closed)?)
        })
    }

    fn aside<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Communicator) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let shared = self.shared.clone();
        waiting::aside(
            py,
            move || work(lock(&shared).as_ref().ok_or_else(closed)?),
            || self.abort(),
        )
    }
}

impl From<Communicator> for Comm {
    fn from(comm: Communicator) -> Self {
        Self {
            control: comm.control(),
            rank: comm.rank(),
            ranks: comm.ranks(),
            hosts: comm.hosts(),
            device: comm.device().map(|gpu| gpu.ordinal()),
            accelerator: accelerator(comm.settings()),
            shared: Arc::new(Some(comm).into()),
        }
    }
}

pub(crate) fn parse_role(name: Option<&str>) -> PyResult<Option<Role>> {
    name.map(str::parse).transpose().map_err(raise)
}

pub(crate) fn closed() -> Error {
    Error::invalid_argument("the communicator has been closed")
}

fn prepare<'a>(
    comm: &'a Communicator,
    calls: &[RawCall],
    stream: Option<usize>,
    is_explicit: bool,
) -> Result<Prepared<'a>> {
    let stream = stream_of(comm, stream)?;
    let calls: Vec<_> = calls
        .iter()
        .map(|call| Ok(Call { is_explicit, ..call.check(comm, &stream)? }))
        .collect::<Result<_>>()?;
    comm.prepare(&calls)
}

fn stream_of(comm: &Communicator, raw: Option<usize>) -> Result<Option<Queue>> {
    let borrow = |raw| {
        let without = "the buffers are on a GPU, but this communicator was made without a device";
        // SAFETY: the caller's stream is valid for the length of the call.
        unsafe { comm.queue(RawStream(raw)) }.ok_or_else(|| Error::invalid_argument(without))
    };
    raw.map(borrow).transpose()
}
