//! The loader of island plugins, and our plugins behind it, with real libraries and processes.

mod conformance;
mod device;
mod faults;
mod gloo;
mod job;
mod large;
mod meeting;
mod mpi;
mod oracle;

use unisono_stand_ins::build_plugin as build;
use unisono_types::{Error, ErrorKind, Result};

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?}: {error}");
    error
}
