//! The data structure that every algorithm is written in.

use std::collections::HashSet;
use std::fmt;

use unisono_types::{Hosts, Rank, named_enum};

use crate::{Outline, Promise};

/// One of the two buffers that a caller passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Buffer {
    /// What the rank contributes. Never written under this name.
    Input,
    /// What the rank gets.
    Output,
}

/// A part of a caller's buffer.
///
/// A buffer has one segment, or one for each rank, and each segment is cut into
/// [`Outline::pieces`] chunks, so `index` is `segment * pieces + piece`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Chunk {
    /// Which buffer.
    pub buffer: Buffer,
    /// Which chunk of it.
    pub index: usize,
}

/// How a value is represented outside the caller's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One rank's own elements, not yet combined with anything.
    Plain,
    /// A partial result in the accumulator's type: nothing is rounded.
    Wide,
    /// A result, partial or final, rounded to the element type.
    Rounded,
    /// A codec's frame. A step whose only source is a frame passes it on as it is to targets of
    /// the same form. Any other step that makes one gives its other targets what that decodes to.
    Coded(Coding),
}

/// A kind of frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coding {
    /// Which of the call's codecs makes it.
    pub codec: u8,
    /// It is made from the accumulator's type. Otherwise the value is rounded first.
    pub wide: bool,
}

/// Where a step reads or writes, as seen from the rank that performs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The caller's memory. Writing there rounds.
    Chunk(Chunk),
    /// One of the rank's private chunks, which fits any chunk in any form.
    Scratch(usize, Form),
    /// The next message from this rank (as a source) or to it (as a target).
    Peer(Rank, Form),
}

/// Folds its sources from left to right, and gives the result to every target.
///
/// One source makes it a copy. A send never blocks, and the messages from one rank to another
/// pair up with their receives in the order in which both are listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// What is read.
    pub sources: Vec<Operand>,
    /// What is written.
    pub targets: Vec<Operand>,
    /// A chunk of this rank that is as long as the data, since chunks may differ in length.
    pub extent: Chunk,
    /// The fold holds every rank's contribution for the first time; an average divides here.
    pub completes: bool,
    /// Steps of a lane happen in order. Lanes may overlap, as far as `after` allows.
    pub lane: usize,
    /// Earlier steps of this rank, in other lanes, that must finish first.
    pub after: Vec<usize>,
    /// Its place in the pipeline: an executor may let each stage lag some tiles behind the one
    /// before, so that nobody waits for the network. That is sound because the verifier checks that:
    ///
    /// - a share's stages never decrease;
    /// - a message within a host has the same stage at both ends;
    /// - all messages from one rank to one on another host are received the same number of stages
    ///   after they are sent, which may be none;
    /// - scratch is read only in the stage that wrote it.
    pub stage: usize,
    /// Its part in a call that its island's library may perform in place of the messages.
    pub island: Option<IslandStep>,
    /// What carries its messages within a host, in both directions. The other end of each must name
    /// the same. `None` leaves that to the call. Between hosts there are only ports.
    pub channel: Option<Channel>,
}

named_enum! {
    /// What carries a message within a host.
    #[non_exhaustive]
    pub enum Channel: "channel" {
        /// The sender writes data and flag in one store: the lowest latency.
        Packets = "packets",
        /// The data is read or written in the peer's memory, and a signal follows.
        Bulk = "bulk",
        /// A copy engine or the network moves the data, which leaves the processors free.
        Port = "port",
        /// The switch adds up an input chunk of all ranks, and gives all the sum as that output chunk.
        Switch = "switch",
    }
}

/// What a library can do for an island, which is a host of the schedule.
///
/// The step still lists its messages, and they are what it means. No step may read an output chunk
/// that the call writes, or write it again. A library moves values where the messages are frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IslandStep {
    /// Every other member sends an input chunk to this rank, whose sources are those and its own,
    /// in rank order.
    Reduce(Rank),
    /// This rank gives a value to an output chunk of its own, and to that of every other member.
    Broadcast(Rank),
    /// An input chunk goes straight to an output chunk of another member.
    Transfer,
}

impl IslandStep {
    /// Whether the call stands for what `rank` sends within its island in this step, as opposed to
    /// what it receives.
    pub(crate) fn covers_targets(self, rank: Rank, step: &Step) -> bool {
        match self {
            Self::Reduce(root) => rank != root,
            Self::Broadcast(root) => rank == root,
            Self::Transfer => step.receivers().next().is_some(),
        }
    }
}

impl Step {
    /// A step in the first lane and stage, with no marks.
    pub fn new(sources: Vec<Operand>, targets: Vec<Operand>, extent: Chunk) -> Self {
        Self {
            sources,
            targets,
            extent,
            completes: false,
            lane: 0,
            after: Vec::new(),
            stage: 0,
            island: None,
            channel: None,
        }
    }

    /// The ranks it receives from, in order.
    pub fn senders(&self) -> impl Iterator<Item = Rank> + '_ {
        self.sources.iter().filter_map(Operand::peer)
    }

    /// The ranks it sends to, in order.
    pub fn receivers(&self) -> impl Iterator<Item = Rank> + '_ {
        self.targets.iter().filter_map(Operand::peer)
    }

    /// Whether the switch adds up its sources, when `rank` performs it.
    pub(crate) fn reduces_in_switch(&self, hosts: &Hosts, rank: Rank) -> bool {
        self.channel == Some(Channel::Switch)
            && self.sources.len() > 1
            && self.senders().any(|from| hosts.are_together(from, rank))
    }

    /// The kind of frame that it makes, as opposed to passing one on.
    pub fn encodes(&self) -> Option<Coding> {
        self.targets.iter().find_map(Operand::coding).filter(|&it| Some(it) != self.passes_on())
    }

    /// A kind of frame for each time that it encodes or decodes one.
    pub fn codec_passes(&self) -> impl Iterator<Item = Coding> {
        let needs_values = self.targets.iter().any(|it| it.coding().is_none());
        let only_passes_on =
            self.passes_on().is_some() && self.encodes().is_none() && !needs_values;
        let read = self.sources.iter().filter_map(Operand::coding).filter(move |_| !only_passes_on);
        read.chain(self.encodes()).chain(self.encodes().filter(|_| needs_values))
    }

    /// The kind of frame that it takes in and leaves as it is.
    pub(crate) fn passes_on(&self) -> Option<Coding> {
        match self.sources[..] {
            [only] if !self.completes => only.coding(),
            _ => None,
        }
    }
}

impl Operand {
    /// The other rank, if it is a message.
    pub fn peer(&self) -> Option<Rank> {
        if let Self::Peer(rank, _) = *self { Some(rank) } else { None }
    }

    /// The form of a message or a scratch chunk.
    pub fn form(&self) -> Option<Form> {
        match *self {
            Self::Scratch(_, form) | Self::Peer(_, form) => Some(form),
            Self::Chunk(_) => None,
        }
    }

    /// The kind of frame, if it is one.
    pub fn coding(&self) -> Option<Coding> {
        if let Some(Form::Coded(coding)) = self.form() { Some(coding) } else { None }
    }

    /// The chunk, if it is the caller's memory.
    pub fn chunk(&self) -> Option<Chunk> {
        if let Self::Chunk(chunk) = *self { Some(chunk) } else { None }
    }
}

/// One rank's steps. Performing them in the order listed is always valid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Share {
    /// The steps.
    pub steps: Vec<Step>,
}

impl Share {
    /// One more than the highest scratch index.
    pub fn scratch_chunks(&self) -> usize {
        let operands = self.steps.iter().flat_map(|step| step.sources.iter().chain(&step.targets));
        let ends = operands.map(|operand| match operand {
            Operand::Scratch(index, _) => index + 1,
            _ => 0,
        });
        ends.max().unwrap_or(0)
    }

    /// Chunks of staging memory it may need: those that the switch reaches, its scratch, those in
    /// which a port delivers, and one for each form that any other step sends within its host.
    pub fn slots(&self, is_remote: impl Fn(Rank) -> bool) -> usize {
        let sent_forms = |step: &Step| {
            let near = step.targets.iter().filter(|it| it.peer().is_some_and(|to| !is_remote(to)));
            near.filter_map(Operand::form).collect::<HashSet<_>>().len()
        };
        let staging = self.steps.iter().filter(|step| step.channel != Some(Channel::Switch));
        self.switch_slots(&is_remote)
            + self.scratch_chunks()
            + self.landing_slots(&is_remote)
            + staging.map(sent_forms).sum::<usize>()
    }
}

/// A whole algorithm. It knows no element type, message size, transport or device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// What it does and needs.
    pub outline: Outline,
    /// Which of its ranks share a host.
    pub hosts: Hosts,
    /// Each rank's steps.
    pub shares: Vec<Share>,
    /// The result of a custom collective, and `None` for any other.
    pub promise: Option<Promise>,
}

impl fmt::Display for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.buffer {
            Buffer::Input => write!(f, "input chunk {}", self.index),
            Buffer::Output => write!(f, "output chunk {}", self.index),
        }
    }
}
