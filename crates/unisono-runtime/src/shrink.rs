//! Goes on without the ranks that are gone, in as many epochs as it takes for none to be lost.

use unisono_transport::Cause;
use unisono_types::{Error, ErrorKind, Fingerprint, Result};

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
        while let Some(members) = endpoint.agree_on_survivors(epoch, settings.timeout)? {
            unconfirmed = None;
            let (purpose, alarm) =
                (format!("shrink {epoch}"), endpoint.alarm_for(&members, Some(epoch)));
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
            (epoch, before) = (epoch + 1, members);
        }
        let message = "cannot shrink: other ranks have gone on before this one was set up";
        unconfirmed.ok_or_else(|| Error::new(ErrorKind::PeerLost, message))
    }
}
