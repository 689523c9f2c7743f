//! Finds out which ranks can share memory, by trying it.
//!
//! The first rank to open a certain door convenes its host, and hands a file to all who find that
//! door. Names, addresses and boot ids can be alike on different machines; this cannot be wrong.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use tokio::time::Instant;
use unisono_types::{Error, Rank, Result};

use super::Rendezvous;
use crate::net::{Door, Frame, GREETING_LIMIT, Wire, dial_locally};
use crate::{Invitation, MemoryFile};

/// A rank's host. It must be kept until all ranks have found theirs.
pub struct Household {
    /// The same for exactly those ranks that have the same file.
    pub convener: Rank,
    /// Empty at first.
    pub file: Arc<MemoryFile>,
    _door: Option<Door>,
}

impl Rendezvous {
    /// Ranks that differ in `host_id` never find each other.
    pub fn find_household(&self, invitation: &Invitation, host_id: &str) -> Result<Household> {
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
            Ok(door) => return Ok(Household { convener: self.rank, file, _door: Some(door) }),
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {}
            Err(cause) => return Err(failed(cause)),
        }

        let patience = self.patience.clone();
        let outcome = self.monitor.run(async move {
            let visit = async {
                // The convener binds its address a moment before it listens.
                for retries in 0.. {
                    match dial_locally(&secret, patience.timeout).await {
                        Ok(wire) => return wire.receive(GREETING_LIMIT).await,
                        Err(unreached) if retries == 100 => {
                            return Err(io::Error::other(unreached.to_string()));
                        }
                        Err(_) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
                    }
                }
                unreachable!("the retries are bounded")
            };
            patience.until(Instant::now() + patience.timeout, visit).await
        });
        let mut frame = outcome?.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(failed)?;
        let file = frame.files.pop().ok_or_else(|| failed(io::Error::other("no file came")))?;
        Ok(Household {
            convener: frame.parse().map_err(failed)?,
            file: Arc::new(file.into()),
            _door: None,
        })
    }
}
