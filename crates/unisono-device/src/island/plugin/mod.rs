//! Island libraries behind the C interface of `plugins/include/unisono_island.h`.

mod abi;
#[cfg(test)]
mod header_check;
mod joining;
mod member;
mod search;

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use unisono_types::plugin::{check_head, entry};
use unisono_types::{Error, ErrorKind, Result};

use super::{AllGather, Island, IslandLibrary, Library, Seat};
use crate::Platform;

pub(super) fn load(library: Library, path: Option<&Path>) -> Result<Arc<dyn IslandLibrary>> {
    let (opened, file) = search::open(library, path)?;
    // SAFETY: the header gives the symbol this type.
    let entry = unsafe { opened.get::<abi::Entry>(abi::ENTRY.as_bytes()) }.ok().map(|entry| *entry);
    // Its initialisers may have started threads, so even a wrong library stays.
    std::mem::forget(opened);
    let found = entry.filter(|_| file.is_relative());
    let file = found.and_then(|entry| search::file_at(entry as *const ())).unwrap_or(file);

    let origin = format!("{} ({})", file.display(), search::setting(library));
    let plugin = entry
        .ok_or_else(|| format!("it is no plugin, since it has no `{}`", abi::ENTRY))
        // SAFETY: a library that has this symbol keeps the header's contract.
        .and_then(|entry| unsafe { Plugin::read(entry(), &file, &origin) });
    match plugin {
        Ok(plugin) => Ok(Arc::new(plugin)),
        Err(cause) => {
            Err(Error::unsupported(format!("cannot use the island plugin {origin}: {cause}")))
        }
    }
}

/// A plugin's table, once it has been checked.
#[derive(Clone)]
struct Plugin {
    description: String,
    /// The file and its setting.
    origin: String,
    platform: Option<Platform>,
    join: abi::Join,
    offers: abi::Offers,
    perform: abi::Perform,
    check: Option<abi::Check>,
    abort: abi::End,
    destroy: abi::End,
}

impl Plugin {
    /// # Safety
    /// `table` is null, or starts with a true size and version.
    unsafe fn read(table: *const abi::Table, file: &Path, origin: &str) -> Result<Self, String> {
        if table.is_null() {
            return Err(format!("its `{}` returned null", abi::ENTRY));
        }
        // SAFETY: every version starts with these two.
        let head = unsafe { table.cast::<[u32; 2]>().read() };
        check_head::<abi::Table>(head, abi::VERSION, "unisono_island.h")?;
        // SAFETY: it is of our version and long enough, so its strings are null or C strings.
        let (table, [description, platform]) =
            unsafe { (&*table, [text((*table).description), text((*table).platform)]) };
        let platform = platform.map(|name| name.parse()).transpose();
        Ok(Self {
            description: format!("{} ({})", entry(description, "description")?, file.display()),
            origin: origin.to_owned(),
            platform: platform.map_err(|error| format!("its platform is an {error}"))?,
            join: entry(table.join, "join")?,
            offers: entry(table.offers, "offers")?,
            perform: entry(table.perform, "perform")?,
            check: table.check,
            abort: entry(table.abort, "abort")?,
            destroy: entry(table.destroy, "destroy")?,
        })
    }

    fn error(&self, kind: ErrorKind, what: impl Display) -> Error {
        Error::new(kind, format!("the island plugin {} {what}", self.origin))
    }

    /// Makes one of its calls that return a status.
    fn call(
        &self,
        name: &str,
        call: impl FnOnce(&mut abi::ErrorText) -> abi::Status,
    ) -> Result<()> {
        let mut text = abi::ErrorText::EMPTY;
        let own = if self.platform.is_some() { ErrorKind::Device } else { ErrorKind::System };
        let (kind, outcome) = match call(&mut text) {
            abi::OK => return Ok(()),
            abi::FAILED => (own, "failed".into()),
            abi::UNSUPPORTED => (ErrorKind::Unsupported, "refused".into()),
            abi::PEER_LOST => (ErrorKind::PeerLost, "lost a member".into()),
            abi::ABORTED => (ErrorKind::Aborted, "was aborted".into()),
            status => (own, format!("returned the unknown status {status}")),
        };
        let cause = text.read();
        let colon = if cause.is_empty() { "" } else { ": " };
        Err(self.error(kind, format_args!("{outcome} in `{name}`{colon}{cause}")))
    }
}

impl IslandLibrary for Plugin {
    fn description(&self) -> &str {
        &self.description
    }

    fn platform(&self) -> Option<Platform> {
        self.platform
    }

    fn join(&self, seat: Seat, all_gather: AllGather<'_>) -> Result<Box<dyn Island>> {
        Ok(Box::new(joining::join(self, seat, all_gather)?))
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for a pointer that is not null.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}
