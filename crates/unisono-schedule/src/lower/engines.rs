//! Lowers the steps whose data something other than the rank moves: a copy engine, or the switch.

use super::emitter::{Emitter, message};
use crate::program::{Access, Instruction, Move, Payload, Site};
use crate::{Operand, Step};

impl Emitter<'_> {
    /// Whether `step`, with these sources, leaves the bytes as they are.
    pub(super) fn is_plain_copy(&self, step: &Step, sources: &[Access]) -> bool {
        let is_like = |source: &Access, &target: &Operand| {
            self.is_wide(target) == source.wide && target.coding().is_none()
        };
        matches!(sources, [only] if !step.completes
            && !only.scaled
            && only.codec.is_none()
            && step.targets.iter().all(|target| is_like(only, target) && !self.leaves_host(target)))
    }

    /// Has an engine bring each of `sources` that lies in a peer's memory into a slot.
    pub(super) fn fetch(&mut self, step: &Step, sources: &mut [Access]) {
        let mut fetched = 0;
        for source in sources {
            let Site::Inbound(index) = source.site else { continue };
            if self.program.inbound[index].payload != Payload::Address {
                continue;
            }
            if fetched == self.landings.len() {
                self.landings.push(self.program.slots);
                self.program.slots += 1;
            }
            let landed = Access { site: Site::Slot(self.landings[fetched]), ..*source };
            let from = std::mem::replace(source, landed);
            self.emit(Move { by_engine: true, ..copy(step, from, landed) });
            fetched += 1;
        }
    }

    /// An engine neither computes nor packs.
    pub(super) fn suits_engine(&self, movement: &Move) -> bool {
        let is_packed = |access: &Access| match access.site {
            Site::Inbound(index) => self.program.inbound[index].payload != Payload::Address,
            site => matches!(site, Site::Outbound(_)),
        };
        movement.is_copy() && !movement.sources.iter().chain(&movement.targets).any(is_packed)
    }

    /// Every rank stages its chunk in `slot` and says so. One then has the switch put the sum into
    /// that slot of all, and says so.
    pub(super) fn switch_step(&mut self, step: &Step, slot: usize) {
        let at = |site| Access { site, wide: false, scaled: false, codec: None };
        let chunk = |operands: &[Operand]| operands.iter().find_map(Operand::chunk);
        let (input, output) = (chunk(&step.sources), chunk(&step.targets));
        if let Some(input) = input {
            self.emit(copy(step, at(Site::Chunk(input)), at(Site::Slot(slot))));
        }
        for peer in step.senders() {
            self.wait(message(step, peer, Payload::Filled));
        }
        if step.sources.len() > 1 {
            let all = at(Site::Switch(slot));
            self.emit(Move { completes: step.completes, ..copy(step, all, all) });
        }
        self.signal(step.receivers().map(|peer| message(step, peer, Payload::Filled)));
        if let Some(output) = output {
            self.emit(copy(step, at(Site::Slot(slot)), at(Site::Chunk(output))));
        }
    }

    fn leaves_host(&self, target: &Operand) -> bool {
        target.peer().is_some_and(|peer| self.peers[&peer].is_remote)
    }

    fn emit(&mut self, movement: Move) {
        self.program.instructions.push(Instruction::Move(movement));
    }
}

fn copy(step: &Step, source: Access, target: Access) -> Move {
    let (sources, targets) = (vec![source], vec![target]);
    let Step { extent, stage, .. } = *step;
    Move { sources, targets, extent, completes: false, stage, by_engine: false }
}
