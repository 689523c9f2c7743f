#![allow(dead_code, reason = "each test file uses a part")]

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const CHILD: &str = "UNISONO_TEST_CHILD";

/// Whether this process was started by [`rerun`].
pub(crate) fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// A command that runs only the calling test, in a fresh process with no settings.
pub(crate) fn rerun() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().to_ascii_uppercase().starts_with("UNISONO_") {
            command.env_remove(name);
        }
    }
    command.env(CHILD, "1");
    command
}

/// The lines that a successful command writes to standard error.
pub(crate) fn stderr_of(command: &mut Command) -> Vec<String> {
    let Output { status, stderr, .. } = command.output().unwrap();
    let text = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{status}: {text}");
    text.lines().map(str::to_owned).collect()
}

/// A trace's events, by a strict parser once the array is closed.
pub(crate) fn events(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    serde_json::from_str(&format!("{}]", text.strip_suffix(",\n").unwrap())).unwrap()
}

/// The names of a trace's spans and instants, in the order written.
pub(crate) fn names(path: &Path) -> Vec<String> {
    let timed = events(path).into_iter().filter(|event| event["ph"] != "M");
    timed.map(|event| event["name"].as_str().unwrap().to_owned()).collect()
}
