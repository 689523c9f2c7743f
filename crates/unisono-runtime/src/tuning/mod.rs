//! Measured tuning: what has been measured, how it is stored, and what it predicts.

mod model;
mod profile;
mod profiler;
mod rig;

use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use unisono_types::{Error, Hosts, Result};

pub(crate) use self::model::{Estimate, Model};
pub(crate) use self::profile::{Cluster, Profile};
pub use self::profiler::Progress;

const VERSION: u64 = 1;

/// Measurements for any number of shapes of job.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    profiles: Vec<Profile>,
}

/// The file. It is apart from [`Tuning`], which nobody may deserialize unchecked.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<Profiles> {
    version: u64,
    profiles: Profiles,
}

impl Tuning {
    /// Reads a file that holds what [`Self::to_json`] made.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().display());
        let refuse = |problem| Error::invalid_argument(format!("the tuning file {name} {problem}"));
        let text = std::fs::read_to_string(path).map_err(|cause| {
            let others = "UNISONO_TUNING also takes auto, measure and off";
            refuse(format!("cannot be read: {cause}; `unisono tune` makes one, and {others}"))
        })?;
        Self::from_json(text.trim_start_matches('\u{feff}')).map_err(refuse)
    }

    fn from_json(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Stamp {
            version: u64,
        }
        let malformed = |cause| format!("is not one that `unisono tune` wrote: {cause}");
        let Stamp { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != VERSION {
            return Err(format!("has version {version}, but this Unisono reads version {VERSION}"));
        }
        let Stored::<Vec<Profile>> { profiles, .. } =
            serde_json::from_str(text).map_err(malformed)?;
        match profiles.iter().position(|profile| !profile.is_plausible()) {
            Some(index) => {
                Err(format!("has a size, speed or time of 0 or less in profile {index}"))
            }
            None => Ok(Self { profiles }),
        }
    }

    /// The stored form.
    pub fn to_json(&self) -> String {
        let stored = Stored { version: VERSION, profiles: &self.profiles };
        serde_json::to_string_pretty(&stored).expect("it has only numbers, strings and lists")
            + "\n"
    }

    /// Adds the profiles of `newer`, in place of any for the same shapes of job.
    pub fn merge(&mut self, newer: Self) {
        self.profiles.retain(|old| newer.profile_of(&old.cluster).is_none());
        self.profiles.extend(newer.profiles);
    }

    /// Whether any of it was measured with islands that their own libraries ran.
    #[doc(hidden)]
    pub fn has_libraries(&self) -> bool {
        self.profiles.iter().any(|profile| profile.cluster.libraries)
    }

    pub(crate) fn profile_of(&self, cluster: &Cluster) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.cluster == *cluster)
    }

    /// Whether devices on these hosts were found to all-reduce faster without their vendor's library.
    pub(crate) fn prefers_our_own(&self, hosts: &Hosts) -> bool {
        let [ours, theirs] =
            [false, true].map(|libraries| self.profile_of(&Cluster::new(hosts, true, libraries)));
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours.is_faster_than(theirs))
    }

    pub(crate) fn digest(&self) -> u64 {
        FxBuildHasher.hash_one(self.to_json())
    }
}
