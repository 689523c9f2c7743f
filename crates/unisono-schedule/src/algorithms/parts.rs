//! What the hierarchical algorithms are made of: reducing chunks to their owners, and spreading
//! them from there, so that a chunk passes between any two hosts only once.
//!
//! Each chunk has an *agent* on every host, through which it enters or leaves. A reduction folds
//! each host's ranks in rank order, rounds that, and folds these partial results in host order. So
//! its bits do not depend on who owns a chunk.

use std::iter::once;

use unisono_types::{Hosts, Rank};

use crate::IslandStep::{Broadcast, Reduce};
use crate::operands::{input, output, plain};
use crate::rules::Needs;
use crate::{Builder, Draft, Form, Operand};

/// A chunk, and the ranks that are responsible for it.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) chunk: usize,
    /// Its agent on the host where its reduction ends, or from where it is spread.
    pub(super) owner: Rank,
    /// Picks its agent on the other hosts, whose gateways take turns.
    pub(super) turn: usize,
}

impl Part {
    /// The part that is owned by the gateway of `host` whose turn it is.
    pub(super) fn on(hosts: &Hosts, host: usize, chunk: usize, turn: usize) -> Self {
        Self { chunk, owner: gateway(hosts, host, turn), turn }
    }

    pub(super) fn agent(self, hosts: &Hosts, host: usize) -> Rank {
        if hosts.host_of(self.owner) == host { self.owner } else { gateway(hosts, host, self.turn) }
    }
}

pub(super) fn gateway(hosts: &Hosts, host: usize, turn: usize) -> Rank {
    let gateways = hosts.gateways(host);
    gateways[turn % gateways.len()]
}

/// The most turns that the gateways of any host take.
pub(super) fn most_turns(hosts: &Hosts) -> usize {
    (0..hosts.count()).map(|host| hosts.gateways(host).len()).fold(1, usize::max)
}

/// The parts of a call, as one rank sees them.
pub(super) struct Parts {
    hosts: Hosts,
    rank: Rank,
    home: usize,
    /// Those that are owned on this rank's host.
    domestic: Vec<Part>,
    /// The others, starting with the next host's, so that hosts do not all send to the same one.
    foreign: Vec<Part>,
}

impl Parts {
    pub(super) fn new(b: &Builder, parts: impl IntoIterator<Item = Part>) -> Self {
        let (hosts, rank) = (b.hosts().clone(), b.rank());
        let home = hosts.host_of(rank);
        let ahead =
            |part: &Part| (hosts.host_of(part.owner) + hosts.count() - home) % hosts.count();
        let (domestic, mut foreign): (_, Vec<_>) = parts.into_iter().partition(|it| ahead(it) == 0);
        foreign.sort_by_key(ahead);
        Self { hosts, rank, home, domestic, foreign }
    }

    /// Those that this rank owns.
    pub(super) fn owned(&self) -> impl Iterator<Item = Part> {
        self.domestic.iter().copied().filter(|part| part.owner == self.rank)
    }

    /// Those that other ranks on this host own.
    pub(super) fn of_neighbours(&self) -> impl Iterator<Item = Part> {
        self.domestic.iter().copied().filter(|part| part.owner != self.rank)
    }

    /// Those that are owned on other hosts, in the order in which they arrive from there.
    pub(super) fn arrivals(&self) -> impl Iterator<Item = Part> {
        let by_host = self.foreign.chunk_by(|a, b| self.hosts.are_together(a.owner, b.owner));
        by_host.rev().flatten().copied()
    }

    /// Reduces each input chunk in this stage and the next. Its owner's last step is what `finish`
    /// makes of these sources.
    pub(super) fn reduce(
        &self,
        b: &mut Builder,
        finish: impl Fn(&mut Builder, Part, Vec<Operand>) -> &mut Draft,
    ) {
        let hosts = &self.hosts;
        let own_form = partial_form(b, self.home);
        self.contribute(b, &self.foreign);
        for &part in self.foreign.iter().filter(|&&part| self.agent(part) == self.rank) {
            b.step(host_inputs(b, part.chunk), [Operand::Peer(part.owner, own_form)])
                .by_island(Reduce(self.rank));
        }
        // The owner's host joins in a stage late, so that its partial result need not be kept.
        b.next_stage();
        self.contribute(b, &self.domestic);
        for part in self.owned() {
            let own = fold_host(b, part.chunk, []);
            let partials = partials(b, own, |host| part.agent(hosts, host));
            complete_across(hosts, finish(b, part, partials).sized_like(input(part.chunk)));
        }
    }

    /// The step with which its owner starts to spread `part`: to its own output, its agents on the
    /// other hosts that `need` it, and the rest of this host.
    pub(super) fn spread<'a>(
        &self,
        b: &'a mut Builder,
        sources: Vec<Operand>,
        (part, form): (Part, Form),
        need: impl Fn(usize) -> bool,
    ) -> &'a mut Draft {
        let hosts = other_hosts(&self.hosts, self.home).filter(|&host| need(host));
        let agents = hosts.map(|host| Operand::Peer(part.agent(&self.hosts, host), form));
        b.step(sources, agents.chain(self.whole_host(part, form))).by_island(Broadcast(self.rank))
    }

    /// Receives the output chunks that other ranks on this host own.
    pub(super) fn receive_domestic(&self, b: &mut Builder, form: Form) {
        for part in self.of_neighbours() {
            receive_broadcast(b, part.owner, part.chunk, form);
        }
    }

    /// In the next stage, receives the output chunks that other hosts own, through their agents.
    pub(super) fn receive_foreign(&self, b: &mut Builder, form: Form) {
        b.next_stage();
        for part in self.arrivals().filter(|&part| self.agent(part) == self.rank) {
            b.step([Operand::Peer(part.owner, form)], self.whole_host(part, form))
                .by_island(Broadcast(self.rank));
        }
        for part in self.arrivals().filter(|&part| self.agent(part) != self.rank) {
            receive_broadcast(b, self.agent(part), part.chunk, form);
        }
    }

    fn contribute(&self, b: &mut Builder, parts: &[Part]) {
        for &part in parts.iter().filter(|&&part| self.agent(part) != self.rank) {
            b.send(input(part.chunk), self.agent(part)).by_island(Reduce(self.agent(part)));
        }
    }

    fn agent(&self, part: Part) -> Rank {
        part.agent(&self.hosts, self.home)
    }

    fn whole_host(&self, part: Part, form: Form) -> impl Iterator<Item = Operand> {
        let messages = neighbours(&self.hosts, self.rank).map(move |to| Operand::Peer(to, form));
        once(output(part.chunk)).chain(messages)
    }
}

/// Receives the output chunk that `root` gives to all of this host.
pub(super) fn receive_broadcast(b: &mut Builder, root: Rank, chunk: usize, form: Form) {
    b.copy(Operand::Peer(root, form), output(chunk)).by_island(Broadcast(root));
}

/// The other ranks on the host of `rank`, starting with the next.
pub(super) fn neighbours(hosts: &Hosts, rank: Rank) -> impl Iterator<Item = Rank> {
    let (before, rest) = hosts.members(hosts.host_of(rank)).split_at(hosts.seat_of(rank));
    rest[1..].iter().chain(before).copied()
}

/// The hosts but `home`, starting with the next.
pub(super) fn other_hosts(hosts: &Hosts, home: usize) -> impl Iterator<Item = usize> + use<> {
    (home + 1..hosts.count()).chain(0..home)
}

/// How many ranks each host has.
fn sizes(hosts: &Hosts) -> impl Iterator<Item = usize> {
    (0..hosts.count()).map(|host| hosts.members(host).len())
}

/// Bounds for all hosts, given the slots and the messages per pair of a `host` with some number of
/// ranks that are all alike. Where they are not, one may be the agent of all the `chunks`. A rank
/// that is alone on its host needs neither.
pub(super) fn busiest_host(
    hosts: &Hosts,
    (stages, chunks): (usize, usize),
    host: impl Fn(usize) -> (usize, usize),
) -> Needs {
    let is_even = hosts.has_equal_gateways();
    let host = |size| if is_even { host(size) } else { (chunks + 1, chunks) };
    let shared = sizes(hosts).filter(|&size| size > 1).map(host);
    let (slots, messages_per_pair) = shared.fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)));
    Needs { slots, messages_per_pair, wide: false, stages }
}

/// Folds this host's input chunks, sends that to `receivers`, and returns where this rank has it.
pub(super) fn fold_host(
    b: &mut Builder,
    chunk: usize,
    receivers: impl IntoIterator<Item = Rank>,
) -> Operand {
    let form = partial_form(b, b.hosts().host_of(b.rank()));
    let scratch = (form != Form::Plain).then_some(Operand::Scratch(0, form));
    let targets: Vec<_> =
        receivers.into_iter().map(|to| Operand::Peer(to, form)).chain(scratch).collect();
    if !targets.is_empty() {
        let (rank, is_whole) = (b.rank(), b.hosts().count() == 1);
        let step = b.step(host_inputs(b, chunk), targets).by_island(Reduce(rank));
        if is_whole {
            step.completes();
        }
    }
    scratch.unwrap_or(input(chunk))
}

/// Marks the fold of the hosts' partial results, unless the only one was whole already.
pub(super) fn complete_across(hosts: &Hosts, step: &mut Draft) {
    if hosts.count() > 1 {
        step.completes();
    }
}

/// Each host's partial result, in host order: this one's `own`, and a message from each `agent`.
pub(super) fn partials(b: &Builder, own: Operand, agent: impl Fn(usize) -> Rank) -> Vec<Operand> {
    let home = b.hosts().host_of(b.rank());
    let partial =
        |host| if host == home { own } else { Operand::Peer(agent(host), partial_form(b, host)) };
    (0..b.hosts().count()).map(partial).collect()
}

/// This rank's input chunk among those that the rest of its host send, in rank order.
pub(super) fn host_inputs(b: &Builder, chunk: usize) -> Vec<Operand> {
    let members = b.hosts().members(b.hosts().host_of(b.rank()));
    members.iter().map(|&from| if from == b.rank() { input(chunk) } else { plain(from) }).collect()
}

fn partial_form(b: &Builder, host: usize) -> Form {
    match b.hosts().members(host) {
        [_] => Form::Plain,
        _ if b.outline().wide => Form::Wide,
        _ => Form::Rounded,
    }
}
