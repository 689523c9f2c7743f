//! A configuration file, once it has been read.

use std::ops::RangeInclusive;

use unisono_codec::Configured;
use unisono_types::Collective;

use crate::{Mode, Purpose, Shots, Strategy};

/// What is compressed, with which codecs, and how choices are tuned.
///
/// The default compresses nothing and has tuning off.
#[derive(Clone, Debug)]
pub struct Policy {
    /// It has rules for the purposes of this mode only.
    pub mode: Mode,
    /// How many pieces of a message are under way at once, from 1 to 16. `None` is `"auto"`.
    pub depth: Option<usize>,
    /// What is measured.
    pub autotune: Autotune,
    /// How often a pattern of calls must repeat before it tells a communicator's role.
    pub observation_iterations: usize,
    /// The shape of the job. There is one exactly in training mode.
    pub classifier: Option<Classifier>,
    /// The most that codecs may keep between calls.
    pub pool_limit_bytes: Option<usize>,
    /// What the user should know, such as which keys have no effect. Each names its file and line.
    pub remarks: Vec<String>,
    pub(crate) shots: Vec<(Collective, Shots)>,
    pub(crate) rules: Vec<(Purpose, Collective, Rule)>,
}

/// How one kind of call is compressed. At least one scope has a codec.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Smaller calls go uncompressed.
    pub threshold_bytes: usize,
    /// The codec inside a host.
    pub intra: Option<Configured>,
    /// The codec between hosts.
    pub inter: Option<Configured>,
}

/// Measured tuning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autotune {
    /// Whether links and codecs are profiled without being asked.
    pub enabled: bool,
    /// The sizes to profile. It starts above 0 and is not empty.
    pub bytes: RangeInclusive<usize>,
    /// Untimed runs of each size.
    pub warmup: usize,
    /// Timed runs of each size; at least 1.
    pub iterations: usize,
}

/// What tells a communicator's role. The product of the three sizes cannot overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Classifier {
    /// The ranks of a data-parallel group.
    pub data: usize,
    /// The ranks of a tensor-parallel group.
    pub tensor: usize,
    /// The stages of a pipeline.
    pub pipeline: usize,
    /// What data-parallel traffic looks like.
    pub strategy: Strategy,
    /// Whether tensor-parallel traffic is reduce-scatter and all-gather, and not all-reduce.
    pub sequence_parallel: bool,
}

impl Policy {
    /// The algorithm that is forced on compressed calls of `collective`. `None` is `"auto"`.
    pub fn shots(&self, collective: Collective) -> Option<Shots> {
        self.shots.iter().find(|forced| forced.0 == collective).map(|forced| forced.1)
    }

    /// `None` if such calls are never compressed.
    pub fn rule(&self, purpose: Purpose, collective: Collective) -> Option<&Rule> {
        self.rules().find(|it| (it.0, it.1) == (purpose, collective)).map(|it| it.2)
    }

    /// Every rule, in an order that does not depend on the file's.
    pub fn rules(&self) -> impl Iterator<Item = (Purpose, Collective, &Rule)> {
        self.rules.iter().map(|(purpose, collective, rule)| (*purpose, *collective, rule))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::Normal,
            depth: None,
            autotune: Autotune {
                enabled: false,
                bytes: 256 << 10..=8 << 30,
                warmup: 3,
                iterations: 10,
            },
            observation_iterations: 5,
            classifier: None,
            pool_limit_bytes: None,
            remarks: Vec::new(),
            shots: Vec::new(),
            rules: Vec::new(),
        }
    }
}
