//! Sends and receives with tags.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use unisono_runtime::{Control, Letter, Mailroom, Receipt, Region};
use unisono_types::DataType;

use crate::comm::{Comm, closed, parse_role};
use crate::error::{contain, raise};
use crate::lock;
use crate::ticket::Ticket;

/// Whether it is a send, its peer, its tag, and its buffer's type, address, bytes and owner.
type RawLetter = (bool, Option<usize>, i64, usize, usize, usize, Py<PyAny>);

#[pyclass(frozen, module = "unisono._native")]
pub(crate) struct Mail {
    /// Empty once it is closed.
    mailroom: Mutex<Option<Arc<Mailroom>>>,
    control: Control,
}

#[pymethods]
impl Mail {
    #[new]
    fn new(py: Python<'_>, comm: &Comm) -> PyResult<Self> {
        let mailroom = comm.surrender(py).and_then(Mailroom::new).map_err(raise)?;
        Ok(Self { control: mailroom.control(), mailroom: Some(mailroom.into()).into() })
    }

    fn start(&self, py: Python<'_>, letters: Vec<RawLetter>) -> PyResult<Vec<Ticket>> {
        let mailroom = lock(&self.mailroom).clone().ok_or_else(closed).map_err(raise)?;
        let split = |(is_outgoing, peer, tag, number, address, bytes, owner): RawLetter| {
            let data_type = DataType::ALL.get(number).copied().unwrap_or(DataType::U8);
            (
                Letter { is_outgoing, peer, tag, data_type, buffer: Region::host(address, bytes) },
                owner,
            )
        };
        let (letters, owners): (Vec<_>, Vec<_>) = letters.into_iter().map(split).unzip();
        // SAFETY: each ticket keeps its buffer's owner until it is done.
        let receipts =
            py.detach(|| contain(|| unsafe { mailroom.start(letters) })).map_err(raise)?;
        let ticket = |(Receipt { ticket, peer }, owner)| Ticket::new(ticket, Some(peer), owner);
        Ok(receipts.into_iter().zip(owners).map(ticket).collect())
    }

    fn set_role(&self, role: Option<&str>) -> PyResult<()> {
        let (mailroom, role) = (lock(&self.mailroom).clone().ok_or_else(closed), parse_role(role)?);
        mailroom.map(|it| it.set_role(role)).map_err(raise)
    }

    fn abort(&self) {
        self.control.abort();
    }

    fn close(&self) {
        lock(&self.mailroom).take();
    }
}
