//! Makes communicators out of a communicator: by splitting, shrinking or growing it.

use unisono_transport::{Alarm, Cause, Invitation, Source};
use unisono_types::{Collective, DataType, Error, ErrorKind, Fingerprint, Op, Rank, Result};

use crate::joining::Applicant;
use crate::{Buffers, Communicator, Region, Request, UniqueId};

impl Communicator {
    /// A communicator of the ranks that give the same `color`, ordered by `key` and then by rank.
    pub fn split(&self, color: Option<u32>, key: i64) -> Result<Option<Self>> {
        let wishes = self.all_gather_pairs([color.map_or(-1, i64::from), key])?;
        let number = self.splits.replace(self.splits.get() + 1);
        let Some(color) = color else { return Ok(None) };
        let mut members: Vec<Rank> =
            (0..self.ranks()).filter(|&rank| wishes[rank][0] == i64::from(color)).collect();
        members.sort_by_key(|&rank| wishes[rank][1]);
        self.regroup(&format!("split {number} color {color}"), &members, None).map(Some)
    }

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

        let mut before = Vec::new();
        let outcome = (0..).find_map(|epoch| {
            let members = match endpoint.agree_on_survivors(epoch, membership.settings.timeout) {
                Ok(members) => members,
                Err(error) => return Some(Err(error)),
            };
            match self.regroup(&format!("shrink {epoch}"), &members, Some(epoch)) {
                // Another round is of use only for as long as each leaves somebody out.
                Err(error) if error.kind() == ErrorKind::PeerLost && members != before => {
                    before = members
                }
                outcome => return Some(outcome),
            }
            None
        });
        endpoint.stop_shrinking();
        let mut smaller = outcome.expect("the epochs end with an outcome")?;
        self.is_shrunk.set(true);
        smaller.forwardings.extend(endpoint.forwarding());
        Ok(smaller)
    }

    /// A communicator of `ranks` ranks, in which this one's keep their numbers and the further ones
    /// join with `id`.
    pub fn grow(&self, id: &UniqueId, ranks: usize) -> Result<Self> {
        self.membership.check()?;
        if ranks < self.ranks() {
            let message =
                format!("cannot grow to {ranks} ranks: there are {} already", self.ranks());
            return Err(Error::invalid_argument(message));
        }
        let members: Vec<_> = (0..self.ranks()).collect();
        self.succeed(id.0.clone(), self.rank(), ranks, self.alarm_for(&members, None))
    }

    fn regroup(&self, purpose: &str, members: &[Rank], epoch: Option<usize>) -> Result<Self> {
        let endpoint = &self.membership.endpoint;
        let rank = members.iter().position(|&rank| rank == self.rank()).expect("it is a member");
        self.succeed(
            endpoint.invite(purpose, members[0]),
            rank,
            members.len(),
            self.alarm_for(members, epoch),
        )
    }

    /// Except in a shrink, a failure or an abort of this communicator ends the set-up too.
    fn alarm_for(&self, members: &[Rank], epoch: Option<usize>) -> Alarm {
        let (parent, loss) =
            (self.membership.clone(), self.membership.endpoint.alarm_for(members, epoch));
        std::sync::Arc::new(move || {
            parent.check().err().filter(|_| epoch.is_none()).or_else(&*loss)
        })
    }

    fn succeed(
        &self,
        invitation: Invitation,
        rank: Rank,
        ranks: usize,
        alarm: Alarm,
    ) -> Result<Self> {
        let (settings, gpu) =
            (self.membership.settings.clone(), self.gpu.as_ref().map(|gpu| gpu.device().clone()));
        let applicant =
            Applicant { rank, ranks, settings, has_gpu: gpu.is_some(), alarm: Some(alarm) };
        let source = Source { read: &mut || Ok(Some(invitation.clone())), place: "" };
        let mut successor = Self::assemble(applicant, source, gpu)?;
        successor.forwardings.clone_from(&self.forwardings);
        Ok(successor)
    }

    fn all_gather_pairs(&self, own: [i64; 2]) -> Result<Vec<[i64; 2]>> {
        let mut all = vec![[0; 2]; self.ranks()];
        let input = Region::host(own.as_ptr().expose_provenance(), size_of_val(&own));
        let output = Region::host(all.as_mut_ptr().expose_provenance(), size_of_val(&all[..]));
        let (item, buffers) = (DataType::I64.into(), Buffers::Two(input, output));
        let request =
            Request { collective: Collective::AllGather, item, buffers, op: Op::Sum, root: 0 };
        // SAFETY: both buffers outlive the call, which ends before it returns.
        unsafe { self.run_request(request) }.map(|()| all)
    }
}
