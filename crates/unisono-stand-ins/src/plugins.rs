//! Our own island plugins, which are real but need building.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Mutex;

/// Where [`build_plugin`] puts it.
pub fn plugin_path(name: &str, mpicc: &str) -> PathBuf {
    crate::built("plugins").join(mpicc).join(format!("libunisono_island_{name}.so"))
}

/// Builds a plugin, once, or says that the test is skipped, which in CI is a failure.
pub fn build_plugin(name: &str, mpicc: &str) -> Option<PathBuf> {
    static BUILT: Mutex<Option<HashMap<PathBuf, Output>>> = Mutex::new(None);
    let file = plugin_path(name, mpicc);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-plugins");
    let mut command = Command::new(script);
    command.args(file.parent()).arg(name).env("MPICC", mpicc).env("CFLAGS", "-Werror");

    let mut built = BUILT.lock().unwrap();
    let entry = built.get_or_insert_default().entry(file.clone());
    let output = entry.or_insert_with(|| command.output().unwrap()).clone();
    drop(built);
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.status.code() == Some(3) {
        crate::skip(complaint.trim());
        return None;
    }
    assert!(output.status.success(), "{complaint}");
    Some(file)
}
