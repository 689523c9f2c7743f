//! What each launcher's variables say about the job.

mod hydra;
mod open_mpi;
mod slurm;
#[cfg(test)]
mod tests;
mod torch;
mod unisono;

use std::path::PathBuf;

use crate::UniqueId;
use unisono_types::{Error, Result};

use super::environment::{Environment, about};
use super::{ADDRESS, FILE, Launch, ancestry};
use crate::membership::check_rank;

/// Where the processes' ancestry does not tell which launcher is the inner one, the earlier wins.
const LAUNCHERS: [&Launcher; 6] = [
    &unisono::LAUNCHER,
    &torch::TORCHRUN,
    &open_mpi::LAUNCHER,
    &hydra::LAUNCHER,
    &torch::PLAIN,
    &slurm::LAUNCHER,
];

/// How ranks find each other.
#[derive(Debug, PartialEq)]
pub(super) enum Meeting {
    /// They were all given this id.
    Id(UniqueId),
    /// They are on one host, where these words tell their job from any other.
    OneHost(String),
    /// Rank 0 listens at this `host:port`.
    Address(String),
    /// Rank 0 posts an id in the PyTorch store at this `host:port`.
    Store(String),
    /// Rank 0 posts an id in this file.
    File(PathBuf),
}

/// A launcher, by the names of its variables.
pub(super) struct Launcher {
    pub(super) name: &'static str,
    is_present: fn(&Environment) -> bool,
    rank: &'static str,
    ranks: &'static str,
    local_rank: &'static str,
    /// Those that name the job, with the same values on all hosts.
    job: &'static [&'static str],
    /// The meeting of so many ranks, unless the user chooses another.
    meeting: fn(&Environment, usize) -> Result<Meeting>,
}

impl Launcher {
    /// The launcher that started this process, rather than one that started that launcher.
    pub(super) fn innermost(environment: &Environment) -> Option<&'static Self> {
        let present = LAUNCHERS.into_iter().filter(|launcher| (launcher.is_present)(environment));
        match present.collect::<Vec<_>>()[..] {
            [only] => Some(only),
            ref several => several.iter().copied().min_by_key(|it| it.distance(environment)),
        }
    }

    /// How many processes stand between the launcher and this one.
    fn distance(&self, environment: &Environment) -> usize {
        ancestry::inheritors(environment, &[&[self.rank, self.ranks], self.job].concat())
    }

    pub(super) fn place(&self, environment: &Environment) -> Result<Launch> {
        let read = || {
            let rank = environment.required_number(self.rank)?;
            let ranks = environment.required_number(self.ranks)?;
            check_rank(rank, ranks).map_err(about(format!("{} and {}", self.rank, self.ranks)))?;
            Ok(Launch { rank, ranks, local_rank: environment.number(self.local_rank)? })
        };
        read().map_err(self.context())
    }

    /// Words that all ranks of the job have in common, and other jobs should not.
    pub(super) fn job(&self, environment: &Environment) -> String {
        environment.describe(self.job)
    }

    pub(super) fn meeting(&self, environment: &Environment, ranks: usize) -> Result<Meeting> {
        (self.meeting)(environment, ranks).map_err(self.context())
    }

    fn context(&self) -> impl FnOnce(Error) -> Error {
        about(format!("in a job started {}", self.name))
    }
}

/// The error for a launcher that leaves its ranks no way to find each other.
fn no_meeting(reason: &str) -> Error {
    Error::invalid_argument(format!(
        "{reason}. Give every rank either {ADDRESS}, a `host:port` on rank 0's host, \
         or {FILE}, a path that all hosts share"
    ))
}
