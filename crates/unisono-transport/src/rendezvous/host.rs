//! Finds out which ranks can share memory, by trying it.
//!
//! The first rank to open a certain door convenes its host, and hands a file to all who find that
//! door. Names, addresses and boot ids can be alike on different machines; this cannot be wrong.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use unisono_types::{Error, Rank, Result};

use super::Rendezvous;
use crate::net::{Door, Frame, GREETING_LIMIT, Wire, dial_locally, is_hang_up};
use crate::{Invitation, MemoryFile};

const LONGEST_VISIT: Duration = Duration::from_secs(2);
const BETWEEN_VISITS: Duration = Duration::from_millis(1);

/// A rank's host. It must be kept until all ranks have found theirs.
pub struct Household {
    /// The same for exactly those ranks that have the same file.
    pub convener: Rank,
    /// Empty at first.
    pub file: Arc<MemoryFile>,
    _door: Option<Door>,
}

impl Rendezvous {
    /// Ranks that differ in `host_id` never find each other. `None` if the convener does not
    /// answer. It may be starting, stopped or dead, and only an exchange can tell which rank it is.
    pub fn find_household(
        &self,
        invitation: &Invitation,
        host_id: &str,
    ) -> Result<Option<Household>> {
        let secret = invitation.secret.derive(&format!("host {host_id}"));
        let failed = |cause| Error::system("share memory with the ranks of this host", cause);
        let file = Arc::new(MemoryFile::create(0)?);
        let mut welcome = Frame::of(&self.rank);
        welcome.files.push(file.as_fd().try_clone_to_owned().map_err(failed)?);
        let welcome = Arc::new(welcome);
        let receive = move |wire: Wire| {
            let welcome = welcome.clone();
            tokio::spawn(async move { wire.send(&welcome).await });
        };
        match Door::open(&self.monitor, secret.clone(), receive) {
            Ok(door) => {
                return Ok(Some(Household { convener: self.rank, file, _door: Some(door) }));
            }
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {}
            Err(cause) => return Err(failed(cause)),
        }

        let patience = self.patience.clone();
        let outcome = self.monitor.run(async move {
            let visit = async {
                let wire = dial_locally(&secret, patience.timeout).await.ok()?;
                Some(wire.receive(GREETING_LIMIT).await)
            };
            patience.until(patience.now() + LONGEST_VISIT.min(patience.timeout / 4), visit).await
        });
        let mut frame = match outcome?.flatten() {
            Some(Ok(frame)) => frame,
            Some(Err(cause)) if !is_hang_up(&cause) => return Err(failed(cause)),
            _ => {
                std::thread::sleep(BETWEEN_VISITS);
                return Ok(None);
            }
        };
        let file = frame.files.pop().ok_or_else(|| failed(io::Error::other("no file came")))?;
        let convener = frame.parse().map_err(failed)?;
        Ok(Some(Household { convener, file: Arc::new(file.into()), _door: None }))
    }
}
