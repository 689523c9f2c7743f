//! Interprets a Program without ever waiting: where it cannot go on, it says for whom and returns.

use unisono_schedule::{Chunk, Instruction, Message, Payload};
use unisono_transport::{Cause, Doorbell, Report, lines_for};
use unisono_types::{Fingerprint, Rank, Result};

use super::mover::Workspace;
use super::planner::{Arguments, Plan};
use super::track::{Arrival, Descriptor, Track};
use crate::Route;
use crate::failure::{LogOf, Stall};
use crate::membership::Membership;

/// How far a call has come.
#[derive(Default)]
pub(super) struct Cursor {
    /// Blank until the call has begun.
    pub(super) call: Fingerprint,
    round: usize,
    /// 0 before a round has its room; then one more than the index of the next instruction.
    next: usize,
    /// Something was sent or released since the peers' doorbells were rung.
    must_ring: bool,
    stall: Stall<(usize, usize)>,
}

pub(super) enum Progress {
    Done,
    /// It finished a round, or got further before it had to stop.
    Moved,
    /// It can do nothing until this rank acts.
    Blocked(Rank),
}

/// A call with all that running it takes.
pub(super) struct Task<'a> {
    pub(super) membership: &'a Membership,
    pub(super) workspace: &'a mut Workspace,
    pub(super) track: &'a mut Track,
    pub(super) plan: &'a Plan,
    pub(super) arguments: &'a Arguments,
    pub(super) cursor: &'a mut Cursor,
}

impl Task<'_> {
    /// Does what can be done at once, up to the end of a round.
    ///
    /// # Safety
    /// The call's buffers must be valid from the first call of this until `Done` or an error.
    #[inline]
    pub(super) unsafe fn advance(&mut self) -> Result<Progress> {
        if self.cursor.call.call == 0 {
            self.begin();
        }
        let before = (self.cursor.round, self.cursor.next);
        // SAFETY: the caller's contract.
        let awaited =
            if self.cursor.round < self.plan.rounds { unsafe { self.round()? } } else { None };
        self.ring();
        let is_last = self.cursor.round == self.plan.rounds;
        Ok(match awaited.or_else(|| if is_last { self.borrower() } else { None }) {
            None if is_last => Progress::Done,
            Some(peer) if before == (self.cursor.round, self.cursor.next) => {
                Progress::Blocked(self.track.rank_of(peer))
            }
            _ => Progress::Moved,
        })
    }

    /// Ends a long wait for `peer` with an error, if it is in vain or has lasted too long.
    #[cold]
    pub(super) fn check_stall(&mut self, peer: Rank) -> Result<()> {
        let Cursor { call, round, next, stall, .. } = self.cursor;
        let log: LogOf =
            (self.arguments.route == Route::Collective).then_some(|station| &station.calls);
        stall.check(self.membership, (*round, *next), *call, peer, log)
    }

    /// How many elements of `extent` this round handles. `None` once the chunk has run out.
    #[inline]
    pub(super) fn tile_len(&self, extent: Chunk) -> Option<usize> {
        let left =
            self.plan.placement.of(extent).len.saturating_sub(self.cursor.round * self.plan.tile);
        (left > 0 || self.cursor.round == 0).then_some(left.min(self.plan.tile))
    }

    /// The address of this round's tile of `chunk`.
    #[inline]
    pub(super) fn tile_address(&self, chunk: Chunk) -> usize {
        let first = self.plan.placement.of(chunk).start + self.cursor.round * self.plan.tile;
        self.arguments.addresses[chunk.buffer as usize] + first * self.plan.widths[0]
    }

    #[inline]
    pub(super) fn slot_offset(&self, slot: usize) -> usize {
        self.track.area_offset() + slot * self.plan.slot_bytes
    }

    /// Sends an outbound message.
    ///
    /// # Safety
    /// `payload` must be readable for `len`, which the plan has allowed for.
    #[inline]
    pub(super) unsafe fn post(&mut self, message: &Message, payload: *const u8, len: usize) {
        let call = self.fingerprint_of(message);
        let link = self.track.link(message.peer);
        // SAFETY: the round reserved room for all its messages.
        unsafe { link.sender.post(call, link.receiver.released(), payload, len) };
        self.cursor.must_ring = true;
    }

    #[inline]
    fn begin(&mut self) {
        self.track.sequence = self.track.sequence.wrapping_add(1);
        self.cursor.call = self.plan.fingerprint.numbered(self.track.sequence);
        if self.arguments.route == Route::Collective {
            self.membership.station().calls.record(self.cursor.call);
        }
        if self.track.arrivals.len() < self.plan.program.inbound.len() {
            self.track.arrivals.resize(self.plan.program.inbound.len(), Arrival::Packets(0));
        }
    }

    /// Goes on with the current round. Returns the peer that holds it up, if one does.
    #[inline]
    unsafe fn round(&mut self) -> Result<Option<Rank>> {
        let plan = self.plan;
        let program = &*plan.program;
        if self.cursor.next == 0 {
            if let Some(peer) = self.reserve() {
                return Ok(Some(peer));
            }
            self.cursor.next = 1;
        }
        while let Some(instruction) = program.instructions.get(self.cursor.next - 1) {
            match instruction {
                Instruction::Wait(index) => {
                    if !self.receive(*index)? {
                        return Ok(Some(program.inbound[*index].peer));
                    }
                }
                // SAFETY: the buffers are valid, and earlier instructions waited for the sources.
                Instruction::Move(movement) => unsafe { self.perform(movement)? },
                Instruction::Signal(index) => self.signal(&program.outbound[*index]),
            }
            self.cursor.next += 1;
        }
        for &peer in &plan.senders {
            self.track.link(peer).receiver.release();
            self.cursor.must_ring = true;
        }
        if program.slots > 0 {
            self.track.rotate_area(plan.receivers.iter().map(|&(peer, _)| peer));
        }
        self.cursor.round += 1;
        self.cursor.next = 0;
        Ok(None)
    }

    /// A peer that has yet to free room that this round needs.
    #[inline]
    fn reserve(&mut self) -> Option<Rank> {
        for &(peer, lines) in &self.plan.receivers {
            if !self.track.link(peer).sender.has_room(lines) {
                return Some(peer);
            }
        }
        if self.plan.program.slots > 0 { self.track.area_reader() } else { None }
    }

    /// A peer that may still be reading the caller's memory.
    #[inline]
    fn borrower(&mut self) -> Option<Rank> {
        self.plan.program.flush.iter().copied().find(|&peer| {
            let sender = &mut self.track.link(peer).sender;
            !sender.is_released(sender.position())
        })
    }

    /// Takes an inbound message, if it has arrived.
    #[inline]
    fn receive(&mut self, index: usize) -> Result<bool> {
        let message = &self.plan.program.inbound[index];
        let Some(count) = self.tile_len(message.extent) else { return Ok(true) };
        let call = self.fingerprint_of(message);
        let len = match message.payload {
            Payload::Packets { wide } => count * self.plan.widths[usize::from(wide)],
            _ => size_of::<Descriptor>(),
        };
        let link = self.track.link(message.peer);
        if lines_for(len) > 1 {
            link.receiver.prefetch(1);
        }
        let Some((theirs, released)) = link.receiver.peek() else { return Ok(false) };
        if theirs != call {
            let report = self.membership.report(Cause::Mismatch, link.peer, call);
            return Err(self.membership.fail(Report { culprit_call: theirs, ..report }));
        }
        let Some(position) = link.receiver.take(len) else { return Ok(false) };
        link.sender.note_released(released);
        self.track.arrivals[index] = if let Payload::Packets { .. } = message.payload {
            Arrival::Packets(position)
        } else {
            let mut descriptor = Descriptor::default();
            // SAFETY: taken just now with this length, which is the descriptor's.
            unsafe { link.receiver.read(position, descriptor.as_mut_ptr().cast(), len) };
            Arrival::described_by(descriptor)
        };
        Ok(true)
    }

    #[inline]
    fn signal(&mut self, message: &Message) {
        let descriptor = match message.payload {
            // Their move has sent them.
            Payload::Packets { .. } => return,
            _ if self.tile_len(message.extent).is_none() => return,
            Payload::Slot(slot) => Arrival::staged(self.slot_offset(slot)),
            Payload::Lent(chunk) => Arrival::lent(
                self.tile_address(chunk),
                self.arguments.extents[chunk.buffer as usize],
            ),
            Payload::Address | Payload::Filled => unreachable!("host ranks never write to a peer"),
        };
        // SAFETY: a descriptor takes the one line that was reserved for it.
        unsafe { self.post(message, descriptor.as_ptr().cast(), size_of::<Descriptor>()) };
    }

    /// Wakes sleeping peers. It costs a fence, so it is put off until this rank would wait, return
    /// or start something long.
    #[inline]
    pub(super) fn ring(&mut self) {
        if std::mem::take(&mut self.cursor.must_ring) {
            let stations = self.membership.board().stations;
            let peers = self.plan.peers.iter().map(|&peer| self.track.rank_of(peer));
            Doorbell::ring_all(peers.map(|peer| &stations[peer].doorbell));
        }
    }

    #[inline]
    fn fingerprint_of(&self, message: &Message) -> Fingerprint {
        Fingerprint { count: self.plan.placement.of(message.extent).count, ..self.cursor.call }
    }
}
