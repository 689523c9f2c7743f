//! The other ranks' side of meeting: they look for rank 0 until it is there.

use std::sync::Arc;
use std::time::Duration;

use unisono_observe::log;
use unisono_types::{Error, ErrorKind, Result};

use super::admission::{Claim, Occasion};
use super::signpost::Directions;
use super::{Rendezvous, Source, door_of, other_version};
use crate::Invitation;
use crate::invitation::Way;
use crate::net::{Contact, Network, Unreached, WIRE_VERSION, Wire, dial, dial_locally, is_own};
use crate::secret::Secret;

impl Rendezvous {
    /// Connects to rank 0, and returns the invitation that led there.
    pub(super) fn search(
        &mut self,
        source: Source<'_>,
        network: &Network,
    ) -> Result<(Invitation, Occasion)> {
        let (started, timeout) = (self.patience.now(), self.patience.timeout);
        // Rank 0 may give up first, and then the finding before the last is the one that tells why.
        let (mut latest, mut before) = (String::new(), String::new());
        loop {
            // Short tries find a late rank 0 soon, and long ones find it over a slow network.
            let limit = ((self.patience.now() - started) / 2)
                .clamp(Duration::from_millis(200), Duration::from_secs(10));
            let finding = match (source.read)()? {
                None => format!("nothing is posted in {}", source.place),
                Some(invitation) => match self.find(&invitation, limit) {
                    Ok((wire, occasion)) => {
                        return self.claim(wire, network).map(|()| (invitation, occasion));
                    }
                    Err(finding) => finding,
                },
            };
            if finding != latest {
                before = std::mem::replace(&mut latest, finding);
            }
            if let Some(error) = self.patience.alarm.as_ref().and_then(|alarm| alarm()) {
                return Err(error);
            }
            let waited = self.patience.now() - started;
            if waited >= timeout {
                let earlier = if before.is_empty() { "" } else { "; before that, " };
                let message = format!(
                    "rank 0 did not join within {timeout:?}, or cannot be reached: {latest}{earlier}\
                     {before}; see its output, start every rank with the same id and UNISONO_SECRET, \
                     or raise UNISONO_TIMEOUT"
                );
                return Err(Error::new(ErrorKind::Timeout, message).blaming(0));
            }
            log!(Init, Debug, "rank {} is still looking for rank 0: {latest}", self.rank);
            let pause = waited / 8;
            std::thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(100)));
        }
    }

    fn find(&self, invitation: &Invitation, limit: Duration) -> Result<(Wire, Occasion), String> {
        let knock =
            |contact: Option<Contact>| self.monitor.run(knock(door_of(invitation), contact, limit));
        let resolved = match &invitation.way {
            Way::Address { host, port } => Contact::resolve(host, *port)
                .map_err(|cause| format!("cannot resolve `{host}` ({cause})")),
            _ => {
                Err("no rank 0 with this id and secret is on this host, and the id serves for one \
                      host only"
                    .into())
            }
        };
        // The rank 0 of another job with the same port may be on this host.
        let seems_far =
            resolved.as_ref().is_ok_and(|it| !it.addresses.iter().any(|&it| is_own(it)));
        let nearby = || match (!seems_far).then(|| knock(None)) {
            Some(Err(unreached)) if unreached.is_absent => Ok(None),
            outcome => outcome.transpose().map_err(|unreached| unreached.to_string()),
        };
        if let Some(found) = nearby()? {
            return Ok(found);
        }
        let contact = match &invitation.way {
            Way::None | Way::Address { .. } => resolved?,
            Way::Known(contact, _) => contact.clone(),
            Way::Signpost { secret, contact, .. } => {
                let (secret, contact, meeting) =
                    (secret.clone(), contact.clone(), invitation.secret.name());
                let answer = self
                    .monitor
                    .run(async move { Directions { secret, contact, meeting }.ask(limit).await });
                let answer = answer.map_err(|unreached| {
                    format!(
                        "the process that made the id must live until all have joined; {unreached}"
                    )
                });
                answer?.ok_or("the process that made the id has not heard from it")?
            }
        };
        // Memory can only be shared over a Unix socket, which rank 0 may have opened meanwhile.
        if let Some(found) = nearby()? {
            return Ok(found);
        }
        let far = knock(Some(contact)).map_err(|unreached| unreached.to_string())?;
        match knock(None) {
            Ok(near) if near.1 == far.1 => Ok(near),
            Err(unreached) if !unreached.is_absent && !seems_far => Err(unreached.to_string()),
            _ => Ok(far),
        }
    }

    fn claim(&mut self, wire: Wire, network: &Network) -> Result<()> {
        wire.socket().probe_within(network.liveness);
        let (wire, claim) = (Arc::new(wire), Claim { rank: self.rank, ranks: self.ranks });
        let version = wire.version;
        self.links.push((0, wire.clone()));
        // If rank 0 has hung up, the first exchange finds that out.
        let _ = self.monitor.run(async move { wire.say(&claim).await });
        if version == WIRE_VERSION { Ok(()) } else { Err(other_version(0, version)) }
    }
}

/// At `contact`, or else on this host.
async fn knock(
    door: Secret,
    contact: Option<Contact>,
    limit: Duration,
) -> Result<(Wire, Occasion), Unreached> {
    let wire = match contact {
        Some(contact) => dial(&door, &contact, None, limit).await?.0,
        None => dial_locally(&door, limit).await?,
    };
    let occasion =
        tokio::time::timeout(limit, wire.hear()).await.unwrap_or_else(|late| Err(late.into()));
    Ok((wire, occasion.map_err(|cause| Unreached::because("rank 0's door", &cause))?))
}
