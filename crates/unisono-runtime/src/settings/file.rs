//! A file or a folder that a setting names.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use unisono_types::{Error, Result};

/// It is read once, so that a communicator can still be split or shrunk when the file is gone.
pub(crate) struct File<T> {
    path: PathBuf,
    contents: Arc<OnceLock<Result<Arc<T>>>>,
}

impl<T> Clone for File<T> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), contents: self.contents.clone() }
    }
}

impl<T> File<T> {
    pub(crate) fn named(text: &str) -> Result<Option<Self>> {
        if text.is_empty() || text.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        let path = std::path::absolute(text)
            .map_err(|cause| Error::system(format_args!("find {text}"), cause))?;
        Ok(Some(Self { path, contents: Arc::default() }))
    }

    pub(super) fn unread(self) -> Self {
        Self { contents: Arc::default(), ..self }
    }

    pub(crate) fn read(&self, read: impl FnOnce(&Path) -> Result<T>) -> Result<Arc<T>> {
        self.contents.get_or_init(|| read(&self.path).map(Arc::new)).clone()
    }
}
