//! Calls that are under way, and the owners of their buffers.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::error::raise;
use crate::lock;
use crate::waiting::LOOK_EVERY;

/// Those that were dropped while their calls still used the buffers.
static ORPHANS: Mutex<Vec<(unisono_runtime::Ticket, Py<PyAny>)>> = Mutex::new(Vec::new());

#[pyclass(frozen, module = "unisono._native")]
pub(crate) struct Ticket {
    inner: unisono_runtime::Ticket,
    peer: Option<Arc<OnceLock<usize>>>,
    /// Taken only by `drop`.
    owners: Option<Py<PyAny>>,
}

impl Ticket {
    pub(crate) fn new(
        inner: unisono_runtime::Ticket,
        peer: Option<Arc<OnceLock<usize>>>,
        owners: Py<PyAny>,
    ) -> Self {
        // Outside the lock, since dropping an owner runs Python, which may drop tickets.
        let finished: Vec<_> =
            lock(&ORPHANS).extract_if(.., |(ticket, _)| ticket.is_done()).collect();
        drop(finished);
        Self { inner, peer, owners: Some(owners) }
    }
}

#[pymethods]
impl Ticket {
    fn is_done(&self) -> bool {
        self.inner.is_done()
    }

    /// An interruption or a timeout leaves the calls running.
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        let limit =
            timeout.map(|it| Duration::try_from_secs_f64(it.max(0.0)).unwrap_or(Duration::MAX));
        let started = Instant::now();
        while !self.inner.is_done() {
            let left = limit.map_or(LOOK_EVERY, |limit| limit.saturating_sub(started.elapsed()));
            if left.is_zero() {
                return Ok(false);
            }
            if !py.detach(|| self.inner.wait_for(left.min(LOOK_EVERY))) {
                py.check_signals()?;
            }
        }
        self.inner.wait().map(|()| true).map_err(raise)
    }

    #[getter]
    fn source(&self) -> Option<usize> {
        self.peer.as_ref()?.get().copied()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(owners) = self.owners.take().filter(|_| !self.inner.is_done()) {
            lock(&ORPHANS).push((self.inner.clone(), owners));
        }
    }
}
