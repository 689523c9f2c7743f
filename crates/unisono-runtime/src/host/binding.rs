//! Binds a Program to one call's counts, so that running it takes little more than additions.
//!
//! Packets are unpacked on arrival and packed on departure, so moves see nothing but memory.

use unisono_schedule::{
    Access, Chunk, Geometry, Instruction, Message, Move, Payload, Program, Site,
};
use unisono_transport::lines_for;
use unisono_types::{Collective, Rank};

use super::staging;

/// The places that operands are relative to. Each inbound message's address follows them.
pub(super) mod base {
    /// This round's tiles of the caller's buffers, in the order of `Buffer`.
    pub(in crate::host) const BUFFERS: [usize; 2] = [0, 1];
    /// This round's staging area.
    pub(in crate::host) const AREA: usize = 2;
    /// Private room for packets on their way into or out of a fold.
    pub(in crate::host) const LANDING: usize = 3;
    pub(in crate::host) const FIRST_BORROWED: usize = 4;
}

pub(super) const CACHE_LINE: usize = 64;
/// Each costs every call a look.
const MOST_UNHEARD: usize = 16;

/// Where a tile is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct At {
    pub(super) base: usize,
    pub(super) offset: usize,
}

/// How a target is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Written {
    Cached,
    Streamed,
    /// In the track's current style of staging.
    ForPeers,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) at: At,
    pub(super) wide: bool,
    pub(super) scaled: bool,
    pub(super) written: Written,
}

/// One end of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub(super) link: usize,
    /// The count in its fingerprint.
    pub(super) count: u64,
    /// Where its data comes from or goes. For an awaited address, the base that it sets.
    pub(super) at: At,
    /// Bytes in each element of its packets.
    pub(super) width: usize,
}

#[derive(Debug)]
pub(super) struct BoundMove {
    pub(super) sources: Vec<Operand>,
    pub(super) targets: Vec<Operand>,
    pub(super) completes: bool,
    pub(super) is_copy: bool,
    /// It is the first of its round to write for peers, and so the one to time.
    pub(super) is_gauge: bool,
}

#[derive(Debug)]
pub(super) enum Action {
    SendPackets(Envelope),
    ReceivePackets(Envelope),
    SendAddress(Envelope),
    ReceiveAddress(Envelope),
    Move(BoundMove),
}

/// An action, on a chunk of `len` elements.
#[derive(Debug)]
pub(super) struct Op {
    pub(super) len: usize,
    pub(super) action: Action,
}

/// What binding needs to know about a call.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    pub(super) geometry: Geometry<'a>,
    /// Bytes in an element: narrow, then wide.
    pub(super) widths: [usize; 2],
    /// Elements of each chunk in a round.
    pub(super) tile: usize,
    /// Bytes in the widest element that is staged.
    pub(super) widest: usize,
    /// Whether to write the output past the cache.
    pub(super) streaming: bool,
}

/// A Program for one shape of call. Peers are numbered as the track numbers its links.
pub(super) struct Binding {
    pub(super) ops: Vec<Op>,
    pub(super) widths: [usize; 2],
    pub(super) tile: usize,
    /// The length of the longest chunk.
    pub(super) longest: usize,
    pub(super) bases: usize,
    pub(super) landing_bytes: usize,
    pub(super) stages: bool,
    /// Each link that is sent on, with the most mailbox lines that a round takes.
    pub(super) receivers: Vec<(usize, u32)>,
    pub(super) senders: Vec<usize>,
    /// The links whose peers read the staging area.
    pub(super) area_readers: Vec<usize>,
    /// Links that nothing comes in on, and whether something goes out on each.
    pub(super) unheard: Vec<(usize, bool)>,
    /// Receivers and senders together.
    pub(super) peers: Vec<usize>,
    pub(super) flush: Vec<usize>,
}

impl Binding {
    pub(super) fn new(program: &Program, shape: Shape<'_>) -> Self {
        let extent = |instruction: &Instruction| match instruction {
            Instruction::Wait(index) => program.inbound[*index].extent,
            Instruction::Move(movement) => movement.extent,
            Instruction::Signal(index) => program.outbound[*index].extent,
        };
        let longest = program
            .instructions
            .iter()
            .map(|it| shape.geometry.span(extent(it)).len)
            .max()
            .unwrap_or(0);
        let room = |width: usize| (longest.min(shape.tile) * width).next_multiple_of(CACHE_LINE);
        let mut binder = Binder {
            program,
            shape,
            slot_bytes: room(shape.widest),
            landing_stride: room(shape.widths[1]),
            landing_bytes: 0,
            has_gauge: false,
            ops: Vec::new(),
        };
        program.instructions.iter().for_each(|instruction| binder.bind(instruction));

        let links = |messages: &[Message]| distinct(messages.iter().map(|it| binder.link(it.peer)));
        let (senders, mut receivers) = (links(&program.inbound), Vec::new());
        receivers.extend(links(&program.outbound).into_iter().map(|link| (link, 0)));
        for op in &binder.ops {
            if let Action::SendPackets(envelope) | Action::SendAddress(envelope) = &op.action {
                let index = receivers.partition_point(|&(link, _)| link < envelope.link);
                receivers[index].1 += lines_for(op.len.min(shape.tile) * envelope.width);
            }
        }
        let is_sent_to = |link| receivers.binary_search_by_key(&link, |&(link, _)| link).is_ok();
        let others = (0..program.outline.ranks)
            .filter(|&rank| rank != program.rank)
            .map(|rank| binder.link(rank));
        let unheard = others.filter(|link| senders.binary_search(link).is_err()).take(MOST_UNHEARD);
        let unheard = unheard.map(|link| (link, is_sent_to(link))).collect();
        let staged = program.outbound.iter().filter(|it| matches!(it.payload, Payload::Slot(_)));
        Self {
            widths: shape.widths,
            tile: shape.tile,
            longest,
            bases: base::FIRST_BORROWED + program.inbound.len(),
            landing_bytes: binder.landing_bytes,
            stages: program.slots > 0,
            peers: distinct(senders.iter().copied().chain(receivers.iter().map(|&(link, _)| link))),
            area_readers: distinct(staged.map(|message| binder.link(message.peer))),
            unheard,
            receivers,
            senders,
            flush: program.flush.iter().map(|&peer| binder.link(peer)).collect(),
            ops: binder.ops,
        }
    }
}

struct Binder<'a> {
    program: &'a Program,
    shape: Shape<'a>,
    slot_bytes: usize,
    landing_stride: usize,
    landing_bytes: usize,
    has_gauge: bool,
    ops: Vec<Op>,
}

impl Binder<'_> {
    /// Packets are bound with the move that uses them, which directly follows their wait and
    /// precedes their signal.
    fn bind(&mut self, instruction: &Instruction) {
        match *instruction {
            Instruction::Wait(index) if self.program.inbound[index].payload == Payload::Address => {
                let at = At { base: base::FIRST_BORROWED + index, offset: 0 };
                self.message(Action::ReceiveAddress, &self.program.inbound[index], at);
            }
            Instruction::Signal(index) => {
                let message = &self.program.outbound[index];
                match message.payload {
                    Payload::Slot(slot) => {
                        self.message(Action::SendAddress, message, self.slot(slot))
                    }
                    Payload::Lent(chunk) => {
                        self.message(Action::SendAddress, message, self.chunk(chunk))
                    }
                    Payload::Packets { .. } => {}
                    Payload::Address | Payload::Filled => {
                        unreachable!("host ranks never write to a peer")
                    }
                }
            }
            Instruction::Wait(_) => {}
            Instruction::Move(ref movement) => self.movement(movement),
        }
    }

    fn movement(&mut self, movement: &Move) {
        let is_copy = movement.is_copy();
        let mut targets: Vec<_> =
            movement.targets.iter().filter_map(|it| self.in_memory(it)).collect();
        let mut landed = 0;
        let mut sources = Vec::new();
        for source in &movement.sources {
            let operand = self.in_memory(source).unwrap_or_else(|| {
                let Site::Inbound(index) = source.site else {
                    unreachable!("a source is never outbound")
                };
                let operand =
                    targets.pop_if(|_| is_copy).unwrap_or_else(|| self.land(source, &mut landed));
                self.message(Action::ReceivePackets, &self.program.inbound[index], operand.at);
                operand
            });
            sources.push(operand);
        }
        // Packets of one width share one result.
        let mut results = [None; 2];
        let mut sends = Vec::new();
        for target in &movement.targets {
            let Site::Outbound(index) = target.site else { continue };
            let result = results[usize::from(target.wide)].get_or_insert_with(|| {
                if is_copy {
                    return sources[0].at;
                }
                targets.push(self.land(target, &mut landed));
                targets[targets.len() - 1].at
            });
            sends.push((&self.program.outbound[index], *result));
        }
        // A copy's packets need nothing from it, so they leave first.
        let position = self.ops.len() + if is_copy { sends.len() } else { 0 };
        sends.into_iter().for_each(|(message, at)| self.message(Action::SendPackets, message, at));
        if !targets.is_empty() {
            let is_gauge =
                !self.has_gauge && targets.iter().any(|it| it.written == Written::ForPeers);
            self.has_gauge |= is_gauge;
            let action = Action::Move(BoundMove {
                sources,
                targets,
                completes: movement.completes,
                is_copy,
                is_gauge,
            });
            self.ops.insert(
                position,
                Op { len: self.shape.geometry.span(movement.extent).len, action },
            );
        }
    }

    fn message(&mut self, action: fn(Envelope) -> Action, message: &Message, at: At) {
        let geometry = &self.shape.geometry;
        let width = match message.payload {
            Payload::Packets { wide } => self.shape.widths[usize::from(wide)],
            _ => 0,
        };
        let count = geometry.segment(message.extent).len as u64;
        let action = action(Envelope { link: self.link(message.peer), count, at, width });
        self.ops.push(Op { len: geometry.span(message.extent).len, action });
    }

    /// The operand, unless it is packets.
    fn in_memory(&self, access: &Access) -> Option<Operand> {
        let at = match access.site {
            Site::Chunk(chunk) => self.chunk(chunk),
            Site::Slot(slot) => self.slot(slot),
            Site::Inbound(index) if self.program.inbound[index].payload == Payload::Address => {
                At { base: base::FIRST_BORROWED + index, offset: 0 }
            }
            Site::Inbound(_) | Site::Outbound(_) => return None,
        };
        let is_sent =
            |payload| self.program.outbound.iter().any(|message| message.payload == payload);
        let written = match access.site {
            // Peers are about to read a chunk that is lent to them, so that stays in the cache.
            Site::Chunk(chunk) if self.shape.streaming && !is_sent(Payload::Lent(chunk)) => {
                Written::Streamed
            }
            Site::Slot(slot)
                if self.slot_bytes >= staging::SMALLEST && is_sent(Payload::Slot(slot)) =>
            {
                Written::ForPeers
            }
            _ => Written::Cached,
        };
        Some(Operand { at, wide: access.wide, scaled: access.scaled, written })
    }

    /// The next free part of the landing, of which `used` bytes are taken by the same move.
    fn land(&mut self, access: &Access, used: &mut usize) -> Operand {
        let at = At { base: base::LANDING, offset: *used };
        *used += self.landing_stride;
        self.landing_bytes = self.landing_bytes.max(*used);
        Operand { at, wide: access.wide, scaled: false, written: Written::Cached }
    }

    fn chunk(&self, chunk: Chunk) -> At {
        let offset = self.shape.geometry.span(chunk).start * self.shape.widths[0];
        At { base: base::BUFFERS[chunk.buffer as usize], offset }
    }

    fn slot(&self, slot: usize) -> At {
        At { base: base::AREA, offset: slot * self.slot_bytes }
    }

    /// A track of sends or receives has a single link.
    fn link(&self, peer: Rank) -> usize {
        if self.program.outline.collective == Collective::SendRecv { 0 } else { peer }
    }
}

fn distinct(links: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut links: Vec<_> = links.collect();
    links.sort_unstable();
    links.dedup();
    links
}
