//! Schedules on disk.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use unisono_formats::{Format, MAX_FILE_BYTES, ScheduleFile};
use unisono_types::{Error, Result};

/// Reads a file in any format. It is not verified yet.
pub fn read_schedule(path: &Path) -> Result<ScheduleFile> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path, cause))?;
    unisono_formats::read(&bytes).map_err(|cause| cause.about(path.display()))
}

/// Writes our JSON or MSCCL's XML, as the name ends.
pub fn write_schedule(file: &ScheduleFile, path: &Path) -> Result<()> {
    let format = Format::for_path(path)?;
    let text = unisono_formats::write(file, format).map_err(|cause| cause.about(path.display()))?;
    crate::save::replace(path, &text)
        .map_err(|cause| Error::system(format_args!("write {}", path.display()), cause))
}

/// The `.json` and `.xml` files of a folder in the order of their names, or else that one file.
pub(super) fn read_all(path: &Path) -> Result<Vec<(PathBuf, ScheduleFile)>> {
    let read = |path: PathBuf| read_schedule(&path).map(|file| (path, file));
    if !path.is_dir() {
        return Ok(vec![read(path.into())?]);
    }
    let entries = path.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| unreadable(path, cause))?;
    paths.retain(|it| Format::for_path(it).is_ok() && !it.is_dir());
    paths.sort();
    if paths.is_empty() {
        let message = format!("{} holds no .json or .xml file", path.display());
        return Err(Error::invalid_argument(message));
    }
    paths.into_iter().map(read).collect()
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::invalid_argument(format!("cannot read {}: {cause}", path.display()))
}
