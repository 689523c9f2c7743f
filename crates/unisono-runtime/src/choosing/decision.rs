//! Picks one of a call's alternatives, and can say why.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use unisono_policy::Purpose;
use unisono_schedule::Algorithm;
use unisono_types::{Collective, DataType, Error, Hosts, Operator, Rank, Result};

use super::alternatives::Alternatives;
use super::roles::Roles;
use super::{Query, Treatment};
use crate::Settings;
use crate::compression::Compression;
use crate::schedules::{Catalogue, Demand, Loaded};
use crate::table::{Choice, Fabric};
use crate::tuning::{Estimate, Model};

/// The share of the time that an alternative must stay under to replace one that is listed before it:
/// if both were measured, and if either is only predicted.
const MARGINS: [f64; 2] = [0.9, 0.6];

/// All that a decision depends on besides the call. It is the same on every rank.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) compression: &'a Compression,
    pub(crate) schedules: &'a Catalogue,
    /// What schedules take for hosts.
    pub(crate) hosts: &'a Hosts,
    pub(crate) model: Option<&'a Model>,
}

/// What all ranks know of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Question {
    /// The pattern.
    pub collective: Collective,
    /// The element type.
    pub data_type: DataType,
    /// The size of the larger buffer; `None` with variable counts.
    pub bytes: Option<usize>,
    /// It is a send or a receive between two hosts.
    pub is_remote: bool,
    /// The caller has asked for compression.
    pub is_explicit: bool,
    pub(crate) operator: Operator,
    pub(crate) purpose: Option<Purpose>,
    /// The place in the catalogue of the schedule that serves it.
    pub(crate) schedule: Option<usize>,
}

/// One way to carry out a call.
#[derive(Clone, Debug)]
pub struct Alternative {
    pub(super) treatment: Treatment,
    name: String,
    estimate: Option<Estimate>,
}

/// A program's own way to choose among the alternatives of a call.
///
/// It is asked once for each shape of call that has more than one. Every rank must give the same
/// answer, so it must not depend on the rank or on a clock; ranks that differ get an error.
pub trait Tuner: Send + Sync + 'static {
    /// The index of the alternative to take. `proposed` is the one that Unisono would.
    fn choose(&self, call: &Question, alternatives: &[Alternative], proposed: usize) -> usize;
}

/// What a call would use, and why. Its text is for people, and its wording may change.
#[derive(Clone, Debug)]
pub struct Explanation {
    alternatives: Vec<Alternative>,
    chosen: usize,
    /// What becomes of each of the users' schedules.
    schedules: Vec<String>,
    pub(super) reasons: Vec<String>,
}

impl Question {
    /// A sum, or a call that reduces nothing.
    pub(crate) fn new(
        collective: Collective,
        data_type: DataType,
        bytes: usize,
        purpose: Option<Purpose>,
    ) -> Self {
        let (bytes, operator) = (Some(bytes), Operator::Sum);
        Self {
            collective,
            data_type,
            bytes,
            is_remote: false,
            is_explicit: false,
            operator,
            purpose,
            schedule: None,
        }
    }
}

impl Alternative {
    /// Such as `uncompressed` or `tripleshot/sdp4bit`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it uses a codec.
    pub fn is_compressed(&self) -> bool {
        self.treatment.is_coded()
    }

    /// How long the tuning expects it to take, if there is any tuning.
    pub fn expected_time(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.estimate?.us / 1e6).ok()
    }
}

impl Explanation {
    /// All that the call may use.
    pub fn alternatives(&self) -> &[Alternative] {
        &self.alternatives
    }

    /// The one that it does.
    pub fn chosen(&self) -> &Alternative {
        &self.alternatives[self.chosen]
    }

    /// A sentence on each schedule for the collective.
    #[doc(hidden)]
    pub fn on_schedules(&self) -> &[String] {
        &self.schedules
    }
}

impl Situation<'_> {
    /// The alternatives that the settings and the policy leave, and what has ruled out others.
    pub(crate) fn open_treatments(
        &self,
        question: &Question,
    ) -> Result<(Vec<Treatment>, Option<String>)> {
        let Alternatives { plain, coded, constraint } = self.alternatives(question)?;
        Ok(match (constraint, coded.is_empty()) {
            (Some(why), true) => (plain, Some(format!("It is not compressed, since {why}."))),
            (Some(why), false) => (coded, Some(format!("It is compressed, since {why}."))),
            (None, _) => ([plain, coded].concat(), None),
        })
    }

    pub(super) fn loaded(&self, question: &Question) -> Option<&Loaded> {
        question.schedule.map(|index| &self.schedules.loaded[index])
    }

    /// Decides on a call, and also says what becomes of each schedule for it. A send has these `ends`.
    pub(super) fn explain(
        &self,
        query: Query,
        (roles, ends): (&Roles, [Rank; 2]),
        is_on_gpu: bool,
    ) -> Result<Explanation> {
        query.check(self.hosts.ranks())?;
        let Query { collective, data_type, bytes, operator, root } = query;
        let operator = operator.unwrap_or(Operator::Sum);
        let ends = (collective == Collective::SendRecv).then_some(ends);
        let demand = Demand { collective, root, data_type, operator, bytes, is_on_gpu };
        let decided = self.decide(&Question {
            bytes,
            operator,
            is_remote: ends.is_some_and(|[from, to]| !self.hosts.are_together(from, to)),
            schedule: self.schedules.meeting(demand).map(|it| it.listing.index),
            ..Question::new(collective, data_type, 0, roles.purpose(ends))
        })?;
        Ok(Explanation { schedules: self.schedules.reasons(demand), ..decided })
    }

    pub(super) fn decide(&self, question: &Question) -> Result<Explanation> {
        let (treatments, constraint) = self.open_treatments(question)?;
        let hosts = self.hosts_of(question);
        let loaded = self.loaded(question);
        let describe = |&treatment: &Treatment| Alternative {
            treatment,
            name: match (loaded, treatment.algorithm) {
                (Some(loaded), _) => treatment.name_on(loaded, self.compression),
                (_, None) => format!("uncompressed/{}", self.usual_algorithm(question, &hosts)),
                (_, Some(_)) => treatment.name(self.compression, question.collective, &hosts),
            },
            // Only built-in algorithms are measured.
            estimate: self
                .model
                .filter(|_| loaded.is_none())
                .and_then(|model| model.estimate(self, question, treatment)),
        };
        let alternatives: Vec<_> = treatments.iter().map(describe).collect();
        let (mut chosen, reason) = choose(&alternatives);
        let mut reasons: Vec<_> = constraint.into_iter().chain(reason.map(String::from)).collect();
        if let Some(tuner) = self.settings.choices.tuner.as_ref().filter(|_| alternatives.len() > 1)
        {
            let answer =
                catch_unwind(AssertUnwindSafe(|| tuner.choose(question, &alternatives, chosen)));
            let (answer, count) = (
                answer.map_err(|_| Error::invalid_argument("the tuner panicked"))?,
                alternatives.len(),
            );
            if answer >= count {
                return Err(Error::invalid_argument(format!(
                    "the tuner chose alternative {answer} of {count}"
                )));
            }
            if std::mem::replace(&mut chosen, answer) != answer {
                reasons.push("The program's tuner has chosen otherwise.".into());
            }
        }
        Ok(Explanation { alternatives, chosen, schedules: Vec::new(), reasons })
    }

    /// The table's, as nearly as it can be told without an executor.
    pub(crate) fn usual_algorithm(&self, question: &Question, hosts: &Hosts) -> Algorithm {
        let fabric =
            match (hosts.count() > 1 || hosts.has_libraries(), self.compression.has_kernels) {
                (true, _) => Fabric::Network,
                (false, true) => Fabric::StagedGpus,
                (false, false) => Fabric::Processes,
            };
        let bytes = question
            .bytes
            .map_or(usize::MAX, |bytes| bytes / question.collective.segments(hosts.ranks()));
        let choice = Choice::for_call(self.settings, fabric, question.collective, hosts, bytes);
        choice.map_or(Algorithm::OnePhase, |choice| choice.algorithm)
    }
}

fn choose(alternatives: &[Alternative]) -> (usize, Option<&'static str>) {
    let Some(estimates) = alternatives.iter().map(|it| it.estimate).collect::<Option<Vec<_>>>()
    else {
        // With no measurement against it, a policy is followed to the letter.
        let usual =
            alternatives.iter().find(|it| it.is_compressed()).map(|it| it.treatment.algorithm);
        let fullest = |it: &Alternative| it.treatment.codecs.iter().flatten().count();
        let same = (0..alternatives.len())
            .rev()
            .filter(|&it| Some(alternatives[it].treatment.algorithm) == usual);
        let chosen = same.max_by_key(|&it| fullest(&alternatives[it])).unwrap_or(0);
        return (
            chosen,
            (alternatives.len() > 1).then_some(
                "Nothing has been measured, so it follows the policy and the built-in table.",
            ),
        );
    };
    let replaces = |best: usize, next: usize| {
        let (old, new) = (estimates[best], estimates[next]);
        let margin = MARGINS[usize::from(!(old.rests_on_a_trial() && new.rests_on_a_trial()))];
        // The table was made from measurements too, so no prediction overrules it.
        let is_credible = new.rests_on_a_trial() || alternatives[next].is_compressed();
        if is_credible && new.us < margin * old.us { next } else { best }
    };
    match (1..estimates.len()).fold(0, replaces) {
        _ if estimates.len() == 1 => (0, None),
        0 => (0, Some("No other alternative is clearly faster.")),
        chosen => (chosen, Some("It is clearly faster than those that are listed before it.")),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The call uses {}.", self.chosen().name)?;
        self.schedules
            .iter()
            .chain(&self.reasons)
            .try_for_each(|reason| writeln!(f, "{reason}"))?;
        let width = self.alternatives.iter().map(|it| it.name.len()).max().unwrap_or(0);
        for (index, Alternative { name, estimate, .. }) in self.alternatives.iter().enumerate() {
            let mark = if index == self.chosen { '*' } else { ' ' };
            match estimate {
                Some(Estimate { us, basis }) => {
                    writeln!(f, "{mark} {name:width$}  {us:>12.1} us  {basis}")?;
                }
                None if self.alternatives.len() > 1 => writeln!(f, "{mark} {name}")?,
                None => {}
            }
        }
        Ok(())
    }
}
