//! Goes on without the ranks that are gone, in as many epochs as it takes for none to be lost.

use std::sync::Arc;

use unisono_transport::{Alarm, Cause};
use unisono_types::{Error, ErrorKind, Fingerprint, Rank, Result};

use crate::Communicator;

impl Communicator {
    /// Ends this communicator, and makes one of the ranks that are left and call this too.
    pub fn shrink(&self) -> Result<Self> {
        let (membership, endpoint) = (&self.membership, &self.membership.endpoint);
        membership.check_process()?;
        if self.is_shrunk.get() {
            return Err(Error::invalid_argument(
                "this communicator has been shrunk already; shrink the one that came of it",
            ));
        }
        // A rank that has not noticed anything yet is freed by this, and should hear of a death.
        let (cause, culprit) = membership
            .find_dead()
            .map_or((Cause::Shrinking, self.rank()), |dead| (Cause::Died, dead));
        membership.fail(membership.report(cause, culprit, Fingerprint::default()));

        let outcome = self.settle();
        endpoint.stop_shrinking(outcome.as_ref().ok().map(|&(_, epoch)| epoch));
        let (mut smaller, _) = outcome?;
        self.is_shrunk.set(true);
        smaller.forwardings.extend(endpoint.forwarding());
        Ok(smaller)
    }

    /// The smaller communicator, and its epoch.
    fn settle(&self) -> Result<(Self, usize)> {
        let (endpoint, settings) = (&self.membership.endpoint, self.settings());
        // The last message of a set-up may reach only some ranks. The others must then follow them.
        let (mut epoch, mut before, mut unconfirmed) = (0, Vec::new(), None);
        let (timeout, mut unreachable) = (settings.timeout, None);
        while let Some(members) = endpoint.agree_on_survivors(epoch, timeout, unreachable)? {
            unconfirmed = None;
            let (purpose, alarm) = (format!("shrink {epoch}"), self.alarm_in(epoch, &members));
            let error = match self.regroup(&purpose, &members, alarm, settings) {
                Ok((smaller, meeting)) => match meeting.agree(Ok(())) {
                    Ok(()) => return Ok((smaller, epoch)),
                    Err(error) => {
                        unconfirmed = Some((smaller, epoch));
                        error
                    }
                },
                Err(error) => error,
            };
            // Another epoch is of use only for as long as each leaves somebody out.
            if error.kind() != ErrorKind::PeerLost || members == before {
                return Err(error);
            }
            // The first rank may well reach one that another cannot. Only it hears that at first hand.
            let blamed = error.rank().and_then(|rank| members.get(rank).copied());
            unreachable = blamed.filter(|_| members[0] == self.rank());
            (epoch, before) = (epoch + 1, members);
        }
        let message = "cannot shrink: other ranks have gone on before this one was set up";
        unconfirmed.ok_or_else(|| Error::new(ErrorKind::PeerLost, message))
    }

    /// Like the set-up's own errors, it blames a rank by its place among `members`.
    fn alarm_in(&self, epoch: usize, members: &[Rank]) -> Alarm {
        let alarm = self.membership.endpoint.alarm_for(members, Some(epoch));
        let members = members.to_vec();
        Arc::new(move || {
            let error = alarm()?;
            let place = members.iter().position(|&rank| Some(rank) == error.rank());
            Some(place.into_iter().fold(error, Error::blaming))
        })
    }
}
