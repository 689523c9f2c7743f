//! Sets up a rank: it meets the others, finds those of its host, and agrees with all on the terms.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use unisono_observe::{Level, Subsystem, Trace, log};
use unisono_schedule::Algorithm;
use unisono_transport::{
    Alarm, Capacity, Creator, Endpoint, Invitation, MemoryFile, Placement, Process, Rendezvous,
    SharedRegion, Source,
};
use unisono_types::{Error, ErrorKind, Hosts, Rank, Result};

use crate::Settings;
use crate::membership::{Membership, Terms, check_rank, check_seats};

/// What one TCP connection can be counted on to carry, in Mbit/s.
const STREAM_MEGABITS: usize = 10_000;

/// A rank that is about to join.
pub(crate) struct Applicant {
    pub(crate) rank: Rank,
    pub(crate) ranks: usize,
    pub(crate) settings: Settings,
    pub(crate) has_gpu: bool,
    pub(crate) alarm: Option<Alarm>,
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    process: Process,
    /// `None` while it is still looking.
    convener: Option<Rank>,
    has_gpu: bool,
    /// The values of `Applicant::common`.
    common: Vec<String>,
}

impl Applicant {
    /// The rendezvous is returned for the rest of the set-up.
    pub(crate) fn join(self, source: Source<'_>) -> Result<(Membership, Rendezvous)> {
        let Self { rank, ranks, ref settings, .. } = self;
        check_rank(rank, ranks)?;
        let (network, timeout) = (&settings.network, settings.timeout);
        let (meeting, invitation) =
            Rendezvous::meet(source, (rank, ranks), network, timeout, self.alarm.clone())?;

        let (file, introductions) = self.find_hosts(&meeting, &invitation)?;
        let membership = self.settle(&invitation, file, introductions);
        let own =
            membership.as_ref().map(|(membership, contact)| (membership.terms, contact.clone()));
        let (terms, contacts): (Vec<_>, _) =
            meeting.exchange(own.map_err(Error::clone))?.into_iter().unzip();
        let (mut membership, _) = membership?;
        membership.terms = terms.into_iter().fold(membership.terms, |ours, theirs| Terms {
            single_copy: ours.single_copy && theirs.single_copy,
            fast_strings: ours.fast_strings && theirs.fast_strings,
            streams: ours.streams.min(theirs.streams).max(1),
            liveness: ours.liveness.min(theirs.liveness),
        });

        let connected =
            membership.endpoint.connect_neighbours(contacts, membership.terms.liveness, timeout);
        if membership.spans_hosts() {
            meeting.agree(connected)?
        } else {
            connected?
        };
        let (name, hosts, seats) =
            (invitation.name(), &membership.hosts, membership.neighbours().len());
        let (host, count) = (hosts.host_of(rank), hosts.count());
        log!(
            Init,
            Info,
            "joined {name} as rank {rank} of {ranks}, on host {host} of {count} with {seats} ranks"
        );
        Ok((membership, meeting))
    }

    /// This host's memory, and every rank's introduction with the convener of its host.
    fn find_hosts(
        &self,
        meeting: &Rendezvous,
        invitation: &Invitation,
    ) -> Result<(Arc<MemoryFile>, Vec<Introduction>)> {
        let (mut household, started) = (Ok(None), Instant::now());
        loop {
            if matches!(household, Ok(None)) {
                household = if started.elapsed() < self.settings.timeout {
                    meeting.find_household(invitation, &self.settings.network.host_id)
                } else {
                    Err(Error::system("share memory with the ranks of this host", "none answers"))
                };
            }
            let convener = household.as_ref().map(|it| it.as_ref().map(|it| it.convener));
            let all = self.introduce(meeting, convener.map_err(Error::clone))?;
            if let (Ok(Some(household)), true) =
                (&household, all.iter().all(|it| it.convener.is_some()))
            {
                return Ok((household.file.clone(), all));
            }
        }
    }

    /// Names and values that must be the same everywhere.
    fn common(&self) -> Vec<(String, String)> {
        let mut common =
            vec![("Unisono's version".to_owned(), env!("CARGO_PKG_VERSION").to_owned())];
        common.extend(self.settings.common());
        common
    }

    fn introduce(
        &self,
        meeting: &Rendezvous,
        convener: Result<Option<Rank>>,
    ) -> Result<Vec<Introduction>> {
        let (names, common): (Vec<_>, _) = self.common().into_iter().unzip();
        let own = convener.and_then(|convener| {
            Ok(Introduction {
                process: Process::current()?,
                convener,
                has_gpu: self.has_gpu,
                common,
            })
        });
        let all = meeting.exchange(own)?;
        for (rank, other) in all.iter().enumerate() {
            let mut pairs = names.iter().zip(all[0].common.iter().zip(&other.common));
            if let Some((name, (first, theirs))) =
                pairs.find(|(_, (first, theirs))| first != theirs)
            {
                let message = format!(
                    "{name} is {theirs} on rank {rank} but {first} on rank 0; it must be the same on all"
                );
                return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
            }
        }
        Ok(all)
    }

    /// The membership on this rank's own terms, and how other hosts can reach it.
    fn settle(
        self,
        invitation: &Invitation,
        file: Arc<MemoryFile>,
        all: Vec<Introduction>,
    ) -> Result<(Membership, unisono_transport::Contact)> {
        let Self { rank, settings, has_gpu, .. } = self;
        let hosts = Hosts::new(all.iter().map(|it| it.convener));
        let is_mixed = all.iter().any(|it| it.has_gpu != has_gpu);
        let has_device_plane = is_mixed || (has_gpu && hosts.count() > 1);
        let processes: Vec<_> = all.into_iter().map(|it| it.process).collect();
        let neighbours = || hosts.members(hosts.host_of(rank)).iter().map(|&rank| &processes[rank]);
        let seats = neighbours().len();
        check_seats(seats)?;
        let is_thread: Vec<_> = neighbours().map(|it| it.is_same(&processes[rank])).collect();
        let can_read =
            |(process, &is_thread): (&Process, &bool)| is_thread || process.is_readable();
        // A host's ranks have a connection each, and so share its link among that many flows.
        let flows =
            || (settings.network.interfaces.megabits() as usize / seats).div_ceil(STREAM_MEGABITS);
        let terms = Terms {
            single_copy: settings.single_copy && neighbours().zip(&is_thread).all(can_read),
            fast_strings: unisono_compute::cpu_features().contains(&"ermsb"),
            liveness: settings.network.liveness,
            streams: settings
                .tcp_streams
                .unwrap_or_else(|| if hosts.count() > 1 { flows().min(4) as u8 } else { 1 }),
        };
        let trace = settings
            .trace
            .as_ref()
            .map(|path| Trace::open(path, &invitation.name(), rank))
            .transpose()?;
        let region = Arc::new(SharedRegion::map(
            file,
            capacity(&settings, &hosts, seats, has_device_plane),
        )?);
        let place = Placement {
            rank,
            hosts: hosts.clone(),
            is_thread: is_thread.clone(),
            region: region.clone(),
        };
        let (endpoint, contact) = Endpoint::open(invitation, place, &settings.network)?;
        let membership = Membership {
            rank,
            seat: hosts.seat_of(rank),
            hosts,
            creator: Creator::current(),
            crowded: processes[rank].is_crowded_by(&processes),
            processes,
            region,
            endpoint,
            settings,
            is_thread,
            terms,
            hash: invitation.hash(),
            is_mixed,
            is_observed: trace.is_some() || unisono_observe::enabled(Subsystem::Call, Level::Debug),
            trace,
            failure: Arc::default(),
        };
        Ok((membership, contact))
    }
}

/// All but the seats is the same on every host, since tile sizes follow from it.
fn capacity(settings: &Settings, hosts: &Hosts, seats: usize, has_device_plane: bool) -> Capacity {
    const AREA: usize = 2 << 20;
    let spans_hosts = hosts.count() > 1;
    // The table's flat algorithms need two, but a ring, for one, needs more with every rank.
    let hierarchies =
        [Algorithm::Hierarchical, Algorithm::HierarchicalSmall].into_iter().filter(|_| spans_hosts);
    let messages =
        hierarchies.chain(settings.algorithm).map(|it| it.most_messages(hosts)).fold(2, usize::max);
    // A round stages a tile for each rank, which must be worth a message across the network.
    let area_bytes = if spans_hosts { (hosts.ranks() << 15).clamp(AREA, 16 * AREA) } else { AREA };
    Capacity { seats, ranks: hosts.ranks(), messages, area_bytes, has_device_plane }
}
