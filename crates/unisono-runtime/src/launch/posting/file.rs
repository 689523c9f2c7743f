//! A file that all hosts share, perhaps over NFS.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use unisono_types::{Error, Result};

use super::Noticeboard;
use crate::launch::FILE;

/// How an id's text begins in every version: `UNISONO` in hexadecimal.
const SIGNATURE: &str = "554e49534f4e4f";
const LARGEST: u64 = 4096;

pub(in crate::launch) struct SharedFile(pub(in crate::launch) PathBuf);

impl SharedFile {
    fn directory(&self) -> &Path {
        self.0.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The file's text, or `None` if it is somebody else's.
    fn contents(&self) -> io::Result<Option<String>> {
        // NFS remembers that a name was absent, until opening its directory shows a change.
        drop(fs::read_dir(self.directory()));
        if !fs::symlink_metadata(&self.0)?.is_file() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        File::open(&self.0)?.take(LARGEST).read_to_end(&mut bytes)?;
        let is_id = |text: &String| {
            text.starts_with(SIGNATURE) && text.trim_end().bytes().all(|b| b.is_ascii_hexdigit())
        };
        Ok(String::from_utf8(bytes).ok().filter(is_id))
    }

    /// Readers see all of the text or none, and only the owner can be one.
    fn replace(&self, text: &str) -> io::Result<()> {
        let mut draft =
            tempfile::Builder::new().prefix(".unisono").tempfile_in(self.directory())?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(&self.0)?;
        Ok(())
    }

    fn failure(&self, verb: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::system(format!("{verb} {self} that {FILE} names"), cause)
    }
}

impl Noticeboard for SharedFile {
    fn post(&mut self, notice: &str) -> Result<()> {
        self.read()?;
        self.replace(notice).map_err(self.failure("write"))
    }

    fn read(&mut self) -> Result<Option<String>> {
        match self.contents() {
            Ok(Some(text)) => Ok(Some(text)),
            Ok(None) => Err(Error::invalid_argument(format!(
                "{FILE} is {}, which exists and was not written by Unisono; name a new file",
                self.0.display()
            ))),
            Err(cause) => match cause.kind() {
                ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle => Ok(None),
                _ => Err(self.failure("read")(cause)),
            },
        }
    }

    fn clear(&mut self) -> Result<()> {
        fs::remove_file(&self.0).map_err(self.failure("remove"))
    }
}

impl fmt::Display for SharedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the file {}", self.0.display())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use crate::UniqueId;

    use super::*;

    fn notice() -> String {
        format!("{}\n", UniqueId::local().unwrap())
    }

    #[test]
    fn an_id_replaces_a_stale_one_and_is_private() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = SharedFile(directory.path().join("id"));
        assert_eq!(file.read().unwrap(), None);
        fs::write(&file.0, format!("{SIGNATURE}ff00\n")).unwrap();

        let notice = notice();
        file.post(&notice).unwrap();
        assert_eq!(file.read().unwrap(), Some(notice));
        assert_eq!(fs::metadata(&file.0).unwrap().permissions().mode() & 0o777, 0o600);
        file.clear().unwrap();
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    }

    #[test]
    fn what_is_not_ours_is_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::write(path("notes"), "results").unwrap();
        fs::write(path("empty"), "").unwrap();
        fs::create_dir(path("folder")).unwrap();
        symlink(path("nowhere"), path("link")).unwrap();
        for name in ["notes", "empty", "folder", "link"] {
            let message = SharedFile(path(name)).post(&notice()).unwrap_err().to_string();
            assert!(message.contains("was not written by Unisono"), "{message}");
        }
        assert_eq!(fs::read_to_string(path("notes")).unwrap(), "results");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 4);

        let message = SharedFile(path("absent/id")).post(&notice()).unwrap_err().to_string();
        assert!(message.contains("that UNISONO_FILE names: No such file"), "{message}");
    }
}
