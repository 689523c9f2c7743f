//! Joining the job that a launcher started.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::UniqueId;
use unisono_device::Device;
use unisono_types::{Error, Result};

use super::environment::{Environment, about};
use super::launchers::{Launcher, Meeting};
use super::posting::{self, SharedFile, TorchStore};
use super::{ADDRESS, FILE, RANK, RANKS, with_secret};
use crate::{Communicator, Settings};

impl Communicator {
    /// Joins the job of the launcher that started this process.
    pub fn from_env(settings: Settings, gpu: Option<Device>) -> Result<Self> {
        // Each process's nth communicator meets the others' nth, however many tries that takes.
        static JOINED: AtomicU64 = AtomicU64::new(0);
        join(&Environment::current(), JOINED.load(Relaxed), settings, gpu)
            .inspect(|_| _ = JOINED.fetch_add(1, Relaxed))
    }
}

fn join(
    environment: &Environment,
    nth: u64,
    settings: Settings,
    gpu: Option<Device>,
) -> Result<Communicator> {
    let launcher = Launcher::innermost(environment).ok_or_else(no_launcher)?;
    let place = launcher.place(environment)?;
    let job = launcher.job(environment);
    let secret = settings.secret().map(str::to_owned);
    let mut purposes = vec![format!("environment {job}{nth}")];

    // Beside a meeting of the user's choice, an id serves only as a secret.
    let (meeting, key) = match chosen_meeting(environment)? {
        _ if place.ranks == 1 => (Meeting::Id(UniqueId::local()?), None),
        Some(chosen) => (chosen, environment.id()?),
        None => (launcher.meeting(environment, place.ranks)?, None),
    };
    purposes.extend(key.as_ref().map(|id| format!("id {id}")));
    let specialise = |id: &UniqueId| {
        with_secret(purposes.iter().fold(id.clone(), |id, it| id.derive(it)), secret.as_deref())
    };
    let id = match meeting {
        Meeting::Id(id) => id,
        Meeting::OneHost(words) => UniqueId::named(&words, secret.as_deref()),
        Meeting::Address(address) => {
            // Only the port names the job, since hosts may know rank 0's by different names.
            let port = address.rsplit(':').next().unwrap_or_default();
            let id = key.unwrap_or_else(|| UniqueId::named("address", secret.as_deref()));
            id.derive(port).meeting_at(&address)?
        }
        Meeting::File(path) => {
            return posting::join(&mut SharedFile(path), specialise, place, settings, gpu);
        }
        Meeting::Store(address) => {
            let key = format!("/unisono/{job}{nth}");
            let mut store = TorchStore::new(address, key, settings.timeout);
            return posting::join(&mut store, specialise, place, settings, gpu);
        }
    };
    Communicator::join(&specialise(&id), place.rank, place.ranks, settings, gpu)
}

/// The meeting that the user asks for instead of the launcher's.
fn chosen_meeting(environment: &Environment) -> Result<Option<Meeting>> {
    match (environment.text(ADDRESS), environment.raw(FILE)) {
        (Some(_), Some(_)) => {
            Err(Error::invalid_argument(format!("{ADDRESS} and {FILE} are both set; choose one")))
        }
        (Some(address), None) => {
            // Checked here, where the error can name the variable.
            UniqueId::local()?.meeting_at(&address).map_err(about(ADDRESS))?;
            Ok(Some(Meeting::Address(address)))
        }
        (None, path) => Ok(path.map(|path| Meeting::File(path.into()))),
    }
}

fn no_launcher() -> Error {
    Error::invalid_argument(format!(
        "{RANK} is not set, nor are another launcher's variables; start the program with \
         `unisono run --ranks N -- PROGRAM`, torchrun, mpirun or srun, or set {RANK}, {RANKS} \
         and {ADDRESS}"
    ))
}
