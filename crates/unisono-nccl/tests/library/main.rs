//! The library as C programs meet it: the suite in `suite/`, compiled against NVIDIA's own header,
//! our headers and example, and cudarc's bindings.

mod cudarc_client;
mod environment;
mod packaging;
mod suite;

use std::path::{Path, PathBuf};
use std::process::Command;

/// Cargo builds it beside this program.
fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libunisono_nccl.so")
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folder of NVIDIA's wheels, which `scripts/test` installs.
fn nvidia() -> Option<PathBuf> {
    let pythons = std::fs::read_dir(in_crate("../../.venv/lib")).into_iter().flatten().flatten();
    let mut folders = pythons.map(|python| python.path().join("site-packages/nvidia"));
    let needed = ["nccl/include/nccl.h", "cu13/include/crt/host_config.h"];
    let found = folders.find(|folder| needed.iter().all(|file| folder.join(file).exists()));
    if found.is_none() {
        unisono_stand_ins::skip("NCCL's and CUDA's headers are not in .venv: run scripts/test");
    }
    found
}

/// Returns all that it has printed, and whether it succeeded.
fn try_run(command: &mut Command) -> (String, bool) {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    (
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        output.status.success(),
    )
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let (printed, has_succeeded) = try_run(command);
    assert!(has_succeeded, "{command:?}\n{printed}");
    printed
}
