//! Replacing a file whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Fails as [`replace`] would for want of a folder or of rights, and changes nothing.
pub fn check(path: &Path) -> io::Result<()> {
    draft_for(path).map(drop)
}

/// After a failure, the old file is as it was and no other is left.
pub fn replace(path: &Path, contents: &str) -> io::Result<()> {
    let (mut draft, path) = draft_for(path)?;
    draft.write_all(contents.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}

/// An empty file beside the one that `path` leads to, and that one's own path.
fn draft_for(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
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
    let draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))
        // The full error would name the draft, which the user has never heard of.
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
    if let Some(old) = existing {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok((draft, path))
}
