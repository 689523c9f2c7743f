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

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use unisono_types::{Error, ErrorKind, Result};

/// Builds a plugin, once, or says that the test is skipped, which in CI is a failure.
fn build(name: &str, mpicc: &str) -> Option<PathBuf> {
    static BUILT: Mutex<Option<HashMap<PathBuf, std::process::Output>>> = Mutex::new(None);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins").join(mpicc);
    let file = folder.join(format!("libunisono_island_{name}.so"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-plugins");
    let mut command = Command::new(script);
    command.arg(folder).arg(name).env("MPICC", mpicc).env("CFLAGS", "-Werror");

    let mut built = BUILT.lock().unwrap();
    let entry = built.get_or_insert_default().entry(file.clone());
    let output = entry.or_insert_with(|| command.output().unwrap()).clone();
    drop(built);
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.status.code() == Some(3) && std::env::var_os("CI").is_none() {
        eprintln!("skipped: {complaint}");
        return None;
    }
    assert!(output.status.success(), "{complaint}");
    Some(file)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.err().expect("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?}: {error}");
    error
}
