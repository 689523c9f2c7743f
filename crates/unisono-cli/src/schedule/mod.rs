//! The commands on schedule files.

pub(crate) mod convert;
pub(crate) mod show;
pub(crate) mod verify;

use std::path::Path;

use anyhow::{Context, Result};
use unisono_formats::ScheduleFile;
use unisono_runtime::save;

use crate::output;

/// Reads and verifies a file, and prints the remarks on it.
fn load(path: &Path) -> Result<ScheduleFile> {
    let file = unisono_runtime::read_schedule(path)?;
    print_notes(path, &file.remarks);
    Ok(file)
}

pub(crate) fn print_notes(path: &Path, notes: &[String]) {
    for note in notes {
        output::complain(format_args!("{}: note: {note}", path.display()));
    }
}

pub(crate) fn store(path: &Path, contents: &str) -> Result<()> {
    save::replace(path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    output::remark(format_args!("Saved {}", path.display()));
    Ok(())
}
