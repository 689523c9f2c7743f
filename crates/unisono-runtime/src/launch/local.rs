//! A whole job in one process.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread::ScopedJoinHandle;

use unisono_device::Device;
use unisono_types::{Error, ErrorKind, Result};

use crate::membership::check_rank;
use crate::{Communicator, Settings, UniqueId};

impl Communicator {
    /// All ranks of a communicator in this process, one for each entry of `gpus`.
    pub fn local(settings: Settings, gpus: Vec<Option<Device>>) -> Result<Vec<Self>> {
        let own = |(rank, gpu)| (settings.clone().on_accelerator(rank), gpu);
        Self::local_with(gpus.into_iter().enumerate().map(own).collect())
    }

    /// The same, for `ranks` ranks that all have `gpu`.
    pub fn local_alike(settings: Settings, ranks: usize, gpu: Option<Device>) -> Result<Vec<Self>> {
        // Before anything of that length is allocated.
        check_rank(0, ranks)?;
        Self::local(settings, vec![gpu; ranks])
    }

    /// The same, with settings for each rank.
    pub fn local_with(all: Vec<(Settings, Option<Device>)>) -> Result<Vec<Self>> {
        let (id, ranks) = (&UniqueId::local()?, all.len());
        check_rank(0, ranks)?;
        // No rank joins before all have a thread, or it would wait in vain until the timeout.
        let started = &OnceLock::<Result<()>>::new();
        std::thread::scope(|scope| {
            let join = |(rank, (settings, gpu))| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || {
                        started.wait().clone()?;
                        Self::join(id, rank, ranks, settings, gpu)
                    })
                    .map_err(|cause| {
                        Error::system(format!("start a thread for rank {rank}"), cause)
                    })
            };
            let threads: Result<Vec<_>> = all.into_iter().enumerate().map(join).collect();
            started.get_or_init(|| threads.as_ref().map(drop).map_err(Error::clone));
            let finish = |thread: ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            let outcomes: Vec<Result<Self>> = threads?.into_iter().map(finish).collect();
            // One rank's failure reaches the others only as the loss of that rank.
            let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            match errors.find(|error| error.kind() != ErrorKind::PeerLost) {
                Some(cause) => Err(cause.clone()),
                None => outcomes.into_iter().collect(),
            }
        })
    }
}
