//! Checks that all ranks have the same policy, tuning and schedules.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use unisono_transport::Rendezvous;
use unisono_types::{Error, ErrorKind, Result};

use super::Settings;

impl Settings {
    fn facts(&self, ranks: usize) -> Result<Vec<(String, String)>> {
        Ok([self.choices.facts(&*self.policy()?)?, self.schedules.facts(ranks)?].concat())
    }

    pub(crate) fn digest(&self, ranks: usize) -> Result<u64> {
        Ok(FxBuildHasher.hash_one(self.facts(ranks)?))
    }

    /// Names the first difference, if the ranks' `digests` show that there is one.
    pub(crate) fn compare(&self, meeting: &Rendezvous, digests: &[u64]) -> Result<()> {
        let Some(rank) = digests.iter().position(|&digest| digest != digests[0]) else {
            return Ok(());
        };
        let all = meeting.exchange(self.facts(digests.len()))?;
        let value = |rank: usize, name: &str| {
            all[rank].iter().find(|fact| fact.0 == name).map_or("absent", |fact| &fact.1)
        };
        let mut names = all[0].iter().chain(&all[rank]).map(|fact| &*fact.0);
        let name = names.find(|name| value(0, name) != value(rank, name)).unwrap_or("the policy");
        let (theirs, first) = (value(rank, name), value(0, name));
        let message = format!(
            "{name} is {theirs} on rank {rank} but {first} on rank 0; it must be the same on all"
        );
        Err(Error::new(ErrorKind::Mismatch, message).blaming(rank))
    }
}
