//! Ways to form a communicator without handing out an id oneself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use unisono_device::Device;
use unisono_transport::UniqueId;
use unisono_types::{Error, Result};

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
        // Each process's nth communicator meets the others' nth.
        let id = id.derive(&format!("environment {}", JOINED.fetch_add(1, Relaxed)));
        Self::join(&id, rank, ranks, settings, gpu)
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
            let outcomes = threads.into_iter().map(|thread| thread.join());
            outcomes
                .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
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
