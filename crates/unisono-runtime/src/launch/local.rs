//! A whole job in one process.

use std::panic::resume_unwind;
use std::thread::ScopedJoinHandle;

use crate::UniqueId;
use unisono_device::Device;
use unisono_types::{Error, ErrorKind, Result};

use crate::membership::check_rank;
use crate::{Communicator, Settings};

impl Communicator {
    /// All ranks of a communicator in this process, one for each entry of `gpus`.
    pub fn local(settings: Settings, gpus: Vec<Option<Device>>) -> Result<Vec<Self>> {
        let (id, ranks) = (&UniqueId::local()?, gpus.len());
        check_rank(0, ranks)?;
        std::thread::scope(|scope| {
            let join = |(rank, gpu)| {
                let settings = settings.clone();
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || Self::join(id, rank, ranks, settings, gpu))
                    .map_err(|cause| {
                        Error::system(format!("start a thread for rank {rank}"), cause)
                    })
            };
            let threads: Vec<_> = gpus.into_iter().enumerate().map(join).collect::<Result<_>>()?;
            let finish = |thread: ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            let outcomes: Vec<Result<Self>> = threads.into_iter().map(finish).collect();
            // One rank's failure reaches the others only as the loss of that rank.
            let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            match errors.find(|error| error.kind() != ErrorKind::PeerLost) {
                Some(cause) => Err(cause.clone()),
                None => outcomes.into_iter().collect(),
            }
        })
    }
}
