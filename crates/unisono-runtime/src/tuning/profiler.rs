//! Measures a communicator: its links, its codecs, and then the calls that those leave in doubt.
//!
//! Every time, the clock too, is the greatest of all ranks'. So all ranks take the same steps and
//! end with the same profile.

use std::time::Instant;

use unisono_codec::Format;
use unisono_observe::log;
use unisono_policy::{Autotune, Purpose};
use unisono_schedule::Algorithm;
use unisono_types::{Collective, DataType, Op, Rank, Result};

use super::Tuning;
use super::codec_key::CodecKey;
use super::model::{Model, way_of};
use super::profile::{Cluster, CodecCost, Line, Profile, Trial};
use super::rig::Rig;

use crate::compression::{Compression, ratio};
use crate::{Buffers, Call, Communicator, Question, Request, Treatment};

/// Leaves room under two seconds for the last trial to take longer than it should.
const BRIEF: Budget = Budget { total_us: 1.4e6, trial_us: 3e4, most_bytes: 32 << 20, doubt: 3.0 };
const FULL: Budget =
    Budget { total_us: f64::INFINITY, trial_us: 1e6, most_bytes: usize::MAX, doubt: 16.0 };
/// Each size of a trial is this many times the one before.
const STEP: usize = 4;
/// A message that takes this long shows a link's speed, and no longer its latency or its buffers.
const LONG_ENOUGH_US: f64 = 5e3;
const CODEC_BYTES: usize = 1 << 20;
const TYPES: [DataType; 2] = [DataType::F32, DataType::Bf16];

/// Names one of the policy's.
type Rule = (Purpose, Collective);

#[derive(Clone, Copy)]
struct Budget {
    total_us: f64,
    /// A trial has fewer than the configured runs where they would take longer.
    trial_us: f64,
    most_bytes: usize,
    /// An alternative is tried if it is expected to take at most this many times the best one.
    doubt: f64,
}

/// How far a measurement has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The steps that are done.
    pub done: usize,
    /// All steps.
    pub total: usize,
    /// What is measured next.
    pub subject: String,
}

struct Profiler<'a> {
    comm: &'a Communicator,
    rig: Rig<'a>,
    autotune: &'a Autotune,
    budget: Budget,
    started: Instant,
    spent_us: f64,
}

impl Communicator {
    /// Measures the whole configured range, or up to `most_bytes`. All ranks must call it, with no
    /// call under way. What codecs have kept of earlier calls is dropped.
    pub fn tune(&self, most_bytes: usize, progress: &mut dyn FnMut(Progress)) -> Result<Tuning> {
        let rules: Vec<_> =
            self.membership.compression.policy.rules().map(|it| (it.0, it.1)).collect();
        let profile = self.profile(Budget { most_bytes, ..FULL }, &rules, progress)?;
        Ok(Tuning { profiles: vec![profile] })
    }

    pub(crate) fn profile_briefly(&self, rules: &[Rule]) -> Result<Profile> {
        self.profile(BRIEF, rules, &mut |_| {})
    }

    pub(crate) fn cluster(&self) -> Cluster {
        let membership = &self.membership;
        let has_devices = membership.compression.has_kernels || membership.has_relays;
        Cluster::new(&membership.hosts, has_devices, membership.islands.has_libraries())
    }

    fn profile(
        &self,
        budget: Budget,
        rules: &[Rule],
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Profile> {
        let (compression, started) = (&self.membership.compression, Instant::now());
        let mut measure = || {
            let (rig, autotune) = (Rig::new(self)?, &compression.policy.autotune);
            let affordable = self.exchange(rig.most_bytes())?.into_iter();
            let most_bytes =
                affordable.fold(budget.most_bytes.min(*autotune.bytes.end()), usize::min);
            let budget = Budget { most_bytes, ..budget };
            Profiler { comm: self, rig, autotune, budget, started, spent_us: 0.0 }
                .run(rules, progress)
        };
        // The other ranks would wait for a trial that this one has left.
        let profile =
            measure().map_err(|error| self.membership.break_down(Default::default(), error))?;
        compression.forget();
        self.forget_plans();
        let (rank, trials, took) = (self.rank(), profile.trials.len(), started.elapsed());
        log!(
            Tuning,
            Info,
            "rank {rank} has measured its links, its codecs and {trials} calls in {took:.2?}"
        );
        Ok(profile)
    }
}

impl Compression {
    /// The formats whose costs a profile has, each with its codec's place. `is_proxied` says that
    /// GPUs have a proxy whatever the policy.
    pub(super) fn measurable(&self, is_proxied: bool) -> impl Iterator<Item = (u8, Format)> {
        let has_proxy = is_proxied || self.has_intra_gpu_codec();
        let able = (0..).zip(&self.codecs).filter(move |(_, it)| {
            !self.has_kernels || (has_proxy && it.codec.gpu_source().is_some())
        });
        able.flat_map(|(place, codec)| {
            TYPES.into_iter().filter_map(move |it| Some((place, Format::new(codec, it)?)))
        })
    }
}

fn subject_of(
    &Question { collective, data_type, bytes, is_remote, purpose, .. }: &Question,
) -> String {
    let link = if is_remote { " between hosts" } else { "" };
    let rule = purpose.map_or("without a codec".into(), |it| format!("by the {it} rule"));
    format!("{collective} of {} bytes of {data_type}{link}, {rule}", bytes.unwrap_or(0))
}

impl Profiler<'_> {
    fn run(&mut self, rules: &[Rule], progress: &mut dyn FnMut(Progress)) -> Result<Profile> {
        let questions = self.questions(rules);
        let mut report =
            |done, subject| progress(Progress { done, total: questions.len() + 2, subject });
        report(0, "links".into());
        let (intra, inter) = (self.link(false)?, self.link(true)?);
        report(1, "codecs".into());
        let (cluster, codecs) = (self.comm.cluster(), self.codecs()?);
        let mut model = Model::new(Profile { cluster, intra, inter, codecs, trials: Vec::new() });
        for (done, question) in (2..).zip(&questions) {
            report(done, subject_of(question));
            self.try_alternatives(&mut model, question)?;
        }
        Ok(model.profile)
    }

    /// The smallest sizes first, so that a budget is spread over all kinds of call.
    fn questions(&self, rules: &[Rule]) -> Vec<Question> {
        let hosts = &self.comm.membership.islands;
        let ruled = rules.iter().map(|&(purpose, collective)| (collective, Some(purpose)));
        let plain =
            (!self.comm.settings().choices.only_sends).then_some((Collective::AllReduce, None));
        let kinds: Vec<_> = ruled.chain(plain).collect();
        let least = self.budget.most_bytes.min(*self.autotune.bytes.start());
        let sizes = std::iter::successors(Some(least), |bytes| bytes.checked_mul(STEP));
        let mut questions = Vec::new();
        for bytes in sizes.take_while(|&bytes| bytes <= self.budget.most_bytes) {
            for (&(collective, purpose), data_type) in
                kinds.iter().flat_map(|it| TYPES.map(|each| (it, each)))
            {
                let unit = collective.segments(hosts.ranks()) * data_type.size();
                let question =
                    Question::new(collective, data_type, (bytes / unit).max(1) * unit, purpose);
                let reaches: &[_] =
                    if collective == Collective::SendRecv { &[false, true] } else { &[false] };
                let reaches = reaches
                    .iter()
                    .filter(|&&it| collective != Collective::SendRecv || self.has_links(it));
                questions.extend(reaches.map(|&is_remote| Question { is_remote, ..question }));
            }
        }
        questions
    }

    fn try_alternatives(&mut self, model: &mut Model, question: &Question) -> Result<()> {
        let situation = self.comm.membership.situation(None);
        // A conflict of settings is reported if such a call is ever made.
        let Ok((treatments, _)) = situation.open_treatments(question) else { return Ok(()) };
        let expect = |it| Some((it, model.estimate(&situation, question, it)?.us));
        let mut expected: Vec<_> = treatments.into_iter().filter_map(expect).collect();
        let best = expected.iter().map(|it| it.1).fold(f64::INFINITY, f64::min);
        expected.retain(|it| it.1 <= best * self.budget.doubt);
        // Alternatives are tried all or none, since a prediction is not fair to compare with a trial.
        let needed_us: f64 = expected.iter().map(|it| (5.0 * it.1).max(self.budget.trial_us)).sum();
        let is_settled = expected.len() < 2 && self.budget.total_us.is_finite();
        if is_settled || self.spent_us + needed_us > self.budget.total_us {
            return Ok(());
        }
        let bytes = question.bytes.expect("a trial has a size");
        for (treatment, _) in expected {
            let (way, _) = way_of(&situation, question, treatment);
            let is_known = model.profile.trials.iter().any(|it| it.way == way && it.bytes == bytes);
            if !is_known && self.spent_us < self.budget.total_us {
                let calls = self.calls(question, treatment)?;
                let us = self.time(&calls)?;
                model.profile.trials.push(Trial { way, bytes, us });
            }
        }
        Ok(())
    }

    fn calls(&mut self, question: &Question, treatment: Treatment) -> Result<Vec<Call>> {
        let Question { collective, data_type, .. } = *question;
        let bytes = question.bytes.expect("a trial has a size");
        if collective == Collective::SendRecv {
            return self.passing(
                self.neighbours(question.is_remote),
                (data_type, bytes),
                treatment,
            );
        }
        self.rig.reserve(bytes)?;
        let size = |is_shard| if is_shard { bytes / self.comm.ranks() } else { bytes };
        let input = self.rig.input(data_type, size(collective == Collective::AllGather));
        let buffers =
            Buffers::Two(input, self.rig.output(size(collective == Collective::ReduceScatter)));
        let request = Request { collective, item: data_type.into(), buffers, op: Op::Sum, root: 0 };
        Ok(vec![Call { treatment, ..self.comm.caller().collective(request)? }])
    }

    /// A send to the first of `peers`, and a receive from the second.
    fn passing(
        &mut self,
        peers: Option<[Rank; 2]>,
        (data_type, bytes): (DataType, usize),
        treatment: Treatment,
    ) -> Result<Vec<Call>> {
        let (Some([to, from]), caller) = (peers, self.comm.caller()) else { return Ok(Vec::new()) };
        self.rig.reserve(bytes)?;
        let send = caller.send(data_type.into(), self.rig.input(data_type, bytes), to)?;
        let receive = caller.recv(data_type.into(), self.rig.output(bytes), from)?;
        Ok([send, receive].map(|call| Call { treatment, ..call }).into())
    }

    fn has_links(&self, is_remote: bool) -> bool {
        let hosts = &self.comm.membership.islands;
        if is_remote { hosts.count() > 1 } else { hosts.count() < hosts.ranks() }
    }

    /// The next rank and the previous one, in a ring within each host or in one through all hosts.
    fn neighbours(&self, is_remote: bool) -> Option<[Rank; 2]> {
        let (hosts, rank) = (&self.comm.membership.islands, self.comm.rank());
        let (host, seat) = (hosts.host_of(rank), hosts.seat_of(rank));
        let around = |place: usize, len: usize| [(place + 1) % len, (place + len - 1) % len];
        match (is_remote, hosts.members(host)) {
            (true, _) => (seat < self.rings())
                .then(|| around(host, hosts.count()).map(|it| hosts.members(it)[seat])),
            (false, members) => {
                (members.len() > 1).then(|| around(seat, members.len()).map(|it| members[it]))
            }
        }
    }

    /// How many ranks of each host cross the network at once.
    fn rings(&self) -> usize {
        let hosts = &self.comm.membership.islands;
        (0..hosts.count()).map(|host| hosts.members(host).len()).min().unwrap_or(1)
    }

    fn link(&mut self, is_remote: bool) -> Result<Option<Line>> {
        if !self.has_links(is_remote) {
            return Ok(None);
        }
        let (peers, flows) = (self.neighbours(is_remote), if is_remote { self.rings() } else { 1 });
        let most = self.budget.most_bytes.clamp(64 << 10, 16 << 20);
        let mut pass = |bytes| {
            let calls = self.passing(peers, (DataType::F32, bytes), Treatment::default())?;
            self.time(&calls)
        };
        let (latency_us, mut bytes) = (pass(64)?, 16 << 10);
        let mut us = pass(bytes)?;
        while us - latency_us < LONG_ENOUGH_US && bytes * STEP <= most {
            bytes *= STEP;
            us = pass(bytes)?;
        }
        let gb_per_s = (flows * bytes) as f64 / (us - latency_us).max(us / 2.0) / 1e3;
        Ok(Some(Line { latency_us, gb_per_s }))
    }

    /// A rank sends to itself, so the codec runs wherever it would in a call.
    fn codecs(&mut self) -> Result<Vec<CodecCost>> {
        let (compression, rank) = (&self.comm.membership.compression, self.comm.rank());
        let mut costs = Vec::new();
        for (place, format) in compression.measurable(self.comm.membership.is_proxied()) {
            let (algorithm, codecs) = (Some(Algorithm::OnePhase), [Some(place), None]);
            let treatment = Treatment { algorithm, codecs, depth: None };
            let calls =
                self.passing(Some([rank; 2]), (format.data_type, CODEC_BYTES), treatment)?;
            costs.push(CodecCost {
                codec: CodecKey::of(&format.configured),
                element_bytes: format.data_type.size(),
                ratio: ratio(&format, self.comm.settings().simd())?,
                gb_per_s: CODEC_BYTES as f64 / self.time(&calls)? / 1e3,
            });
        }
        Ok(costs)
    }

    fn time(&mut self, calls: &[Call]) -> Result<f64> {
        // The first run also plans, and may connect.
        self.median(calls, 1)?;
        let once = self.median(calls, 1)?;
        let affordable = (self.budget.trial_us / once) as usize;
        let timed = affordable.min(self.autotune.iterations);
        for _ in 2..self.autotune.warmup.min(affordable - timed) {
            self.rig.time(calls)?;
        }
        if timed < 2 { Ok(once) } else { self.median(calls, timed) }
    }

    fn median(&mut self, calls: &[Call], runs: usize) -> Result<f64> {
        let mut times = (0..runs).map(|_| self.rig.time(calls)).collect::<Result<Vec<_>>>()?;
        times.sort_unstable();
        let own = [times[(runs - 1) / 2], self.started.elapsed()].map(|it| it.as_secs_f64() * 1e6);
        let all = self.comm.exchange(own)?;
        let greatest = |index: usize| all.iter().map(|it| it[index]).fold(1e-3, f64::max);
        self.spent_us = greatest(1);
        Ok(greatest(0))
    }
}
