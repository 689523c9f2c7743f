//! Replacing a file whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(crate) fn replace(path: &Path, contents: &str) -> io::Result<()> {
    // Through a symbolic link, as a plain write would go.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    match &existing {
        Some(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Some(old) if old.permissions().readonly() => {
            return Err(io::Error::other("it is read-only"));
        }
        _ => {}
    }
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))
        // The full error would name the draft, which the user has never heard of.
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
    let file = draft.as_file_mut();
    if let Some(old) = existing {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(contents.as_bytes())?;
    file.sync_all()?;
    draft.persist(&path)?;
    Ok(())
}
