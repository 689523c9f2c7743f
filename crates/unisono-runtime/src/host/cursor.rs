//! Runs a bound Program. Where it cannot go on, it says for whom it waits and returns.

use std::time::Duration;

use unisono_transport::{Doorbell, Watchlist, claim_lines};
use unisono_types::{Fingerprint, Rank, Result};

use super::binding::{Action, Binding, BoundMove, Envelope, base};
use super::delivery::{Delivery, Offers};
use super::mover::Workspace;
use super::observation::Observation;
use super::planner::{Arguments, Plan};
use super::track::{Link, Track, fetch_ahead};
use super::{ports, staging};
use crate::Route;
use crate::diagnosis::{Stall, Wait};
use crate::membership::Membership;

/// A sleeping peer is woken before a move of this size, instead of after it.
const LONG_MOVE_BYTES: usize = 16 << 10;

/// The GPU wakes nobody when it has finished a move.
const GPU_NAP: Duration = Duration::from_micros(50);

/// How far a call has come.
#[derive(Default)]
pub(super) struct Cursor {
    /// Blank until the call has begun.
    pub(super) call: Fingerprint,
    /// Elements of each chunk that earlier rounds have handled.
    done: usize,
    /// 0 before a round has its room; then one more than the index of the next op.
    next: usize,
    is_past_rounds: bool,
    /// Something was sent or released since the peers' doorbells were rung.
    must_ring: bool,
    awaited: Option<Awaited>,
    stall: Stall<[usize; 3]>,
    pub(super) observation: Observation,
}

/// What holds a call up.
#[derive(Clone, Copy)]
pub(super) enum Awaited {
    Link(usize),
    Port(usize),
    Gpu,
    /// A stream or a library, to fill it.
    Mirror,
}

impl Cursor {
    /// For a call that has begun, and whose first round has come as far as `next`.
    pub(super) fn resuming(call: Fingerprint, next: usize) -> Self {
        Self { call, next, must_ring: next > 0, ..Self::default() }
    }

    /// Adds what would let the call go on.
    pub(super) fn watch(&self, track: &Track, plan: &Plan, list: &mut Watchlist) {
        match self.awaited {
            None => return list.unwatched(Duration::ZERO),
            Some(Awaited::Link(_)) => list.doorbell(),
            Some(Awaited::Gpu) => list.unwatched(GPU_NAP),
            Some(Awaited::Mirror) => list.unwatched(Duration::MAX),
            Some(Awaited::Port(_)) => {}
        }
        plan.binding.ports.iter().for_each(|port| track.port(port.index).watch(list));
    }
}

/// Gives a call its turn on its track, and returns its fingerprint.
#[inline(always)]
pub(super) fn begin(
    membership: &Membership,
    track: &mut Track,
    plan: &Plan,
    arguments: &Arguments,
) -> Result<Fingerprint> {
    let call = plan.fingerprint.numbered(track.begin(&plan.binding, arguments.addresses));
    if let Some(memory) = &plan.memory {
        track.age = memory.begin_call();
    }
    if arguments.route == Route::Collective {
        membership.station().log(track.plane).record(call);
    }
    // No wait of this call would show that one of these peers has gone astray.
    for &(link, is_sent_to) in &plan.binding.unheard {
        let Link { peer, seat, receiver, .. } = &track.links[link];
        if let Some(cause) = membership.board().stations[*seat].departure().filter(|_| is_sent_to) {
            return Err(membership.fail(membership.report(cause, *peer, call)));
        }
        let stray = (arguments.route == Route::Collective).then(|| receiver.peek(0)).flatten();
        if let Some((theirs, _)) = stray.filter(|(theirs, _)| !call.precedes(*theirs)) {
            // None of this rank's calls had a use for it.
            let own = membership.station().log(track.plane).find(theirs.sequence());
            return Err(membership.fail(membership.mismatch(
                *peer,
                own.unwrap_or_default(),
                theirs,
            )));
        }
    }
    if !plan.binding.ports.is_empty() {
        ports::begin(membership, track, &plan.binding, call)?;
    }
    Ok(call)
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
    /// Goes on to the end of a round, unless a message fails to come within `polls` looks.
    ///
    /// # Safety
    /// The call's buffers must be valid from the first call of this until `Done` or an error.
    #[inline(always)]
    pub(super) unsafe fn advance(&mut self, polls: u32) -> Result<Progress> {
        let binding = &self.plan.binding;
        if self.cursor.call.call == 0 {
            self.cursor.call = begin(self.membership, self.track, self.plan, self.arguments)?;
            if self.membership.is_observed {
                self.observe_beginning();
            }
        }
        let before = (self.cursor.done, self.cursor.next);
        let mut awaited = None;
        if !self.cursor.is_past_rounds {
            // SAFETY: the caller's contract.
            awaited = unsafe { self.round(binding, polls)? };
        }
        self.ring();
        // Whatever it waits for, a peer may first need what the network has not taken yet.
        let unsent = self.flush_ports(|_| 0);
        if self.cursor.is_past_rounds {
            let links = &mut self.track.links;
            let reader =
                binding.flush.iter().copied().find(|&link| !links[link].sender.is_all_released());
            awaited = reader.map(Awaited::Link).or(unsent);
        }
        self.cursor.awaited = awaited;
        let progress = match awaited {
            None if self.cursor.is_past_rounds => {
                if self.arguments.route == Route::Collective {
                    self.membership.station().log(self.track.plane).finish(self.cursor.call);
                }
                Progress::Done
            }
            Some(awaited) if before == (self.cursor.done, self.cursor.next) => {
                Progress::Blocked(match awaited {
                    Awaited::Link(link) => self.track.links[link].peer,
                    Awaited::Port(index) => self.track.port(index).peer(),
                    Awaited::Gpu | Awaited::Mirror => self.membership.rank,
                })
            }
            _ => Progress::Moved,
        };
        if self.membership.is_observed {
            self.observe(&progress);
        }
        Ok(progress)
    }

    /// Ends a long wait for `peer` with an error, if it is in vain or has lasted too long.
    #[cold]
    pub(super) fn check_stall(&mut self, peer: Rank) -> Result<()> {
        crate::interruption::allow();
        let Cursor { call, done, next, awaited, stall, .. } = self.cursor;
        let port = match *awaited {
            Some(Awaited::Port(index)) => Some(self.track.port(index)),
            // The island's escort keeps that deadline.
            Some(Awaited::Mirror) => return Ok(()),
            _ => None,
        };
        let wait = Wait {
            plane: self.track.plane,
            call: *call,
            peer,
            port: port.map(|it| it.condition()),
        };
        stall.check(self.membership, [*done, *next, port.map_or(0, |it| it.moved())], &wait)
    }

    /// Goes on with the current round. Returns what holds it up, if anything does.
    ///
    /// # Safety
    /// As for [`Self::advance`], and `binding` must be that of the plan.
    #[inline(always)]
    unsafe fn round(&mut self, binding: &Binding, polls: u32) -> Result<Option<Awaited>> {
        if self.cursor.next == 0 {
            let awaited = self.reserve(binding).map(Awaited::Link);
            if let Some(awaited) = awaited.or_else(|| self.flush_ports(|port| port.most_unsent)) {
                return Ok(Some(awaited));
            }
            self.cursor.next = 1;
        }
        for (index, op) in binding.ops.iter().enumerate().skip(self.cursor.next - 1) {
            let Some(done) = self.cursor.done.checked_sub(op.lag) else { continue };
            let len = op.len.saturating_sub(done).min(binding.tile);
            if len == 0 && done > 0 {
                continue;
            }
            // SAFETY: the buffers are valid, the binding keeps each tile inside them, the round
            // has reserved its room, and earlier ops have waited for each source.
            let awaited = unsafe {
                match &op.action {
                    Action::Move(movement) => self.start_move(movement, len)?,
                    Action::Transcode(it) => {
                        self.start_transcoding(it, op.len, done..done + len)?
                    }
                    _ if self.is_gpu_busy() => Some(Awaited::Gpu),
                    Action::Inspect(senders) => self.inspect_transcoding(senders).map(|()| None)?,
                    Action::Frame(message) => {
                        self.ring();
                        self.carry_frame(message, len)?
                    }
                    Action::SendPackets(to) => {
                        self.post(to, self.track.address(to.at), len * to.width);
                        continue;
                    }
                    Action::Offer(to) => {
                        self.send_offer(to, len);
                        continue;
                    }
                    Action::SendAddress(to) => {
                        self.send_address(to);
                        continue;
                    }
                    Action::ReceivePackets(from) => {
                        let to = self.track.address(from.at);
                        (!self.receive(from, to, len * from.width, polls)?)
                            .then_some(Awaited::Link(from.link))
                    }
                    Action::ReceiveAddress(from) => {
                        (!self.receive_address(from, polls)?).then_some(Awaited::Link(from.link))
                    }
                    Action::FetchAhead(messages) => {
                        fetch_ahead(&self.track.links, messages);
                        continue;
                    }
                    Action::SendOnPort(to) => {
                        self.ring();
                        self.send_on_port(to, len);
                        continue;
                    }
                    Action::ReceiveOnPort(from) => {
                        self.ring();
                        (!self.receive_on_port(from, len)?).then_some(Awaited::Port(from.link))
                    }
                    Action::Relay(action) => {
                        (!self.relay(action, done)?).then_some(Awaited::Mirror)
                    }
                }
            };
            if awaited.is_some() {
                self.cursor.next = index + 1;
                return Ok(awaited);
            }
        }
        if self.is_gpu_busy() {
            self.cursor.next = binding.ops.len() + 1;
            return Ok(Some(Awaited::Gpu));
        }
        self.end_round(binding);
        Ok(None)
    }

    /// On the host, the move is also over when this returns.
    ///
    /// # Safety
    /// Each operand must hold `len` elements until the round ends.
    #[inline(always)]
    unsafe fn start_move(&mut self, movement: &BoundMove, len: usize) -> Result<Option<Awaited>> {
        let is_long = len * self.plan.binding.widths[0] >= LONG_MOVE_BYTES;
        if is_long {
            self.ring();
        }
        // SAFETY: the caller's contract, and the round does not end before the GPU's moves have.
        unsafe {
            if self.track.pinned_landing.is_some() {
                return Ok((!self.post_to_gpu(movement, len)).then_some(Awaited::Gpu));
            }
            if is_long && self.membership.is_observed {
                let name = if movement.is_copy { "copy" } else { "reduce" };
                return self.observe_step(name, |task| task.perform(movement, len)).map(|()| None);
            }
            self.perform(movement, len).map(|()| None)
        }
    }

    /// A link whose peer has yet to free room that this round needs.
    #[inline(always)]
    fn reserve(&mut self, binding: &Binding) -> Option<usize> {
        let track = &mut *self.track;
        // No address from an earlier round is in use.
        track.peer_heaps.trim();
        for &(link, lines) in &binding.receivers {
            if !track.links[link].sender.has_room(lines) {
                return Some(link);
            }
        }
        if !binding.stages {
            return None;
        }
        track.bases[base::AREA].0 =
            self.membership.region.at(track.area_offset()).as_ptr().expose_provenance();
        track.area_reader()
    }

    #[inline(always)]
    fn end_round(&mut self, binding: &Binding) {
        let (track, cursor) = (&mut *self.track, &mut *self.cursor);
        for &link in &binding.senders {
            track.links[link].receiver.release();
            cursor.must_ring = true;
        }
        if binding.stages {
            track.rotate_area(&binding.area_readers);
            if binding.claimed_bytes < staging::SMALLEST || !track.style.streams() {
                let area = self.membership.region.at(track.area_offset());
                claim_lines(area.as_ptr(), binding.claimed_bytes);
            }
        }
        if binding.delivery != Delivery::None {
            track.offers.fill(Offers::default());
        }
        (cursor.done, cursor.next) = (cursor.done + binding.tile, 0);
        cursor.is_past_rounds = cursor.done >= binding.end;
        if !cursor.is_past_rounds {
            base::BUFFERS
                .into_iter()
                .for_each(|buffer| track.bases[buffer].0 += binding.tile * binding.widths[0]);
        }
    }

    /// # Safety
    /// The round must have reserved its room, and `payload` must be readable for `bytes`.
    #[inline(always)]
    pub(super) unsafe fn post(&mut self, to: &Envelope, payload: *const u8, bytes: usize) {
        // SAFETY: the caller has reserved room and provides the payload.
        unsafe { self.track.links[to.link].post(to, self.cursor.call, payload, bytes) };
        self.cursor.must_ring = true;
    }

    /// # Safety
    /// `to` must be writable for `bytes`, the payload of this call's message.
    #[inline(always)]
    pub(super) unsafe fn receive(
        &mut self,
        from: &Envelope,
        to: *mut u8,
        bytes: usize,
        polls: u32,
    ) -> Result<bool> {
        let (call, link) = (self.cursor.call, &mut self.track.links[from.link]);
        // SAFETY: the caller provides `to`.
        unsafe { link.receive(from, call, to, bytes, polls) }.map_err(|theirs| {
            let own = Fingerprint { count: from.count, ..call };
            self.membership.fail(self.membership.mismatch(link.peer, own, theirs))
        })
    }

    /// Wakes sleeping peers. It costs a fence, so it is put off until this rank would wait, return
    /// or start something long.
    #[inline(always)]
    pub(super) fn ring(&mut self) {
        if std::mem::take(&mut self.cursor.must_ring) {
            let (stations, links) = (self.membership.board().stations, &self.track.links);
            Doorbell::ring_all(
                self.plan
                    .binding
                    .peers
                    .iter()
                    .map(|&link| stations[links[link].seat].doorbell(self.track.plane)),
            );
        }
    }
}
