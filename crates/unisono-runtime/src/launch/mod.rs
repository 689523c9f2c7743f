//! Ways to form a communicator without handing out an id oneself.

mod ancestry;
mod environment;
mod gather;
mod join;
mod launchers;
mod local;
mod mpi;
mod posting;

use crate::UniqueId;
use unisono_types::Result;

use self::environment::Environment;
use self::launchers::Launcher;

const ID: &str = "UNISONO_ID";
const RANK: &str = "UNISONO_RANK";
const RANKS: &str = "UNISONO_RANKS";
const LOCAL_RANK: &str = "UNISONO_LOCAL_RANK";
const ADDRESS: &str = "UNISONO_ADDRESS";
const FILE: &str = "UNISONO_FILE";

/// The `UNISONO_*` variables that are read here.
pub(crate) const VARIABLES: &[&str] = &[ID, RANK, RANKS, LOCAL_RANK, ADDRESS, FILE];

/// This process's place in the job that a launcher started, known before it joins.
///
/// ```
/// # use unisono_runtime::Launch;
/// let gpu_index = Launch::detect()?.and_then(|launch| launch.local_rank()).unwrap_or(0);
/// # Ok::<(), unisono_types::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Launch {
    rank: usize,
    ranks: usize,
    local_rank: Option<usize>,
}

impl Launch {
    /// Reads the variables of the launcher whose job `Communicator::from_env` would join, and
    /// gives `None` if there is none. It contacts nobody.
    pub fn detect() -> Result<Option<Self>> {
        let environment = Environment::current();
        Launcher::innermost(&environment).map(|launcher| launcher.place(&environment)).transpose()
    }

    /// The rank that this process will have.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many processes were started.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// This process's number among those on its host, from 0, if the launcher says.
    pub fn local_rank(&self) -> Option<usize> {
        self.local_rank
    }
}

/// The id for those who also know `secret`, so that it does not suffice to have seen `id`.
fn with_secret(id: UniqueId, secret: Option<&str>) -> UniqueId {
    secret.map(|secret| id.derive(&format!("secret {secret}"))).unwrap_or(id)
}
