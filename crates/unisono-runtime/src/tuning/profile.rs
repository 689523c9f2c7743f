//! What has been measured on one shape of job. These are also the types of the stored file.

use std::fmt;

use serde::{Deserialize, Serialize};
use unisono_codec::Format;
use unisono_types::Hosts;

use super::codec_key::CodecKey;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    pub(crate) cluster: Cluster,
    /// From a rank to another of its host, while all do the same.
    pub(super) intra: Option<Line>,
    /// A host's link, each way.
    pub(super) inter: Option<Line>,
    pub(super) codecs: Vec<CodecCost>,
    pub(super) trials: Vec<Trial>,
}

/// The shape of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cluster {
    /// How many ranks each has.
    hosts: Vec<usize>,
    devices: bool,
    pub(super) libraries: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    pub(super) latency_us: f64,
    pub(super) gb_per_s: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CodecCost {
    pub(super) codec: CodecKey,
    pub(super) element_bytes: usize,
    pub(super) ratio: f64,
    /// Raw bytes that are encoded and then decoded, while all ranks do the same.
    pub(super) gb_per_s: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trial {
    pub(super) way: Way,
    pub(super) bytes: usize,
    /// The slowest rank's median.
    pub(super) us: f64,
}

/// How a call is carried out, in words that mean the same under any policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Way {
    pub(super) collective: String,
    pub(super) element_bytes: usize,
    /// It is a send between hosts.
    pub(super) remote: bool,
    pub(super) algorithm: String,
    /// Within hosts, and between them.
    pub(super) codecs: [Option<CodecKey>; 2],
    pub(super) depth: Option<u8>,
}

impl Cluster {
    pub(crate) fn new(hosts: &Hosts, devices: bool, libraries: bool) -> Self {
        let hosts = (0..hosts.count()).map(|host| hosts.members(host).len()).collect();
        Self { hosts, devices, libraries }
    }
}

/// Such as `ranks 8+8, with devices`.
impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |run: &[usize]| match run {
            [ranks, _, _, ..] => format!("{}x{ranks}", run.len()),
            _ => run.iter().map(usize::to_string).collect::<Vec<_>>().join("+"),
        };
        let runs: Vec<_> = self.hosts.chunk_by(usize::eq).map(run).collect();
        let devices = if self.devices { ", with devices" } else { "" };
        let libraries = if self.libraries { ", run by libraries" } else { "" };
        write!(f, "ranks {}{devices}{libraries}", runs.join("+"))
    }
}

impl Profile {
    /// Whether it has the cost of this codec.
    pub(super) fn knows(&self, format: &Format) -> bool {
        let codec = CodecKey::of(&format.configured);
        self.codecs.iter().any(|cost| cost.codec == codec)
    }

    /// By the geometric mean over the sizes at which both have tried a plain all-reduce.
    pub(super) fn is_faster_than(&self, other: &Self) -> bool {
        let best = |profile: &Self, bytes| {
            let is_plain =
                |it: &&Trial| it.way.collective == "all-reduce" && it.way.codecs == [None, None];
            let trials = profile.trials.iter().filter(is_plain).filter(|it| it.bytes == bytes);
            trials.map(|it| it.us).min_by(f64::total_cmp)
        };
        let mut sizes: Vec<_> = self.trials.iter().map(|it| it.bytes).collect();
        sizes.dedup();
        let ratios =
            sizes.into_iter().filter_map(|bytes| Some(best(self, bytes)? / best(other, bytes)?));
        ratios.product::<f64>() < 1.0
    }

    pub(super) fn is_plausible(&self) -> bool {
        let lines = [self.intra, self.inter]
            .into_iter()
            .flatten()
            .flat_map(|it| [it.latency_us, it.gb_per_s]);
        let codecs = self.codecs.iter().flat_map(|it| [it.ratio, it.gb_per_s]);
        let trials = self.trials.iter().flat_map(|it| [it.us, it.bytes as f64]);
        lines.chain(codecs).chain(trials).all(|number| number > 0.0)
    }
}
