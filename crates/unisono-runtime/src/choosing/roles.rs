//! Finds what a communicator does in a training job.
//!
//! It goes by the communicator's size and its own collectives alone. All ranks see the same of
//! both, so they reach the same verdict at the same call without a word between them.

use std::collections::VecDeque;

use unisono_observe::log;
use unisono_policy::{Classifier, Mode, Policy, Purpose, Role, Strategy};
use unisono_types::Collective::{AllGather, AllReduce, Broadcast, ReduceScatter};
use unisono_types::{Error, Operator, Rank, Result, Signature};

/// Shorter calls carry losses, norms and flags, which any communicator has.
const SHORTEST_TELLING_CALL: u64 = 1024;
/// The most calls in a pattern.
const LONGEST_PATTERN: usize = 2048;

pub(super) struct Roles {
    mode: Mode,
    pub(super) is_pipeline: bool,
    /// That of its collectives.
    role: Option<Role>,
    watch: Option<Watch>,
}

/// For a communicator that has the size of both a data-parallel and a tensor-parallel group.
struct Watch {
    classifier: Classifier,
    repeats: usize,
    /// The latest first.
    calls: VecDeque<Signature>,
    /// For each period, how many calls in a row have been like the one that far before.
    runs: Vec<usize>,
    has_broadcast: bool,
}

impl Roles {
    pub(super) fn new(policy: &Policy, ranks: usize, label: Option<Option<Role>>) -> Self {
        let mut roles = Self { mode: policy.mode, is_pipeline: false, role: None, watch: None };
        match (label, policy.classifier) {
            (Some(role), _) => roles.label(role),
            (None, Some(classifier)) if ranks > 1 => {
                roles.is_pipeline = ranks == classifier.pipeline;
                match (ranks == classifier.data, ranks == classifier.tensor) {
                    (true, true) => {
                        roles.watch = Some(Watch::new(classifier, policy.observation_iterations))
                    }
                    (true, false) => roles.role = Some(Role::Data),
                    (false, true) => roles.role = Some(Role::Tensor),
                    (false, false) => {}
                }
            }
            (None, _) => {}
        }
        roles
    }

    pub(super) fn label(&mut self, role: Option<Role>) {
        (self.role, self.is_pipeline, self.watch) = (role, role == Some(Role::Pipeline), None);
    }

    pub(super) fn role(&self) -> Option<Role> {
        self.role.or((self.is_pipeline && !self.is_watching()).then_some(Role::Pipeline))
    }

    pub(super) fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    /// Whether a call could ever have this purpose, short of a new label.
    pub(super) fn may_have(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Data | Purpose::Tensor if self.is_watching() => true,
            Purpose::Forward | Purpose::Backward => self.is_pipeline,
            _ => self.purpose(None) == Some(purpose),
        }
    }

    /// That of a collective, or of a message between these `ends`.
    #[inline]
    pub(super) fn purpose(&self, ends: Option<[Rank; 2]>) -> Option<Purpose> {
        match (self.mode, ends, self.role) {
            (Mode::Normal, ..) => Some(Purpose::Normal),
            (_, Some([from, to]), _) => self.is_pipeline.then_some(if from < to {
                Purpose::Forward
            } else {
                Purpose::Backward
            }),
            (_, None, Some(Role::Data)) => Some(Purpose::Data),
            (_, None, Some(Role::Tensor)) => Some(Purpose::Tensor),
            _ => None,
        }
    }

    /// Takes note of a collective. A role that it reveals holds from the next one.
    pub(super) fn observe(&mut self, call: Signature) {
        if let Some(role) = self.watch.as_mut().and_then(|watch| watch.observe(call)) {
            log!(
                Compress,
                Info,
                "after {call}, the pattern of its calls makes a communicator {role}"
            );
            (self.role, self.watch) = (Some(role), None);
        }
    }
}

impl Watch {
    fn new(classifier: Classifier, repeats: usize) -> Self {
        let (calls, runs) = (VecDeque::new(), vec![0; LONGEST_PATTERN]);
        Self { classifier, repeats, calls, runs, has_broadcast: false }
    }

    fn observe(&mut self, call: Signature) -> Option<Role> {
        if !call.data_type.is_float() || call.count < SHORTEST_TELLING_CALL {
            return None;
        }
        self.has_broadcast |= call.collective == Broadcast;
        if !matches!(call.collective, AllReduce | ReduceScatter | AllGather) {
            return None;
        }
        for (run, earlier) in self.runs.iter_mut().zip(&self.calls) {
            *run = if *earlier == call { *run + 1 } else { 0 };
        }
        self.calls.truncate(LONGEST_PATTERN - 1);
        self.calls.push_front(call);
        let has_repeated = |&period: &usize| self.runs[period - 1] >= (self.repeats - 1) * period;
        // A forward pass of sharded layers is all-gathers alone, and says nothing.
        let reduces =
            |&period: &usize| self.calls.range(..period).any(|it| it.collective.reduces());
        let period = (1..=self.calls.len()).filter(has_repeated).find(reduces)?;
        Some(self.judge(&self.calls.range(..period).copied().collect::<Vec<_>>()))
    }

    fn judge(&self, pattern: &[Signature]) -> Role {
        let is_sharded = pattern.iter().any(|it| it.collective == ReduceScatter);
        let data_is_sharded = self.classifier.strategy != Strategy::Ddp;
        let is_data = if data_is_sharded != self.classifier.sequence_parallel {
            is_sharded == data_is_sharded
        } else {
            // Activations are summed, are of one size and type, and are never broadcast.
            let differs = |it: &Signature| {
                (it.count, it.data_type) != (pattern[0].count, pattern[0].data_type)
            };
            self.has_broadcast
                || pattern.iter().any(|it| it.operator != Operator::Sum || differs(it))
        };
        if is_data { Role::Data } else { Role::Tensor }
    }
}

/// Refuses parallel sizes that do not fit a communicator of `ranks`, or the ranks of its `job`.
pub(super) fn check_sizes(classifier: Classifier, ranks: usize, job: Option<usize>) -> Result<()> {
    let Classifier { data, tensor, pipeline, .. } = classifier;
    let product = data * tensor * pipeline;
    let fault = match job {
        Some(job) if job != product => format!("the job has {job}"),
        _ if ranks > product => format!("a communicator has {ranks}"),
        _ => return Ok(()),
    };
    Err(Error::invalid_argument(format!(
        "training.classifier describes {product} ranks (data_parallel_size {data} × \
         tensor_parallel_size {tensor} × pipeline_parallel_size {pipeline}), but {fault}"
    )))
}
