//! `unisono._native`: the runtime, for the Python package. `_native.pyi` describes it.
//!
//! It takes raw addresses, so it is as unsafe as `ctypes`; the package keeps their owners alive.

mod call;
mod comm;
mod error;
mod joining;
mod mail;
mod primitives;
mod schedule;
mod steps;
mod synth;
mod ticket;
mod view;
mod waiting;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use unisono_types::{DataType, Operator};

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    waiting::install();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DATA_TYPES", Vec::from_iter(DataType::ALL.iter().map(|it| it.name())))?;
    module.add("OPERATORS", Vec::from_iter(Operator::ALL.iter().map(|it| it.name())))?;
    module.add("KINDS", call::kinds())?;
    module.add_function(wrap_pyfunction!(synth::save_text, module)?)?;
    module.add_class::<comm::Comm>()?;
    module.add_class::<mail::Mail>()?;
    module.add_class::<primitives::Primitive>()?;
    module.add_class::<schedule::Verified>()?;
    module.add_class::<steps::Writer>()?;
    module.add_class::<synth::Search>()?;
    module.add_class::<ticket::Ticket>()?;
    module.add_class::<joining::Setup>()?;
    module.add_class::<view::View>()
}

/// What our locks guard is whole between any two statements, so a panic spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
