//! Predicts a call's time: by the simulator on the measured links, corrected by the nearest trial.
//!
//! It uses only arithmetic that gives the same bits everywhere, since all ranks must agree.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;

use unisono_schedule::{
    Algorithm, CodecCost, Coding, Form, Link, Node, Schedule, Step, Topology, simulate_coded,
};
use unisono_types::{DataType, Hosts};

use super::codec_key::CodecKey;
use super::profile::{Line, Profile, Way};
use crate::choosing::Situation;
use crate::{Question, Treatment};

/// What is taken for a call with variable counts.
const UNKNOWN_BYTES: usize = 16 << 20;
/// A larger job is simulated as one with so many hosts, and so many ranks on each.
const MOST_SIMULATED: [usize; 2] = [8, 8];
/// A trial speaks for calls that are down to this many times smaller, and up to this many larger.
const REACH: [f64; 2] = [4.0, 256.0];
/// The share of the faster of network and codecs that a pipeline fails to hide.
const EXPOSED: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) us: f64,
    pub(crate) basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    /// A trial of the very same way and size.
    Measured,
    /// A trial of the very same way, with so many bytes.
    Scaled(usize),
    Predicted,
}

impl Estimate {
    pub(crate) fn rests_on_a_trial(self) -> bool {
        self.basis != Basis::Predicted
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measured => f.write_str("measured"),
            Self::Scaled(bytes) => write!(f, "scaled from a trial of {bytes} bytes"),
            Self::Predicted => f.write_str("predicted"),
        }
    }
}

pub(crate) struct Model {
    pub(super) profile: Profile,
    costs: RefCell<HashMap<Way, Option<Cost>>>,
}

#[derive(Clone, Copy)]
struct Cost {
    latency_us: f64,
    us_per_byte: f64,
}

impl Model {
    pub(crate) fn new(profile: Profile) -> Self {
        Self { profile, costs: RefCell::default() }
    }

    /// `None` if a link or a codec that it needs has not been measured.
    pub(crate) fn estimate(
        &self,
        situation: &Situation<'_>,
        question: &Question,
        treatment: Treatment,
    ) -> Option<Estimate> {
        let (way, algorithm) = way_of(situation, question, treatment);
        let simulate = || self.cost(&way, algorithm, (situation, question, treatment));
        let cost = (*self.costs.borrow_mut().entry(way.clone()).or_insert_with(simulate))?;
        let predict = |bytes: usize| cost.latency_us + bytes as f64 * cost.us_per_byte;

        let bytes = question.bytes.unwrap_or(UNKNOWN_BYTES).max(1);
        let growth = |tried: usize| bytes as f64 / tried as f64;
        let distance = |tried| growth(tried).max(1.0 / growth(tried));
        let trials = self.profile.trials.iter().filter(|trial| trial.way == way);
        let nearest = trials.min_by(|a, b| distance(a.bytes).total_cmp(&distance(b.bytes)));
        Some(match nearest.filter(|trial| growth(trial.bytes) * REACH[0] >= 1.0) {
            Some(trial) => Estimate {
                us: trial.us * predict(bytes) / predict(trial.bytes),
                basis: match trial.bytes {
                    tried if question.bytes == Some(tried) => Basis::Measured,
                    tried if growth(tried) <= REACH[1] => Basis::Scaled(tried),
                    _ => Basis::Predicted,
                },
            },
            None => Estimate { us: predict(bytes), basis: Basis::Predicted },
        })
    }

    fn cost(
        &self,
        way: &Way,
        algorithm: Algorithm,
        (situation, question, treatment): (&Situation<'_>, &Question, Treatment),
    ) -> Option<Cost> {
        let cost_of = |codec: &Option<CodecKey>| match codec {
            None => Some(None),
            Some(codec) => {
                let mut costs = self.profile.codecs.iter();
                costs
                    .find(|it| it.codec == *codec && it.element_bytes == way.element_bytes)
                    .map(Some)
            }
        };
        let codecs = [cost_of(&way.codecs[0])?, cost_of(&way.codecs[1])?];
        let codec =
            |coding: Coding| codecs[usize::from(coding.codec)].expect("a scope has its codec");

        let (hosts, collective) = (shrunk(&situation.hosts_of(question)), question.collective);
        let schedule = algorithm.schedule(collective, &hosts, 0).ok()?.coded(|ends, form| {
            let scope =
                treatment.scopes().of_message((algorithm, collective), &hosts, ends, form)?;
            Some(Coding { codec: scope as u8, wide: form == Form::Wide })
        });
        let topology = self.topology(&hosts)?;
        let data_type = if way.element_bytes == 2 { DataType::Bf16 } else { DataType::F32 };
        let chunks = collective.segments(hosts.ranks()) * schedule.outline.pieces;
        let run = |bytes: usize| {
            // The codecs' time is added below, where tiles let it overlap.
            let cost = |it| CodecCost { ratio: codec(it).ratio, gb_per_s: f64::INFINITY };
            simulate_coded(&schedule, &topology, (bytes as u64, data_type), cost).ok()
        };
        // Tiles keep every link busy, so the busiest one sets the pace.
        let (latency_us, bytes) = (run(0)?.total_us, chunks << 20);
        let wire = run(bytes)?.busiest_link_us(&topology) / bytes as f64;
        let work = busiest_rank(&schedule, |it| 0.5 / codec(it).gb_per_s / 1e3) / chunks as f64;

        // Within a host, the cores that run the codec also move the bytes.
        let overlaps = hosts.count() > 1 && way.depth != Some(1);
        let us_per_byte =
            if overlaps { wire.max(work) + EXPOSED * wire.min(work) } else { wire + work };
        (latency_us > 0.0).then_some(Cost { latency_us, us_per_byte })
    }

    /// Each host is a switch, and so is the network between them.
    fn topology(&self, hosts: &Hosts) -> Option<Topology> {
        const UNFELT: Line = Line { latency_us: 0.0, gb_per_s: 1e6 };
        let switch = |host| Node::Switch(format!("host {host}"));
        let link = |from: Node, to: Node, line: Line| {
            Link::new(from, to, line.gb_per_s, line.latency_us / 2.0)
        };
        let mut links = Vec::new();
        for host in 0..hosts.count() {
            let members = hosts.members(host);
            let line = if members.len() > 1 { self.profile.intra? } else { UNFELT };
            links.extend(members.iter().map(|&rank| link(rank.into(), switch(host), line)));
            if hosts.count() > 1 {
                links.push(link(switch(host), "network".into(), self.profile.inter?));
            }
        }
        Topology::new(hosts.ranks(), links).ok()
    }
}

/// How a trial of that treatment is filed.
pub(super) fn way_of(
    situation: &Situation<'_>,
    question: &Question,
    treatment: Treatment,
) -> (Way, Algorithm) {
    let usual = || situation.usual_algorithm(question, &situation.hosts_of(question));
    let algorithm = treatment.algorithm.unwrap_or_else(usual);
    let key = |codec: u8| CodecKey::of(&situation.compression.codecs[usize::from(codec)]);
    let way = Way {
        collective: question.collective.name().into(),
        element_bytes: if question.data_type.size() == 2 { 2 } else { 4 },
        remote: question.is_remote,
        algorithm: algorithm.name().into(),
        codecs: treatment.codecs.map(|codec| codec.map(key)),
        depth: treatment.depth.map(u8::from),
    };
    (way, algorithm)
}

/// The greatest sum of `cost` over the frames that one rank makes or reads.
fn busiest_rank(schedule: &Schedule, cost: impl Fn(Coding) -> f64) -> f64 {
    let of_step = |step: &Step| step.codec_passes().map(&cost).sum::<f64>();
    schedule.shares.iter().map(|share| share.steps.iter().map(of_step).sum()).fold(0.0, f64::max)
}

fn shrunk(hosts: &Hosts) -> Hosts {
    let [most_hosts, most_ranks] = MOST_SIMULATED;
    let members = |host| vec![host; hosts.members(host).len().min(most_ranks)];
    Hosts::new((0..hosts.count().min(most_hosts)).flat_map(members))
}
