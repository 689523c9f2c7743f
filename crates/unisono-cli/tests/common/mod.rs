//! Running the command as a user would.

#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub(crate) const UNISONO: &str = env!("CARGO_BIN_EXE_unisono");

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The command with these space-separated arguments.
pub(crate) fn unisono(arguments: &str) -> Command {
    let mut command = Command::new(UNISONO);
    command.args(arguments.split_whitespace());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Waits until every process that inherited the command's output has let go of it.
pub(crate) fn finish(child: std::io::Result<std::process::Child>) -> Finished {
    let output = child.unwrap().wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn failed_saying(self, words: &str) -> Self {
        assert!(matches!(self.code, Some(1..)), "{:?}: {}", self.code, self.stderr);
        assert!(self.stderr.contains(words), "`{words}` is not in: {}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }
}

/// A temporary folder in which the command runs.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    /// It has a cache of its own, so that no earlier run shows.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = unisono(arguments);
        command.current_dir(self.path()).env("UNISONO_CACHE", self.path().join("cache"));
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Finished {
        finish(self.command(arguments).spawn())
    }
}
