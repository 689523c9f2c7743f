//! Makes a [`Binding`] of a Program.

mod coded;
mod lookahead;
mod tiles;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use unisono_schedule::{
    Access, Chunk, Geometry, Instruction, Message, Move, Payload, Program, Site,
};
use unisono_transport::lines_for;
use unisono_types::{Collective, Fingerprint, Hosts, Rank};

use super::binding::{
    Action, At, Binding, BoundMove, CACHE_LINE, Envelope, Op, Operand, PortUse, Written, base,
};
use super::delivery::Delivery;
use super::frames::{FrameMessage, Leg};
use super::relay::{Harness, RelayAction, TOKENS, Token};
use super::staging;
use crate::compression::Formats;

/// Each costs every call a look.
const MOST_UNHEARD: usize = 16;
/// Past this much, the processor's own prefetching has caught up.
const MOST_CLAIMED: usize = 4 << 10;

/// What binding needs to know about a call.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    pub(super) geometry: Geometry<'a>,
    /// Those of the Program's ranks.
    pub(super) hosts: &'a Hosts,
    /// Bytes in an element: narrow, then wide.
    pub(super) widths: [usize; 2],
    /// Elements of each chunk in a round.
    pub(super) tile: usize,
    /// How many rounds each stage is behind the one before.
    pub(super) depth: usize,
    /// Bytes in the widest element that is staged.
    pub(super) widest: usize,
    /// Whether to write the output past the cache.
    pub(super) streaming: bool,
    pub(super) delivery: Delivery,
    /// Only moves can reach the caller's buffers.
    pub(super) is_on_gpu: bool,
    /// The NICs can reach that GPU's memory.
    pub(super) has_tiles: bool,
    pub(super) harness: &'a Harness,
    pub(super) formats: &'a Formats,
    /// Goes into every fingerprint.
    pub(super) manner: u16,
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
        let room =
            shape.formats.room(longest.min(shape.tile), shape.widest).next_multiple_of(CACHE_LINE);
        let sent = program.outbound.iter().filter_map(|message| match message.payload {
            Payload::Slot(slot) => Some(Site::Slot(slot)),
            Payload::Lent(chunk) => Some(Site::Chunk(chunk)),
            _ => None,
        });
        let mut binder = Binder {
            program,
            shape,
            sent: sent.collect(),
            slot_bytes: room,
            landing_stride: room,
            landing_bytes: 0,
            memory_words: 0,
            has_gauge: false,
            ops: Vec::with_capacity(program.instructions.len()),
        };
        binder.exchange_tokens();
        binder.offer_outputs();
        let first_step = binder.ops.len();
        let is_signal = |it: &Instruction| matches!(it, Instruction::Signal(_));
        for instructions in program.instructions.chunk_by(|_, next| is_signal(next)) {
            binder.bind_with_signals(instructions);
        }
        let end = binder.ops.iter().map(|op| op.lag + op.len.max(1)).max().unwrap_or(0);
        if shape.harness.places.is_some() {
            let lag = binder.ops.iter().map(|op| op.lag).max().unwrap_or(0);
            let exchange =
                RelayAction::Exchange { lag, longest_input: shape.harness.longest_input };
            binder.ops.insert(first_step, Op { len: end, lag: 0, action: Action::Relay(exchange) });
        }

        let (mut lines, mut senders, mut ports) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        let mut use_port = |&Envelope { link: index, .. }: &Envelope, sent: Option<usize>| {
            let port =
                ports.entry(index).or_insert(PortUse { index, most_unsent: 0, receives: false });
            match sent {
                Some(bytes) => port.most_unsent += shape.depth * (size_of::<Fingerprint>() + bytes),
                None => port.receives = true,
            }
        };
        for op in &binder.ops {
            let bytes = |envelope: &Envelope| op.len.min(shape.tile) * envelope.width;
            match &op.action {
                Action::SendPackets(to) | Action::SendAddress(to) | Action::Offer(to) => {
                    *lines.entry(to.link).or_insert(0) += lines_for(bytes(to))
                }
                Action::ReceivePackets(from) | Action::ReceiveAddress(from) => {
                    senders.push(from.link)
                }
                Action::SendOnPort(to) => use_port(to, Some(bytes(to))),
                Action::Frame(FrameMessage { envelope, format, leg: Leg::Send }) => {
                    use_port(envelope, Some(shape.formats[*format].bytes(op.len.min(shape.tile))))
                }
                Action::ReceiveOnPort(from)
                | Action::Frame(FrameMessage { envelope: from, .. }) => use_port(from, None),
                Action::Move(_)
                | Action::FetchAhead(_)
                | Action::Relay(_)
                | Action::Transcode(_)
                | Action::Inspect(_) => {}
            }
        }
        let senders = distinct(senders.into_iter());
        let neighbours = shape.hosts.members(shape.hosts.host_of(program.rank));
        let others =
            neighbours.iter().filter(|&&rank| rank != program.rank).map(|&rank| binder.link(rank));
        let unheard = others.filter(|link| senders.binary_search(link).is_err()).take(MOST_UNHEARD);
        let staged = program.outbound.iter().filter(|it| matches!(it.payload, Payload::Slot(_)));
        Self {
            widths: shape.widths,
            tile: shape.tile,
            longest,
            end,
            bases: base::FIRST_BORROWED + program.inbound.len(),
            landing_bytes: binder.landing_bytes,
            memory_words: binder.memory_words,
            stages: program.slots > 0,
            claimed_bytes: if shape.is_on_gpu {
                0
            } else {
                (program.slots * room).min(MOST_CLAIMED)
            },
            delivery: shape.delivery,
            peers: distinct(senders.iter().chain(lines.keys()).copied()),
            area_readers: distinct(staged.map(|message| binder.link(message.peer))),
            unheard: unheard.map(|link| (link, lines.contains_key(&link))).collect(),
            receivers: lines.into_iter().collect(),
            senders,
            flush: program.flush.iter().map(|&peer| binder.link(peer)).collect(),
            ports: ports.into_values().collect(),
            ops: if shape.is_on_gpu { binder.ops } else { lookahead::inserted(binder.ops) },
        }
    }
}

struct Binder<'a> {
    program: &'a Program,
    shape: Shape<'a>,
    /// What peers are given the address of.
    sent: FxHashSet<Site>,
    slot_bytes: usize,
    landing_stride: usize,
    landing_bytes: usize,
    memory_words: usize,
    has_gauge: bool,
    ops: Vec<Op>,
}

impl Binder<'_> {
    /// Each has one element, and so belongs to the first round.
    fn exchange_tokens(&mut self) {
        let Harness { ref tokens, is_on_device, .. } = *self.shape.harness;
        if tokens.is_empty() {
            return;
        }
        self.landing_bytes = CACHE_LINE;
        let mut actions = vec![Action::Relay(RelayAction::Sign { is_on_device })];
        for &Token { peer, is_sent, count } in tokens {
            let action = match (is_sent, self.is_remote(peer)) {
                (true, true) => Action::SendOnPort,
                (true, false) => Action::SendPackets,
                (false, true) => Action::ReceiveOnPort,
                (false, false) => Action::ReceivePackets,
            };
            let (link, at) = (self.link(peer), TOKENS[usize::from(!is_sent)]);
            let count = Fingerprint::count_in_manner(count, self.shape.manner);
            actions.push(action(Envelope { link, count, at, width: 1 }));
            actions.extend((!is_sent).then_some(Action::Relay(RelayAction::Compare { peer })));
        }
        self.ops.extend(actions.into_iter().map(|action| Op { len: 1, lag: 0, action }));
    }

    /// Offers each place to which a peer's message would only be copied.
    fn offer_outputs(&mut self) {
        let (program, Delivery::FillsAndOffers(_)) = (self.program, self.shape.delivery) else {
            return;
        };
        for instruction in &program.instructions {
            if let Instruction::Move(movement) = instruction
                && let ([from], [to]) = (&movement.sources[..], &movement.targets[..])
                && let (Site::Inbound(index), Site::Chunk(chunk)) = (from.site, to.site)
            {
                let at = self.chunk(chunk, movement.stage);
                self.message(Action::Offer, &program.inbound[index], at);
            }
        }
    }

    /// Binds an instruction and the signals that follow it. Where a copy both stages a chunk and
    /// keeps it, the kept one is made last, while the message travels.
    fn bind_with_signals(&mut self, instructions: &[Instruction]) {
        let is_kept =
            |it: &Access| matches!(it.site, Site::Chunk(_)) && !self.sent.contains(&it.site);
        if let [Instruction::Move(copy), signals @ ..] = instructions
            && let ([from], [kept, staged]) = (&copy.sources[..], &copy.targets[..])
            && matches!((from.site, staged.site), (Site::Chunk(_), Site::Slot(_)))
            && is_kept(kept)
            && copy.is_copy()
            && !copy.is_coded()
            && !self.shape.is_on_gpu
        {
            self.movement(&Move { targets: vec![*staged], ..copy.clone() });
            signals.iter().for_each(|signal| self.bind(signal));
            return self.movement(&Move { targets: vec![*kept], ..copy.clone() });
        }
        instructions.iter().for_each(|instruction| self.bind(instruction));
    }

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
                        self.message(Action::SendAddress, message, self.chunk(chunk, message.stage))
                    }
                    Payload::Packets { .. } => {}
                    Payload::Address | Payload::Filled => {
                        unreachable!("only kernels are given Programs with puts")
                    }
                }
            }
            Instruction::Wait(_) => {}
            Instruction::Move(ref movement) if movement.is_coded() => self.coded_movement(movement),
            Instruction::Move(ref movement) => self.movement(movement),
        }
    }

    fn movement(&mut self, movement: &Move) {
        let (is_copy, stage) = (movement.is_copy(), movement.stage);
        // A large job has thousands of moves, most with one source and one target.
        let mut sources = Vec::with_capacity(movement.sources.len());
        let mut targets = Vec::with_capacity(movement.targets.len());
        targets.extend(movement.targets.iter().filter_map(|it| self.in_memory(it, stage)));
        let mut landed = 0;
        for source in &movement.sources {
            let operand = self.in_memory(source, stage).unwrap_or_else(|| {
                let Site::Inbound(index) = source.site else {
                    unreachable!("a source is never outbound")
                };
                let message = &self.program.inbound[index];
                let operand = if self.arrives_as_tile(message.peer, movement) {
                    self.land_tile(source, &mut landed)
                } else {
                    let target = targets.pop_if(|it| is_copy && self.is_at_hand(it.at));
                    target.unwrap_or_else(|| self.land(source, &mut landed))
                };
                let action = if self.is_remote(message.peer) {
                    Action::ReceiveOnPort
                } else {
                    Action::ReceivePackets
                };
                self.message(action, message, operand.at);
                operand
            });
            sources.push(operand);
        }
        // A copy's packets need nothing from it, so they leave first.
        let sends_first = is_copy
            && self.is_at_hand(sources[0].at)
            && !movement.targets.iter().any(|it| self.leaves_as_tile(it));
        let mut sends = Vec::new();
        for target in &movement.targets {
            let Site::Outbound(index) = target.site else { continue };
            let is_tile = self.leaves_as_tile(target);
            let holds_it = |it: &&Operand| match is_tile {
                _ if it.wide != target.wide => false,
                true => it.at.base == base::TILES,
                false => it.written != Written::Streamed && self.is_at_hand(it.at),
            };
            let at = match targets.iter().find(holds_it) {
                _ if sends_first => sources[0].at,
                Some(result) => result.at,
                None => {
                    targets.push(if is_tile {
                        self.land_tile(target, &mut landed)
                    } else {
                        self.land(target, &mut landed)
                    });
                    targets[targets.len() - 1].at
                }
            };
            sends.push((&self.program.outbound[index], at));
        }
        let position = self.ops.len() + if sends_first { sends.len() } else { 0 };
        let tile_sends = sends.iter().filter(|(_, at)| at.base == base::TILES);
        let tile_ports = tile_sends.map(|&(message, at)| (at, self.link(message.peer))).collect();
        for (message, at) in sends {
            let action =
                if self.is_remote(message.peer) { Action::SendOnPort } else { Action::SendPackets };
            self.message(action, message, at);
        }
        if !targets.is_empty() {
            let is_gauge =
                !self.has_gauge && targets.iter().any(|it| it.written == Written::ForPeers);
            self.has_gauge |= is_gauge;
            let written = if self.shape.streaming { Written::Streamed } else { Written::Cached };
            let fills = movement.completes && self.shape.delivery != Delivery::None;
            let action = Action::Move(BoundMove {
                fills: fills.then_some(written),
                sources,
                targets,
                completes: movement.completes,
                is_copy,
                is_gauge,
                tile_ports,
            });
            let len = self.shape.geometry.span(movement.extent).len;
            self.ops.insert(position, Op { len, lag: self.lag(stage), action });
        }
    }

    fn message(&mut self, action: impl FnOnce(Envelope) -> Action, message: &Message, at: At) {
        let geometry = &self.shape.geometry;
        let width = match message.payload {
            Payload::Packets { wide } => self.shape.widths[usize::from(wide)],
            _ => 0,
        };
        let count =
            Fingerprint::count_in_manner(geometry.segment(message.extent).len, self.shape.manner);
        let action = action(Envelope { link: self.link(message.peer), count, at, width });
        self.ops.push(Op {
            len: geometry.span(message.extent).len,
            lag: self.lag(message.stage),
            action,
        });
    }

    /// The operand, unless it is packets.
    fn in_memory(&self, access: &Access, stage: usize) -> Option<Operand> {
        let at = match access.site {
            Site::Chunk(chunk) => self.chunk(chunk, stage),
            Site::Slot(slot) => self.slot(slot),
            Site::Inbound(index) if self.program.inbound[index].payload == Payload::Address => {
                At { base: base::FIRST_BORROWED + index, offset: 0 }
            }
            Site::Inbound(_) | Site::Outbound(_) => return None,
            Site::Switch(_) => unreachable!("only kernels are given Programs for the switch"),
        };
        let written = match (access.site, self.sent.contains(&access.site)) {
            // Peers are about to read a chunk that is lent to them, so that stays in the cache.
            (Site::Chunk(_), false) if self.shape.streaming => Written::Streamed,
            (Site::Slot(_), true) if self.slot_bytes >= staging::SMALLEST => Written::ForPeers,
            _ => Written::Cached,
        };
        Some(Operand { at, wide: access.wide, scaled: access.scaled, written })
    }

    /// Whether a message can be copied straight from or to there. What is borrowed may be in another
    /// process, and may be taken back. A tile may be on the GPU.
    fn is_at_hand(&self, at: At) -> bool {
        at.base <= base::LANDING && !(self.shape.is_on_gpu && base::BUFFERS.contains(&at.base))
    }

    /// The next free part of the landing, of which `used` bytes are taken by the same move.
    fn land(&mut self, access: &Access, used: &mut usize) -> Operand {
        let at = At { base: base::LANDING, offset: *used };
        *used += self.landing_stride;
        self.landing_bytes = self.landing_bytes.max(*used);
        Operand { at, wide: access.wide, scaled: false, written: Written::Cached }
    }

    fn lag(&self, stage: usize) -> usize {
        stage * self.shape.depth * self.shape.tile
    }

    /// The buffers' bases follow the first stage.
    fn chunk(&self, chunk: Chunk, stage: usize) -> At {
        let width = self.shape.widths[0];
        let start = match &self.shape.harness.places {
            Some(places) => places[&chunk],
            None => self.shape.geometry.span(chunk).start * width,
        };
        let offset = start.wrapping_sub(self.lag(stage) * width);
        At { base: base::BUFFERS[chunk.buffer as usize], offset }
    }

    fn slot(&self, slot: usize) -> At {
        At { base: base::AREA, offset: slot * self.slot_bytes }
    }

    fn is_remote(&self, peer: Rank) -> bool {
        !self.shape.hosts.are_together(peer, self.program.rank)
    }

    /// A track of sends or receives has a single link or port.
    fn link(&self, peer: Rank) -> usize {
        match self.program.outline.collective {
            Collective::SendRecv => 0,
            _ if self.is_remote(peer) => peer,
            _ => self.shape.hosts.seat_of(peer),
        }
    }
}

fn distinct(links: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut links: Vec<_> = links.collect();
    links.sort_unstable();
    links.dedup();
    links
}
