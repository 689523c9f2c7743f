//! A call's messages to and from other hosts.

use unisono_types::{Fingerprint, Result};

use super::binding::{Binding, Envelope, PortUse, base};
use super::cursor::{Awaited, Task};
use super::track::Track;
use crate::membership::Membership;

/// A message of this size takes long enough to show on a timeline.
const LONG_MESSAGE_BYTES: usize = 16 << 10;

/// Opens the call's ports.
#[inline(never)]
pub(super) fn begin(
    membership: &Membership,
    track: &mut Track,
    binding: &Binding,
    call: Fingerprint,
) -> Result<()> {
    track.bases[base::TILES] = track.bases[base::LANDING];
    for port in &binding.ports {
        let peer = track.open_port(membership, port.index).peer();
        // The network would take the data, and no wait of this call would show that nobody did.
        if let Some(cause) =
            (!port.receives).then(|| membership.endpoint.departure_of(peer)).flatten()
        {
            return Err(membership.fail(membership.report(cause, peer, call)));
        }
    }
    Ok(())
}

impl Task<'_> {
    /// # Safety
    /// The envelope's place must hold `len` elements.
    #[inline(never)]
    pub(super) unsafe fn send_on_port(&mut self, to: &Envelope, len: usize) {
        let (call, bytes) = (Fingerprint { count: to.count, ..self.cursor.call }, len * to.width);
        if let Some(tile) = self.track.take_tile(to) {
            return self.track.port_mut(to.link).send_tile(call, &tile, bytes);
        }
        let payload = if bytes == 0 {
            &[]
        } else {
            // SAFETY: the caller's contract. Only an empty buffer may be null.
            unsafe { std::slice::from_raw_parts(self.track.address(to.at), bytes) }
        };
        // Nothing writes to an allocation that holds the input and none of the output.
        let [input, output] = self.arguments.extents;
        let stays = to.at.base == base::BUFFERS[0] && input.is_some() && input != output;
        let send = |task: &mut Self| task.track.port_mut(to.link).send(call, payload, stays);
        if self.membership.is_observed && bytes >= LONG_MESSAGE_BYTES {
            self.observe_step("send", send)
        } else {
            send(self)
        }
    }

    /// False if some of the message has yet to arrive.
    ///
    /// # Safety
    /// The envelope's place must hold `len` elements, and be free of other use.
    #[inline(never)]
    pub(super) unsafe fn receive_on_port(&mut self, from: &Envelope, len: usize) -> Result<bool> {
        let (call, bytes) =
            (Fingerprint { count: from.count, ..self.cursor.call }, len * from.width);
        let payload = if bytes == 0 {
            &mut []
        } else {
            // SAFETY: the caller's contract. Only an empty buffer may be null.
            unsafe { std::slice::from_raw_parts_mut(self.track.address(from.at), bytes) }
        };
        let outcome = match from.at.base {
            base::TILES => self.track.receive_tile(from, call, payload),
            _ => self.track.port_mut(from.link).receive(call, payload),
        };
        outcome.map_err(|theirs| {
            let (membership, port) = (self.membership, self.track.port(from.link));
            // One of an earlier call, which this rank took to be over.
            let earlier = membership.station().log(port.plane()).find(theirs.sequence());
            let own =
                earlier.filter(|_| crate::diagnosis::is_collective(call) && theirs.precedes(call));
            membership.fail(membership.mismatch(port.peer(), own.unwrap_or(call), theirs))
        })
    }

    /// Sends what the network takes now, and returns a port with more unsent than `allowed`.
    #[inline(always)]
    pub(super) fn flush_ports(&mut self, allowed: impl Fn(&PortUse) -> usize) -> Option<Awaited> {
        let mut behind = None;
        for usage in &self.plan.binding.ports {
            let port = self.track.port_mut(usage.index);
            let unsent = port.flush();
            // What a NIC is sending by itself holds up the end of the call, but not its next round.
            let roomier =
                || PortUse { most_unsent: usage.most_unsent + port.in_flight(), ..*usage };
            if unsent > 0 && unsent > allowed(&roomier()) {
                behind.get_or_insert(Awaited::Port(usage.index));
            }
        }
        behind
    }
}
