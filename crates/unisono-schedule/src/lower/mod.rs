//! Turns one rank's share into a [`Program`]: picks how each message travels, inserts the
//! synchronisation, and drops the copies that lending makes needless.

mod emitter;
mod engines;
mod pair;
mod uses;

use std::collections::{BTreeMap, VecDeque};

use unisono_types::Rank;

use self::emitter::Emitter;
use self::pair::{Flow, Side};
use self::uses::Uses;
use crate::program::Program;
use crate::{Channel, Chunk, Form, Outline, Share, Step};

/// The facts about a call that shape its Program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lowering {
    /// Within a host, steps that name no channel use flagged packets. Its ranks agree on it.
    pub packets: bool,
    /// Peers write results straight into the caller's output. All ranks agree on it.
    pub peers_write: bool,
    /// Each rank scales its own input, which therefore travels wide. All ranks agree on it.
    pub premultiplied: bool,
    /// This rank's buffers share memory.
    pub in_place: bool,
    /// Peers can read this rank's input where it is.
    pub lend_input: bool,
    /// Peers can read this rank's output where it is.
    pub lend_output: bool,
}

impl Lowering {
    /// Lowers `rank`'s share of a verified schedule. `share_of` is asked for other ranks' shares
    /// only when memory is lent, and only for those on its host that `rank` talks to.
    ///
    /// Messages to and from a peer that `is_remote` always carry the data itself.
    pub fn lower(
        self,
        outline: &Outline,
        rank: Rank,
        share_of: impl Fn(Rank) -> Share,
        is_remote: impl Fn(Rank) -> bool,
    ) -> Program {
        let share = share_of(rank);
        let own = Side { rank, share: &share };
        let mut used = BTreeMap::<Rank, Vec<Channel>>::new();
        for step in &share.steps {
            for peer in step.senders().chain(step.receivers()) {
                used.entry(peer).or_default().push(self.channel_of(step));
            }
        }
        let lends = self.peers_write || self.lend_input || self.lend_output;
        let peer = |(&peer, channels): (&Rank, &Vec<Channel>)| {
            let has_only = |these: &[Channel]| channels.iter().all(|it| these.contains(it));
            // A packet may arrive while its sender is still reading, so it answers nothing.
            let state = if is_remote(peer) || !lends || !has_only(&[Channel::Bulk, Channel::Port]) {
                Peer { is_remote: is_remote(peer), ..Peer::default() }
            } else {
                let peers_write = self.peers_write && has_only(&[Channel::Bulk]);
                let other = Side { rank: peer, share: &share_of(peer) };
                Self { peers_write, ..self }.study(outline, own, other)
            };
            (peer, state)
        };
        let peers = used.iter().map(peer).collect();
        let is_used =
            |it: &Channel| used.iter().any(|(&to, all)| !is_remote(to) && all.contains(it));
        let first_scratch = share.switch_slots(&is_remote);
        let program = Program {
            outline: *outline,
            rank,
            in_place: self.in_place,
            instructions: Vec::new(),
            inbound: Vec::new(),
            outbound: Vec::new(),
            slots: first_scratch + share.scratch_chunks(),
            flush: Vec::new(),
            channels: Channel::ALL.iter().copied().filter(is_used).collect(),
        };
        let writes =
            Uses::new(&share.steps, |step| &step.targets, |chunk| program.memory_of(chunk));
        let mut emitter = Emitter {
            options: self,
            steps: &share.steps,
            writes,
            peers,
            first_scratch,
            landings: Vec::new(),
            program,
        };
        emitter.offer_landing_chunks();
        for (index, step) in share.steps.iter().enumerate() {
            match step.switch_slot(&is_remote) {
                Some(slot) => emitter.switch_step(step, slot),
                None => emitter.step(index),
            }
        }
        emitter.program.flush.sort_unstable();
        emitter.program.flush.dedup();
        emitter.program
    }

    /// Whether values in that form have the accumulator's type.
    pub fn is_wide(self, form: Form) -> bool {
        match form {
            Form::Wide => true,
            Form::Plain => self.premultiplied,
            Form::Rounded => false,
            Form::Coded(coding) => coding.wide,
        }
    }

    fn channel_of(self, step: &Step) -> Channel {
        step.channel.unwrap_or(if self.packets { Channel::Packets } else { Channel::Bulk })
    }

    fn study(self, outline: &Outline, own: Side<'_>, other: Side<'_>) -> Peer {
        let (to, from) = (Flow::between(own, other), Flow::between(other, own));
        let answers = to.known_read_at(&from, other, outline).into();
        if !self.peers_write {
            return Peer { answers, ..Peer::default() };
        }
        let is_converted = |form| self.is_wide(form) || matches!(form, Form::Coded(_));
        let puts = to.landing_chunks(&from, other, outline, is_converted);
        let landings = from.landing_chunks(&to, own, outline, is_converted);
        let put_steps = to.sends.iter().zip(&puts).filter(|(_, landing)| landing.is_some());
        Peer {
            is_remote: false,
            answers,
            awaited_offers: put_steps.map(|(&step, _)| step).collect(),
            offers: VecDeque::new(),
            puts: puts.iter().map(Option::is_some).collect(),
            landings: from
                .receives
                .iter()
                .copied()
                .zip(landings)
                .map(|(step, chunk)| chunk.map(|chunk| (step, chunk)))
                .collect(),
        }
    }
}

/// The messages to and from one peer that are still to be lowered. Empty where nothing is lent.
#[derive(Default)]
struct Peer {
    is_remote: bool,
    /// For each send, the step by which the peer is known to have read it.
    answers: VecDeque<Option<usize>>,
    /// For each send, whether it is written straight into the peer's output.
    puts: VecDeque<bool>,
    /// For each receive, its step and the chunk that the peer writes it into, if it does.
    landings: VecDeque<Option<(usize, Chunk)>>,
    /// The steps that fill the peer's offers of memory, which precede all its other messages.
    awaited_offers: Vec<usize>,
    /// The inbound messages that brought those offers.
    offers: VecDeque<usize>,
}
