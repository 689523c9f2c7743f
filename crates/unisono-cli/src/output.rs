//! Writing whole lines, so that ranks which share a terminal do not garble each other's.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// Prints a line, and says whether anyone is still reading.
pub(crate) fn print(line: impl Display) -> Result<bool> {
    match io::stdout().write_all(format!("{line}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

/// Prints a line on standard error.
pub(crate) fn remark(line: impl Display) {
    // There is nowhere left to report a failure of this write.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints a problem on standard error, under the command's name.
pub(crate) fn complain(problem: impl Display) {
    remark(format_args!("unisono: {problem}"));
}
