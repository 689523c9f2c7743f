//! Has a peer's courier do what no mapping can, and finds out why if it does not.

use std::time::Duration;

use unisono_transport::{Cause, Errand, Report};
use unisono_types::{Fingerprint, Rank, Result};

use crate::membership::Membership;

impl Membership {
    /// Has `peer`'s courier do a put or a signal, or else fails the communicator.
    pub(crate) fn deliver(
        &self,
        peer: Rank,
        errand: Errand,
        payload: &[u8],
        has_sequel: bool,
    ) -> Result<()> {
        self.check()?;
        let (request, timeout) = ((errand, None, payload.into()), self.settings.timeout);
        let Err(detail) = self.endpoint.send_errand(peer, request, has_sequel, timeout) else {
            return Ok(());
        };
        let departure = self.await_departure_of(peer);
        // It may have left on seeing the signal, before its courier could say so.
        if matches!(
            (errand, departure),
            (Errand::Signal | Errand::Raise { .. }, Some(_)) | (Errand::Flush, Some(Cause::Left))
        ) {
            return self.check();
        }
        let report = self.report(departure.unwrap_or(Cause::Refused), peer, Fingerprint::SIGNAL);
        Err(self.fail(Report { detail, ..report }))
    }

    /// Fails the communicator if `peer` has died. Its memory stays mapped, so no copy would tell.
    pub(crate) fn check_alive(&self, peer: Rank) -> Result<()> {
        self.check()?;
        if self.departure_of(peer) == Some(Cause::Died) {
            return Err(self.fail(self.report(Cause::Died, peer, Fingerprint::SIGNAL)));
        }
        Ok(())
    }

    /// Sends `payload` to `offset` in a window of `peer`. Only if it `has_sequel` may it still be on
    /// its way afterwards.
    pub(crate) fn put_by_courier(
        &self,
        peer: Rank,
        (key, offset): (u64, usize),
        payload: &[u8],
        has_sequel: bool,
    ) -> Result<()> {
        let parts = (0..).step_by(Errand::MOST_BYTES).zip(payload.chunks(Errand::MOST_BYTES));
        parts.into_iter().try_for_each(|(start, part)| {
            let errand = Errand::Put { key, offset: offset + start, bytes: part.len() };
            self.deliver(peer, errand, part, has_sequel || start + part.len() < payload.len())
        })
    }

    /// Gives the news of a departure, which travels on another connection, a moment to arrive.
    fn await_departure_of(&self, peer: Rank) -> Option<Cause> {
        const LOOKS: u32 = 50;
        const GAP: Duration = Duration::from_millis(10);
        (0..LOOKS).take_while(|_| !self.board().has_failed()).find_map(|_| {
            self.endpoint.inquire(peer, GAP);
            std::thread::sleep(GAP);
            self.departure_of(peer)
        })
    }
}
