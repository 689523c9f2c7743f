//! One job, which suffers faults for as long as enough of it is left.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use unisono::ErrorKind::{Excluded, Mismatch, PeerLost};

use super::fault::{Kind, Loss, Member, Moment, are_enough, spans_hosts};
use crate::lab::{Lab, Outcomes, Settings, Team};
use crate::rank::{Meeting, Order};

const SETTINGS: Settings = &[("LIVENESS_TIMEOUT", "1500ms"), ("TIMEOUT", "5s")];
const MOST_ROUNDS: usize = 5;

pub(super) struct Trial<'a> {
    lab: &'a Lab,
    dice: Rng,
    /// The size of the communicator, and those of its ranks that no fault has taken away.
    ranks: usize,
    members: Vec<Member<'a>>,
    /// The faults that the members have yet to recover from.
    losses: Vec<Loss<'a>>,
    faults: Vec<(Kind, Moment, bool)>,
}

impl Trial<'_> {
    /// Returns the faults: their kinds, their moments, and whether the job had several hosts.
    pub(super) fn run(lab: &Lab, seed: u64) -> Vec<(Kind, Moment, bool)> {
        let mut dice = Rng::with_seed(seed);
        let (ranks, hosts) = (dice.usize(3..=7), dice.usize(1..=lab.hosts.len()));
        let layout: Vec<_> = (0..ranks).map(|_| dice.usize(..hosts)).collect();
        let job = lab.spawn(&layout, SETTINGS);
        let members = job.iter().enumerate().map(|(rank, process)| Member { process, rank });
        let mut trial = Trial {
            lab,
            dice,
            ranks,
            members: members.collect(),
            losses: Vec::new(),
            faults: Vec::new(),
        };
        if trial.join() && (0..MOST_ROUNDS).all(|_| trial.round()) {
            trial.finish();
        }
        lab.heal();
        trial.faults
    }

    /// Returns whether the job can go on, as the next two do.
    fn join(&mut self) -> bool {
        let all = team(&self.members);
        all.run(Order::Nothing);
        let first_host = &self.lab.hosts[self.members[0].process.host];
        let meeting = match self.dice.bool() {
            true => all.new_id(),
            false => {
                Meeting::At(format!("{}:{}", first_host.address(), self.dice.u16(2000..30000)))
            }
        };
        all.order_join(&meeting);
        if self.dice.u8(..5) > 0 {
            all.expect_whole(&all.outcomes());
            return true;
        }
        self.strike(Moment::Joining);
        let loss = &self.losses[0];
        let cut_off = (loss.kind == Kind::Cut).then_some((&loss.lost, &loss.survivors));
        for (side, others) in [(&loss.survivors, &loss.lost)].into_iter().chain(cut_off) {
            // Those that got through must meet the fault in their calls.
            let has_joined = team(side).outcomes();
            for (member, outcome) in side.iter().zip(has_joined.iter()) {
                match &outcome.failure {
                    Some(failure) => {
                        assert!(others.iter().any(|it| failure.names(it.rank)), "{outcome}")
                    }
                    None => member.process.order(&endless_calls(0, None)),
                }
            }
            let joined = side.iter().zip(has_joined.iter()).filter(|it| it.1.failure.is_none());
            let joined: Team = joined.map(|(member, _)| member.process).collect();
            joined.outcomes().blaming(&numbers(others));
        }
        false
    }

    /// Calls, a fault, and the recovery.
    fn round(&mut self) -> bool {
        let (all, seed) = (team(&self.members), self.dice.u64(..));
        if self.dice.u8(..4) == 0 {
            let (culprit, odd) = (self.dice.usize(..self.ranks), self.dice.usize(..10));
            for Member { process, rank } in &self.members {
                process.order(&endless_calls(seed, (*rank == culprit).then_some(odd)));
            }
            self.faults.push((Kind::Mismatch, Moment::Calls, spans_hosts(&self.members)));
            let wanted = format!("an error that names rank {culprit}");
            all.outcomes().expect_error(Mismatch).expect_failure(&wanted, |it| it.names(culprit));
        } else {
            all.order(endless_calls(seed, None));
            self.strike(Moment::Calls);
            self.expect_blame(&team(&self.members).outcomes());
            if let Some(loss) = self.losses.last().filter(|loss| loss.kind == Kind::Cut) {
                let cut_off = team(&loss.lost);
                cut_off.outcomes().expect_error(PeerLost).blaming(&numbers(&loss.survivors));
                cut_off.order(Order::Shrink);
            }
        }
        self.recover() && self.ranks > 1
    }

    fn recover(&mut self) -> bool {
        let earlier_losses = self.losses.len();
        team(&self.members).order(Order::Shrink);
        if self.members.len() > 1 && self.dice.u8(..4) == 0 {
            self.strike(Moment::Shrinking);
        }
        let is_disturbed = self.losses.len() > earlier_losses;
        let mut shrunk = team(&self.members).outcomes();
        // A rank that was lost at the last moment may have been counted in.
        if is_disturbed && shrunk.iter().all(|it| it.failure.is_none()) && self.renumber(&shrunk) {
            self.expect_blame(&team(&self.members).run(endless_calls(0, None)));
            shrunk = team(&self.members).run(Order::Shrink);
        }
        if shrunk.iter().any(|it| it.failure.is_some()) && !are_enough(&self.members, self.ranks) {
            // Some may have got through with the help of the rank that was lost meanwhile.
            let mut failures = shrunk.iter().flat_map(|outcome| &outcome.failure);
            assert!(failures.all(|failure| failure.is(PeerLost)));
            return false;
        }
        assert!(is_disturbed || are_enough(&self.members, self.ranks), "a minority went on");
        team(&self.members).expect_whole(&shrunk);
        self.renumber(&shrunk);
        self.dismiss_the_lost(earlier_losses);
        let calls = Order::RandomCalls { seed: self.dice.u64(..), calls: 3, odd: None };
        team(&self.members).run(calls).expect_ok();
        true
    }

    /// Waits a random time, from microseconds to 30 ms, and takes some members away.
    fn strike(&mut self, moment: Moment) {
        let magnitude = self.dice.u32(8..=15);
        sleep(Duration::from_micros(self.dice.u64(..1 << magnitude)));
        let loss = Loss::inflict(self.lab, &self.members, &mut self.dice);
        self.faults.push((loss.kind, moment, spans_hosts(&self.members)));
        self.members.clone_from(&loss.survivors);
        self.losses.push(loss);
    }

    #[track_caller]
    fn expect_blame(&self, errors: &Outcomes) {
        let present = numbers(&self.members);
        let absent: Vec<_> = (0..self.ranks).filter(|rank| !present.contains(rank)).collect();
        errors.expect_error(PeerLost).blaming(&absent);
    }

    /// Takes the numbers of a new communicator. Returns whether it has others than the members.
    fn renumber(&mut self, shrunk: &Outcomes) -> bool {
        let places: Vec<_> = shrunk.iter().map(|outcome| outcome.place.unwrap()).collect();
        let agree = places.is_sorted_by(|a, b| a.rank < b.rank && a.ranks == b.ranks);
        assert!(agree, "the survivors disagree on who is left");
        self.members.iter_mut().zip(&places).for_each(|(member, place)| member.rank = place.rank);
        self.ranks = places[0].ranks;
        self.ranks > self.members.len()
    }

    /// Checks that those who were lost before the shrink cannot go on by themselves.
    fn dismiss_the_lost(&mut self, before_shrink: usize) {
        for (index, loss) in self.losses.drain(..).enumerate() {
            let lost = team(&loss.lost);
            if loss.kind == Kind::Stop && index < before_shrink {
                loss.lost[0].process.resume();
                lost.outcomes().expect_failure("an error", |_| true);
                lost.order(Order::Shrink);
            }
            if loss.kind != Kind::Kill && index < before_shrink {
                lost.outcomes()
                    .expect_failure("a refusal", |it| it.is(Excluded) || it.is(PeerLost));
            }
        }
        self.lab.heal();
    }

    /// Ends in good order, or leaves all to be killed in mid-call.
    fn finish(&mut self) {
        if self.dice.bool() {
            team(&self.members).order(Order::Exit);
            assert!(self.members.iter().all(|member| member.process.wait().success()));
        } else {
            team(&self.members).order(endless_calls(self.dice.u64(..), None));
            sleep(Duration::from_micros(self.dice.u64(..10_000)));
        }
    }
}

fn endless_calls(seed: u64, odd: Option<usize>) -> Order {
    Order::RandomCalls { seed, calls: usize::MAX, odd }
}

fn team<'a>(members: &[Member<'a>]) -> Team<'a> {
    members.iter().map(|member| member.process).collect()
}

fn numbers(members: &[Member]) -> Vec<usize> {
    members.iter().map(|member| member.rank).collect()
}
