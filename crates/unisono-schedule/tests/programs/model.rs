//! Runs one round of a job under vector clocks.
//!
//! One interleaving speaks for all. Sending never blocks and each wait names its message, so the
//! order "happens before" does not depend on timing; and where it covers every conflicting pair of
//! accesses, neither do the results.

use unisono_schedule::{Access, Buffer, Chunk, Move, Payload, Phase, Site};
use unisono_types::Rank;

use crate::contract::{Pairing, check_queue_order, pair_messages};
use crate::fault::{Checked, fault, require};
use crate::job::Job;
use crate::memory::{Clock, Memory, Place, Tile};
use crate::value::{Length, Value, chunks};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Round {
    /// Every instruction is performed.
    First,
    /// All chunks but those of this length have run out, so their messages order nothing.
    Last(Length),
}

/// Checks `job`, whose ranks perform their instructions as grouped in `phases`.
pub(crate) fn check(job: &Job, phases: &[Vec<Phase<'_>>], round: Round) -> Checked {
    let ranks = 0..job.outline.ranks;
    let mut model = Model::new(job, round)?;
    ranks.clone().try_for_each(|rank| model.start_call(rank))?;
    model.run(phases)?;
    ranks.into_iter().try_for_each(|rank| model.end_call(rank))?;
    job.programs.iter().try_for_each(check_queue_order)
}

struct Model<'a> {
    job: &'a Job,
    round: Round,
    pairing: Pairing,
    memory: Memory,
    clocks: Vec<Clock>,
    /// For each outbound message of each rank, the clock with which it was signalled.
    signalled: Vec<Vec<Option<Clock>>>,
    awaited: Vec<Vec<bool>>,
}

impl<'a> Model<'a> {
    fn new(job: &'a Job, round: Round) -> Checked<Self> {
        let ranks = job.outline.ranks;
        Ok(Self {
            job,
            round,
            pairing: pair_messages(job)?,
            memory: Memory::default(),
            clocks: vec![Clock::new(ranks); ranks],
            signalled: job.programs.iter().map(|it| vec![None; it.outbound.len()]).collect(),
            awaited: job.programs.iter().map(|it| vec![false; it.inbound.len()]).collect(),
        })
    }

    /// The caller has only just written both its buffers.
    fn start_call(&mut self, rank: Rank) -> Checked {
        self.clocks[rank].tick(rank);
        let now = self.clocks[rank].at(rank, 0);
        for buffer in [Buffer::Output, Buffer::Input] {
            for chunk in chunks(&self.job.outline, rank, buffer) {
                let input = self.tile(rank, chunk, Value::input(rank, chunk.index));
                let tile = (buffer == Buffer::Input).then_some(input);
                self.memory.write(now, self.place_of(rank, chunk), tile)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, phases: &[Vec<Phase<'_>>]) -> Checked {
        let mut pending: Vec<_> = phases.iter().map(|it| it.iter().peekable()).collect();
        let mut advanced = true;
        while std::mem::take(&mut advanced) {
            for (rank, pending) in pending.iter_mut().enumerate() {
                while let Some(phase) = pending.next_if(|phase| self.is_ready(rank, phase)) {
                    self.perform(rank, phase)?;
                    advanced = true;
                }
            }
        }
        for (rank, mut pending) in pending.into_iter().enumerate() {
            if let Some(Phase { waits, .. }) = pending.next() {
                return Err(fault!(Deadlock, "rank {rank} waits for ever for {waits:?}"));
            }
        }
        Ok(())
    }

    /// After the flush the caller reads its output, and at once overwrites both buffers.
    fn end_call(&mut self, rank: Rank) -> Checked {
        let (outline, program) = (&self.job.outline, &self.job.programs[rank]);
        let mut clock = self.clocks[rank].clone();
        clock.tick(rank);
        // A peer releases messages when its round ends, which is before its own flush.
        for message in &program.outbound {
            if program.flush.contains(&message.peer) && self.is_live(rank, message.extent) {
                clock.join(&self.clocks[message.peer]);
            }
        }
        let now = clock.at(rank, 0);
        let scaled = self.job.lowerings[rank].premultiplied;
        for chunk in chunks(outline, rank, Buffer::Output) {
            let got = self.memory.read(now, self.place_of(rank, chunk))?;
            let wanted =
                self.tile(rank, chunk, Value::promised(outline, rank, chunk.index, scaled));
            let is_right = !self.is_live(rank, chunk) || got == Some(wanted);
            require!(is_right, Data, "rank {rank} has {got:?} in {chunk}");
        }
        for buffer in [Buffer::Input, Buffer::Output] {
            for chunk in chunks(outline, rank, buffer) {
                self.memory.write(now, self.place_of(rank, chunk), None)?;
            }
        }
        Ok(())
    }

    fn is_ready(&self, rank: Rank, phase: &Phase<'_>) -> bool {
        phase.waits.iter().all(|&message| {
            let (peer, sent) = self.other_end(rank, message);
            !self.is_live(rank, self.job.programs[rank].inbound[message].extent)
                || self.signalled[peer][sent].is_some()
        })
    }

    fn perform(&mut self, rank: Rank, phase: &Phase<'_>) -> Checked {
        for &message in &phase.waits {
            let (peer, sent) = self.other_end(rank, message);
            if let Some(clock) = &self.signalled[peer][sent] {
                self.clocks[rank].join(clock);
                self.awaited[rank][message] = true;
            }
        }
        self.clocks[rank].tick(rank);
        for (index, movement) in phase.moves.iter().enumerate() {
            if self.is_live(rank, movement.extent) {
                self.perform_move(rank, index, movement)?;
            }
        }
        for &message in &phase.signals {
            if self.is_live(rank, self.job.programs[rank].outbound[message].extent) {
                self.signalled[rank][message] = Some(self.clocks[rank].clone());
            }
        }
        Ok(())
    }

    fn perform_move(&mut self, rank: Rank, index: usize, movement: &Move) -> Checked {
        let now = self.clocks[rank].at(rank, index);
        let length = Length::of(&self.job.outline, rank, movement.extent);
        let mut values = Vec::new();
        for &source in &movement.sources {
            let tile = self.memory.read(now, self.resolve(rank, source, Use::Read)?)?;
            let mut value = match tile {
                Some(tile) if (tile.length, tile.wide) == (length, source.wide) => tile.value,
                _ => return Err(fault!(Data, "rank {rank} reads {tile:?} as {source:?}")),
            };
            if source.scaled {
                value.scale(rank)?;
            }
            values.push(value);
        }
        let value = Value::fold(values, movement.completes)?;
        for &target in &movement.targets {
            require!(target.wide || !value.is_partial(), Data, "rank {rank} rounds {value:?}");
            let tile = Tile { value: value.clone(), length, wide: target.wide };
            self.memory.write(now, self.resolve(rank, target, Use::Write)?, Some(tile))?;
        }
        Ok(())
    }

    /// Finds the memory behind an access, and checks that `rank` may use it in this way.
    fn resolve(&self, rank: Rank, access: Access, usage: Use) -> Checked<Place> {
        let (owner, site) = match access.site {
            Site::Inbound(message) => self.follow(rank, message)?,
            site => (rank, site),
        };
        let (program, lowering) = (&self.job.programs[owner], self.job.lowerings[owner]);
        let (is_own, reads) = (owner == rank, usage == Use::Read);
        let is_allowed = match site {
            Site::Chunk(_) if access.wide => false,
            Site::Chunk(chunk) => match (chunk.buffer, usage) {
                (Buffer::Input, Use::Read) => is_own || lowering.lend_input,
                (Buffer::Input, Use::Write) => false,
                (Buffer::Output, Use::Read) => is_own || lowering.lend_output,
                (Buffer::Output, Use::Write) => is_own || lowering.peers_write,
            },
            Site::Slot(slot) => slot < program.slots && (is_own || reads),
            Site::Outbound(message) => {
                let payload = Payload::Packets { wide: access.wide };
                program.outbound[message].payload == payload && is_own != reads
            }
            Site::Inbound(_) => unreachable!("messages lead to their sender's memory"),
        };
        let has_room = !access.wide || self.job.outline.wide || lowering.premultiplied;
        require!(is_allowed && has_room, Trespass, "rank {rank} may not {usage:?} {access:?}");
        Ok(match site {
            Site::Chunk(chunk) => self.place_of(owner, chunk),
            site => (owner, site),
        })
    }

    /// The sender's site that an inbound message stands for.
    fn follow(&self, rank: Rank, message: usize) -> Checked<(Rank, Site)> {
        require!(self.awaited[rank][message], Message, "rank {rank} has not awaited {message}");
        let (peer, sent) = self.other_end(rank, message);
        match self.job.programs[peer].outbound[sent].payload {
            Payload::Packets { .. } => Ok((peer, Site::Outbound(sent))),
            Payload::Slot(slot) => Ok((peer, Site::Slot(slot))),
            Payload::Lent(chunk) => Ok((peer, Site::Chunk(chunk))),
            other => Err(fault!(Message, "rank {rank} looks for memory in {other:?}")),
        }
    }

    fn other_end(&self, rank: Rank, message: usize) -> (Rank, usize) {
        (self.job.programs[rank].inbound[message].peer, self.pairing[rank][message])
    }

    fn is_live(&self, rank: Rank, extent: Chunk) -> bool {
        match self.round {
            Round::First => true,
            Round::Last(length) => Length::of(&self.job.outline, rank, extent) == length,
        }
    }

    fn place_of(&self, rank: Rank, chunk: Chunk) -> Place {
        (rank, Site::Chunk(self.job.programs[rank].memory_of(chunk)))
    }

    fn tile(&self, rank: Rank, chunk: Chunk, value: Value) -> Tile {
        Tile { value, length: Length::of(&self.job.outline, rank, chunk), wide: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Use {
    Read,
    Write,
}
