//! Writes the instructions of each step, once it is known what its peers will do.

use std::collections::BTreeMap;

use unisono_types::Rank;

use super::uses::Uses;
use super::{Lowering, Peer};
use crate::program::{Access, Instruction, Message, Move, Payload, Program, Site};
use crate::{Buffer, Channel, Chunk, Operand, Step};

/// A peer that will fetch a step's result, and the step by which it is known to have done so.
type Reader = (Rank, Option<usize>);

/// This rank's end of a message about the data of `step`.
pub(super) fn message(step: &Step, peer: Rank, payload: Payload) -> Message {
    Message { peer, extent: step.extent, payload, stage: step.stage }
}

pub(super) struct Emitter<'a> {
    pub(super) options: Lowering,
    pub(super) steps: &'a [Step],
    /// The steps that write each chunk.
    pub(super) writes: Uses,
    pub(super) peers: BTreeMap<Rank, Peer>,
    /// The slot of scratch chunk 0.
    pub(super) first_scratch: usize,
    /// The slots in which ports deliver the sources of a fold.
    pub(super) landings: Vec<usize>,
    pub(super) program: Program,
}

impl Emitter<'_> {
    pub(super) fn offer_landing_chunks(&mut self) {
        let steps = self.steps;
        let offers: Vec<Message> = (self.peers.iter())
            .flat_map(|(&peer, state)| {
                let offer = move |&(step, chunk): &(usize, Chunk)| Message {
                    extent: chunk,
                    ..message(&steps[step], peer, Payload::Lent(chunk))
                };
                state.landings.iter().flatten().map(offer)
            })
            .collect();
        self.signal(offers);
    }

    pub(super) fn step(&mut self, index: usize) {
        let step = &self.steps[index];
        let Some(mut sources) = self.sources(step) else { return };
        let is_ported = step.channel == Some(Channel::Port);
        if is_ported && !self.is_plain_copy(step, &sources) {
            self.fetch(step, &mut sources);
        }
        let Step { extent, completes, stage, .. } = *step;
        let mut movement =
            Move { sources, targets: Vec::new(), extent, completes, stage, by_engine: false };
        let unchanged = match movement.sources[0].site {
            Site::Chunk(chunk) if movement.is_copy() && step.encodes().is_none() => Some(chunk),
            _ => None,
        };

        let mut after_move = Vec::new();
        let mut readers = BTreeMap::<_, Vec<Reader>>::new();
        for &target in &step.targets {
            let (wide, codec) = (self.is_wide(target), target.coding().map(|it| it.codec));
            let site = match target {
                Operand::Chunk(chunk) if unchanged.is_some_and(|it| self.alias(it, chunk)) => {
                    continue;
                }
                Operand::Scratch(..) if step.sources == [target] && !completes => continue,
                Operand::Chunk(chunk) => Site::Chunk(chunk),
                Operand::Scratch(index, _) => Site::Slot(self.first_scratch + index),
                Operand::Peer(peer, _) if self.carries_data(step, peer) => {
                    after_move.push(message(step, peer, Payload::Packets { wide }));
                    Site::Outbound(after_move.len() - 1)
                }
                Operand::Peer(peer, _) => {
                    let answered_at = self.peer(peer).answers.pop_front().flatten();
                    if self.peer(peer).puts.pop_front() != Some(true) {
                        readers.entry((wide, codec)).or_default().push((peer, answered_at));
                        continue;
                    }
                    self.await_offers(peer);
                    after_move.push(message(step, peer, Payload::Filled));
                    Site::Inbound(self.peer(peer).offers.pop_front().expect("one offer a put"))
                }
            };
            movement.targets.push(Access { site, wide, scaled: false, codec });
        }

        for ((wide, codec), readers) in readers {
            let mut holders =
                unchanged.into_iter().chain(step.targets.iter().filter_map(Operand::chunk));
            let lent = holders
                .find(|&chunk| !wide && codec.is_none() && self.may_lend(chunk, index, &readers));
            let payload = if let Some(chunk) = lent {
                let unanswered = readers.iter().filter(|(_, answered_at)| answered_at.is_none());
                self.program.flush.extend(unanswered.map(|&(peer, _)| peer));
                Payload::Lent(chunk)
            } else {
                let slot = self.program.slots;
                self.program.slots += 1;
                movement.targets.push(Access {
                    site: Site::Slot(slot),
                    wide,
                    scaled: false,
                    codec,
                });
                Payload::Slot(slot)
            };
            let messages = readers.into_iter().map(|(peer, _)| message(step, peer, payload));
            if lent.is_some() && lent == unchanged {
                self.signal(messages);
            } else {
                after_move.extend(messages);
            }
        }

        // Only now is it known how many messages leave before the move.
        for target in &mut movement.targets {
            if let Site::Outbound(position) = &mut target.site {
                *position += self.program.outbound.len();
            }
        }
        if !movement.targets.is_empty() {
            movement.by_engine = is_ported && self.suits_engine(&movement);
            self.program.instructions.push(Instruction::Move(movement));
        }
        self.signal(after_move);
    }

    /// Waits for a step's messages. `None` if a peer's put has already done all its work.
    fn sources(&mut self, step: &Step) -> Option<Vec<Access>> {
        let mut sources = Vec::with_capacity(step.sources.len());
        for &source in &step.sources {
            let wide = self.is_wide(source);
            let is_input = source.chunk().is_some_and(|chunk| chunk.buffer == Buffer::Input);
            let site = match source {
                Operand::Chunk(chunk) => Site::Chunk(chunk),
                Operand::Scratch(index, _) => Site::Slot(self.first_scratch + index),
                Operand::Peer(peer, _) => {
                    self.await_offers(peer);
                    if self.peer(peer).landings.pop_front().flatten().is_some() {
                        self.wait(message(step, peer, Payload::Filled));
                        return None;
                    }
                    let packets = self.carries_data(step, peer);
                    let payload =
                        if packets { Payload::Packets { wide } } else { Payload::Address };
                    Site::Inbound(self.wait(message(step, peer, payload)))
                }
            };
            let scaled = is_input && self.options.premultiplied;
            sources.push(Access { site, wide, scaled, codec: source.coding().map(|it| it.codec) });
        }
        Some(sources)
    }

    /// Whether `readers` can be left to fetch `chunk` themselves after step `index`: it must keep
    /// its value until they are known to have it. Waiting for that here could deadlock.
    fn may_lend(&self, chunk: Chunk, index: usize, readers: &[Reader]) -> bool {
        let reachable = match chunk.buffer {
            Buffer::Input => self.options.lend_input,
            Buffer::Output => self.options.lend_output,
        };
        reachable
            && self.writes.of(self.program.memory_of(chunk)).find(|&step| step > index).is_none_or(
                |overwrite| {
                    readers.iter().all(|(_, answer)| answer.is_some_and(|at| at <= overwrite))
                },
            )
    }

    fn await_offers(&mut self, peer: Rank) {
        for step in std::mem::take(&mut self.peer(peer).awaited_offers) {
            let offer = self.wait(message(&self.steps[step], peer, Payload::Address));
            self.peer(peer).offers.push_back(offer);
        }
    }

    pub(super) fn wait(&mut self, message: Message) -> usize {
        let index = self.program.inbound.len();
        self.program.inbound.push(message);
        self.program.instructions.push(Instruction::Wait(index));
        index
    }

    pub(super) fn signal(&mut self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            self.program.instructions.push(Instruction::Signal(self.program.outbound.len()));
            self.program.outbound.push(message);
        }
    }

    fn peer(&mut self, rank: Rank) -> &mut Peer {
        self.peers.entry(rank).or_default()
    }

    fn carries_data(&mut self, step: &Step, peer: Rank) -> bool {
        self.peer(peer).is_remote || self.options.channel_of(step) == Channel::Packets
    }

    fn alias(&self, first: Chunk, second: Chunk) -> bool {
        self.program.memory_of(first) == self.program.memory_of(second)
    }

    pub(super) fn is_wide(&self, operand: Operand) -> bool {
        operand.form().is_some_and(|form| self.options.is_wide(form))
    }
}
