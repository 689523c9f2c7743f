//! Our errors as Python's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use unisono_types::{Error, ErrorKind, Result};

/// `unisono.Error`, with the kind and the rank that it blames.
pub(crate) fn raise(error: Error) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::InvalidArgument => "invalid-argument",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Mismatch => "mismatch",
        ErrorKind::Timeout => "timeout",
        ErrorKind::PeerLost => "peer-lost",
        ErrorKind::Aborted => "aborted",
        ErrorKind::Excluded => "excluded",
        ErrorKind::Device => "device",
        _ => "system",
    };
    Python::attach(|py| {
        let make = || {
            py.import("unisono._error")?.getattr("Error")?.call1((
                error.to_string(),
                kind,
                error.rank(),
            ))
        };
        make().map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// Turns a panic into an error, which `except Exception` catches and PyO3's own would not be.
pub(crate) fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::system("go on", "Unisono has panicked; please report that"));
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked)
}
