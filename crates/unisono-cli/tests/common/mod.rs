//! Running the command as a user would.

use std::process::{Command, Stdio};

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
