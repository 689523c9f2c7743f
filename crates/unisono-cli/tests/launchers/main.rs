//! Start-up under each launcher. Jobs run on hosts that are network namespaces of the test's own.

mod all_gather;
mod by_hand;
#[path = "../common/mod.rs"]
mod common;
mod from_mpi;
mod host;
mod mpirun;
mod program;
mod slurm;
mod torchrun;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, iter};

/// Says that a test is skipped, which in CI is a failure.
fn skip<T>(reason: impl Display) -> Option<T> {
    unisono_stand_ins::skip(reason);
    None
}

/// The program of this name on the path or in the repository's `.venv`.
fn find(name: &str, package: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let venv = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/bin");
    let mut candidates = env::split_paths(&path).chain(iter::once(venv)).map(|it| it.join(name));
    let missing = || skip(format_args!("`{name}` is missing: install {package}"));
    candidates.find(|path| path.is_file()).or_else(missing)
}
