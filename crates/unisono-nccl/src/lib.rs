//! `libunisono_nccl.so`: NCCL's C interface, and the `unisono*` functions that it lacks.
//!
//! The headers in `include/` describe each function. Handles are numbers that are looked up, so a
//! stale one is an error. Other pointers must be null or valid, as in any C interface.

#![allow(non_snake_case, reason = "the names are NCCL's")]

mod abi;
mod chore;
mod collectives;
mod compression;
mod config;
mod ending;
mod environment;
mod group;
mod handle;
mod joining;
mod logging;
mod memory;
mod one_sided;
mod operators;
mod primitives;
mod profile;
mod queries;
mod rank;
mod status;
mod succession;
mod unsupported;
mod variable;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Exports functions whose bodies give an [`Outcome`](status::Outcome), and may use the caller's
/// pointers. Neither an error nor a panic gets past them except as a result code.
///
/// Each of NCCL's has a twin with a `p` before its name, which profilers call.
macro_rules! export {
    ($($(#[twin($twin:tt)])? fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $crate::status::Code {
            // SAFETY: the caller's pointers are as the header demands.
            $crate::status::report(stringify!($name), || unsafe { $body })
        }

        $(#[cfg($twin)])?
        $crate::twin!($name($($argument: $type),*) -> $crate::status::Code);
    )*};
}

macro_rules! twin {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!("p", stringify!($name)))]
            #[allow(unused_unsafe, clippy::unused_unit)]
            unsafe extern "C" fn twin($($argument: $type),*) -> $result {
                // SAFETY: it has the same contract.
                unsafe { $name($($argument),*) }
            }
        };
    };
}
use {export, twin};

/// What our locks guard is whole between any two statements, so a panic spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
