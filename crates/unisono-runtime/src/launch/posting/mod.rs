//! Joining through a place where rank 0 posts a fresh id, and the others look for it.
//!
//! An id that an earlier job left there is harmless: nobody answers to it, and ranks keep looking.

mod file;
mod store;

use std::fmt::Display;

use crate::UniqueId;
use unisono_device::Device;
use unisono_types::{Error, ErrorKind, Result};

pub(super) use self::file::SharedFile;
pub(super) use self::store::TorchStore;
use super::Launch;
use crate::{Communicator, Settings};

/// Holds one text. It is displayed as words for a message, such as "the file /a/b".
pub(super) trait Noticeboard: Display {
    fn post(&mut self, notice: &str) -> Result<()>;
    fn read(&mut self) -> Result<Option<String>>;
    fn clear(&mut self) -> Result<()>;
}

/// `specialise` makes the job's id from the posted one, with what is not for posting.
pub(super) fn join(
    board: &mut dyn Noticeboard,
    specialise: impl Fn(&UniqueId) -> UniqueId,
    Launch { rank, ranks, .. }: Launch,
    settings: Settings,
    gpu: Option<Device>,
) -> Result<Communicator> {
    if rank == 0 {
        let id = UniqueId::with_settings(&settings)?;
        let notice = format!("{id}\n");
        board.post(&notice)?;
        let outcome = Communicator::join(&specialise(&id), rank, ranks, settings, gpu);
        // Another job may have taken the place over. A notice that stays is no reason to fail.
        if board.read().is_ok_and(|current| current == Some(notice)) {
            let _ = board.clear();
        }
        return outcome;
    }

    let place = board.to_string();
    // An id in another version's format may be stale too, so it only explains a timeout.
    let mut unreadable = None;
    let mut source = || {
        let parsed = board.read()?.map(|notice| notice.parse::<UniqueId>()).transpose();
        unreadable = parsed.clone().err();
        Ok(parsed.ok().flatten().as_ref().map(&specialise))
    };
    let outcome = Communicator::join_posted(&mut source, &place, rank, ranks, settings, gpu);
    outcome.map_err(|error| match (error.kind(), unreadable) {
        (ErrorKind::Timeout, Some(cause)) => {
            Error::new(ErrorKind::Mismatch, format!("{place} holds an {cause}")).blaming(0)
        }
        _ => error,
    })
}
