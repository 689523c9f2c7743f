//! Sets up a rank: it meets the others, finds those of its host, and agrees with all on the terms.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use unisono_compute::{cpu_features, is_amd};
use unisono_device::Device;
use unisono_observe::{Level, Subsystem, log};
use unisono_schedule::{Algorithm, Protocol};
use unisono_transport::{
    Alarm, Capacity, Creator, Endpoint, GpuAccess, Invitation, MemoryFile, Placement, Process,
    Rendezvous, SharedRegion, Source,
};
use unisono_types::{Error, ErrorKind, Hosts, Rank, Result};

use crate::compression::Compression;
use crate::island::{Candidate, Equipment, Roster};
use crate::membership::{Membership, Terms, check_rank, check_seats};
use crate::schedules::{Catalogue, Site, synthesize};
use crate::{Launch, Settings, timeline};

/// What one TCP connection can be counted on to carry, in Mbit/s.
const STREAM_MEGABITS: usize = 10_000;

/// A rank that is about to join.
pub(crate) struct Applicant {
    pub(crate) rank: Rank,
    pub(crate) ranks: usize,
    pub(crate) settings: Settings,
    pub(crate) gpu: Option<Device>,
    pub(crate) alarm: Option<Alarm>,
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    process: Process,
    /// `None` while it is still looking.
    convener: Option<Rank>,
    candidate: Candidate,
    /// The values of `Applicant::common`.
    common: Vec<String>,
    /// That of its policy, its stored tuning and its schedules.
    digest: u64,
}

/// Where the ranks are.
struct Survey {
    /// This host's memory.
    file: Arc<MemoryFile>,
    hosts: Hosts,
    processes: Vec<Process>,
    candidates: Vec<Candidate>,
    digests: Vec<u64>,
}

impl Applicant {
    /// The rendezvous is returned for the rest of the set-up.
    pub(crate) fn join(
        mut self,
        source: Source<'_>,
    ) -> Result<(Membership, Rendezvous, Equipment)> {
        let Self { rank, ranks, ref settings, .. } = self;
        check_rank(rank, ranks)?;
        let (network, timeout) = (&settings.network, settings.timeout);
        let (meeting, invitation) =
            Rendezvous::meet(source, (rank, ranks), network, timeout, self.alarm.clone())?;

        let gpu = self.gpu.as_ref();
        let equipment = Equipment::named(&settings.islands, gpu);
        let candidate = equipment.clone().map(|it| Candidate::new(settings, gpu, &it));
        let find_hosts = |host_id| self.find_hosts(&meeting, &invitation, host_id, &candidate);
        let mut survey = find_hosts(network.host_id.clone())?;
        settings.compare(&meeting, &survey.digests)?;
        let (mut equipment, machines) = (equipment?, survey.hosts.clone());
        let candidates = (rank, std::mem::take(&mut survey.candidates));
        let roster =
            Roster::agree(&meeting, candidates, (settings, gpu, &machines), &mut equipment)?;
        let mut apart = roster.partition(&machines, rank);
        // Where there are no copy engines to drive, a port is what joins two hosts.
        if settings.protocol == Some(Protocol::Port)
            && (apart.is_some() || !roster.runs_kernels(&machines))
        {
            apart = Some(format!("rank {rank}"));
        }
        if let Some(island) = apart {
            survey = find_hosts(format!("{}\n{island}", network.host_id))?;
        }
        let islands = roster.islands(&machines, &survey.hosts);
        let site =
            Site { settings, hosts: &islands, runs_kernels: roster.runs_kernels(&survey.hosts) };
        let detect = || roster.topology(&machines, &survey.hosts);
        self.settings.schedules.synthesized =
            synthesize(&meeting, (rank, site), detect, self.alarm.as_ref())?;
        let membership = self.settle(&invitation, survey, islands, (&roster, &equipment));
        let own =
            membership.as_ref().map(|(membership, contact)| (membership.terms, contact.clone()));
        let (terms, contacts): (Vec<_>, _) =
            meeting.exchange(own.map_err(Error::clone))?.into_iter().unzip();
        let (mut membership, _) = membership?;
        membership.terms = terms.into_iter().fold(membership.terms, |ours, theirs| Terms {
            single_copy: ours.single_copy && theirs.single_copy,
            fast_kernel_copy: ours.fast_kernel_copy && theirs.fast_kernel_copy,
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
        Ok((membership, meeting, equipment))
    }

    fn find_hosts(
        &self,
        meeting: &Rendezvous,
        invitation: &Invitation,
        host_id: String,
        candidate: &Result<Candidate>,
    ) -> Result<Survey> {
        let (mut household, started) = (Ok(None), Instant::now());
        loop {
            if matches!(household, Ok(None)) {
                household = if started.elapsed() < self.settings.timeout {
                    meeting.find_household(invitation, &host_id)
                } else {
                    Err(Error::system("share memory with the ranks of this host", "none answers"))
                };
            }
            let convener = household.as_ref().map(|it| it.as_ref().map(|it| it.convener));
            let all = self.introduce(meeting, convener.map_err(Error::clone), candidate.clone())?;
            if let (Ok(Some(household)), true) =
                (&household, all.iter().all(|it| it.convener.is_some()))
            {
                let hosts = Hosts::new(all.iter().map(|it| it.convener));
                let (file, digests) =
                    (household.file.clone(), all.iter().map(|it| it.digest).collect());
                let (processes, candidates) =
                    all.into_iter().map(|it| (it.process, it.candidate)).unzip();
                return Ok(Survey { file, hosts, processes, candidates, digests });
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
        candidate: Result<Candidate>,
    ) -> Result<Vec<Introduction>> {
        let (names, common): (Vec<_>, _) = self.common().into_iter().unzip();
        let own = convener.and_then(|convener| {
            let mut process = Process::current()?;
            process.launched_as = Launch::detect().ok().flatten().map(|launch| launch.rank());
            Ok(Introduction {
                process,
                convener,
                candidate: candidate?,
                common,
                digest: self.settings.digest(self.ranks)?,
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
        Survey { file, hosts, processes, .. }: Survey,
        islands: Hosts,
        (roster, equipment): (&Roster, &Equipment),
    ) -> Result<(Membership, unisono_transport::Contact)> {
        let (Self { rank, mut settings, gpu, .. }, is_mixed) = (self, roster.is_mixed());
        if settings.network.rdma.gpu == GpuAccess::Require
            && equipment.device.is_some()
            && hosts.count() > 1
        {
            return Err(Error::unsupported(
                "UNISONO_RDMA_GPU is `require`, but a rank with an island library or another \
                 vendor's device stages its data on the host; use `prefer`, or UNISONO_ISLAND_LIBRARY=none",
            ));
        }
        let compression = Compression::new(settings.policy()?, roster.has_kernels(), gpu.clone());
        let runs_kernels = roster.runs_kernels(&hosts);
        settings.check_switch(runs_kernels)?;
        let schedules =
            Catalogue::new(Site { settings: &settings, hosts: &islands, runs_kernels }, rank == 0)?;
        settings.schedules.bequeath();
        // The proxy takes what kernels cannot: codecs, and schedules that are too large for them.
        let may_need_proxy = compression.has_intra_gpu_codec() || !schedules.loaded.is_empty();
        let has_device_plane = is_mixed || (gpu.is_some() && (hosts.count() > 1 || may_need_proxy));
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
            // It needs fast string instructions, and on AMD's it only ties with staging even then.
            fast_kernel_copy: cpu_features().contains(&"ermsb") && !is_amd(),
            liveness: settings.network.liveness,
            streams: settings
                .tcp_streams
                .unwrap_or_else(|| if hosts.count() > 1 { flows().min(4) as u8 } else { 1 }),
        };
        let trace = settings
            .trace
            .as_ref()
            .map(|path| timeline::open(path, &invitation.name(), rank))
            .transpose()?;
        let region = Arc::new(SharedRegion::map(
            file,
            capacity((&settings, &schedules), &islands, seats, has_device_plane),
        )?);
        let place = Placement {
            rank,
            hosts: hosts.clone(),
            is_thread: is_thread.clone(),
            region: region.clone(),
        };
        let (endpoint, contact) = Endpoint::open(invitation, place, &settings.network)?;
        let membership = Membership {
            compression,
            schedules,
            rank,
            seat: hosts.seat_of(rank),
            hosts,
            islands,
            has_library: equipment.library.is_some(),
            has_relays: roster.has_relays(),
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
pub(crate) fn capacity(
    (settings, schedules): (&Settings, &Catalogue),
    hosts: &Hosts,
    seats: usize,
    has_device_plane: bool,
) -> Capacity {
    const AREA: usize = 2 << 20;
    let spans_hosts = hosts.count() > 1 || hosts.has_libraries();
    // The table's flat algorithms need two, but a ring, for one, needs more with every rank.
    let hierarchies =
        Algorithm::ALL.iter().copied().filter(|it| spans_hosts && it.is_hierarchical());
    let messages =
        hierarchies.chain(settings.algorithm).map(|it| it.most_messages(hosts)).fold(2, usize::max);
    // With no more room than they need, their packets would be a few bytes each.
    let loaded = schedules.loaded.iter().map(|it| 4 * it.schedule.outline.messages_per_pair);
    let messages = loaded.fold(messages, usize::max);
    // For the token by which the members of an island check their calls.
    let messages = messages + usize::from(hosts.has_libraries());
    // A round stages a tile for each rank, which must be worth a message across the network.
    let area_bytes = if spans_hosts { (hosts.ranks() << 15).clamp(AREA, 16 * AREA) } else { AREA };
    Capacity { seats, ranks: hosts.ranks(), messages, area_bytes, has_device_plane }
}
