//! Measured tuning: what has been measured, how it is stored, and what it predicts.

mod codec_key;
mod model;
mod profile;
mod profiler;
mod rig;

use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use unisono_types::{Error, Hosts, Result, check_version};

pub(crate) use self::model::{Estimate, Model};
pub(crate) use self::profile::{Cluster, Profile};
pub use self::profiler::Progress;
use crate::compression::Compression;

const FORMAT: &str = "unisono-tuning";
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
    format: String,
    version: u64,
    profiles: Profiles,
}

impl Tuning {
    /// Reads a file that holds what [`Self::to_json`] made.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = unisono_machine::read_text(path).map_err(|cause| {
            Error::invalid_argument(format!(
                "{cause}; `unisono tune` makes a tuning file, and UNISONO_TUNING also takes auto, \
                 measure and off"
            ))
        })?;
        Self::from_json(&text).map_err(|it| Error::invalid_argument(it).about(path.display()))
    }

    fn from_json(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Stamp {
            format: String,
            version: u64,
        }
        let foreign = "this tuning file is not one that `unisono tune` wrote";
        let malformed = |cause| format!("{foreign}: {cause}");
        let Stamp { format, version } = serde_json::from_str(text).map_err(malformed)?;
        if format != FORMAT {
            return Err(format!("{foreign}: `format` must be {FORMAT:?}, not {format:?}"));
        }
        check_version(version, VERSION)?;
        let Stored::<Vec<Profile>> { profiles, .. } =
            serde_json::from_str(text).map_err(malformed)?;
        match profiles.iter().position(|profile| !profile.is_plausible()) {
            Some(index) => Err(format!("profile {index} has a size, speed or time of 0 or less")),
            None => Ok(Self { profiles }),
        }
    }

    /// The stored form.
    pub fn to_json(&self) -> String {
        let stored = Stored { format: FORMAT.into(), version: VERSION, profiles: &self.profiles };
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

    /// What it has not measured of such a job. `is_proxied` is as for [`Compression::measurable`].
    pub(crate) fn gap(
        &self,
        cluster: &Cluster,
        compression: &Compression,
        is_proxied: bool,
    ) -> Option<String> {
        let Some(profile) = self.profile_of(cluster) else {
            return Some(format!("this shape of job ({cluster})"));
        };
        let (_, format) = compression.measurable(is_proxied).find(|it| !profile.knows(&it.1))?;
        Some(format!("one of the policy's codecs, {}", format.configured.description))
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
