//! Ways to form a communicator without handing out an id oneself.

use std::panic::resume_unwind;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ScopedJoinHandle;

use unisono_device::Device;
use unisono_transport::UniqueId;
use unisono_types::{Error, ErrorKind, Result};

use crate::membership::check_rank;
use crate::{Communicator, Settings};

impl Communicator {
    /// Joins the job that `UNISONO_ID`, `UNISONO_RANK` and `UNISONO_RANKS` describe.
    pub fn from_env(settings: Settings, gpu: Option<Device>) -> Result<Self> {
        static JOINED: AtomicU64 = AtomicU64::new(0);
        let number = |name| {
            let text = variable(name)?;
            let invalid =
                |_| Error::invalid_argument(format!("{name} is `{text}`, which is not a number"));
            text.trim().parse().map_err(invalid)
        };
        let (rank, ranks) = (number("UNISONO_RANK")?, number("UNISONO_RANKS")?);
        let named = |name, cause| Error::invalid_argument(format!("{name}: {cause}"));
        check_rank(rank, ranks).map_err(|cause| named("UNISONO_RANK and UNISONO_RANKS", cause))?;
        let id: UniqueId =
            variable("UNISONO_ID")?.parse().map_err(|cause| named("UNISONO_ID", cause))?;
        // Each process's nth communicator meets the others' nth, however many tries that takes.
        let id = id.derive(&format!("environment {}", JOINED.load(Relaxed)));
        Self::join(&id, rank, ranks, settings, gpu).inspect(|_| _ = JOINED.fetch_add(1, Relaxed))
    }

    /// All ranks of a communicator in this process, one for each entry of `gpus`.
    pub fn local(settings: Settings, gpus: Vec<Option<Device>>) -> Result<Vec<Self>> {
        let (id, ranks) = (&UniqueId::new()?, gpus.len());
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

fn variable(name: &str) -> Result<String> {
    let value = std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    value.ok_or_else(|| {
        Error::invalid_argument(format!(
            "{name} is not set; start the program with `unisono run --ranks N -- PROGRAM`"
        ))
    })
}
