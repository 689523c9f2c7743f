//! Who is in a communicator, and the memory they share.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use unisono_transport::{
    Board, Cause, Creator, Doorbell, MemoryFile, Process, Rendezvous, SharedRegion, Station,
    UniqueId,
};
use unisono_types::{Collective, Error, ErrorKind, Rank, Result};

use crate::Settings;

/// The most ranks on one host: their mailboxes take address space by the square.
const MAX_RANKS: usize = 1024;

/// One rank's view of its communicator.
pub(crate) struct Membership {
    pub(crate) id: UniqueId,
    pub(crate) rank: Rank,
    pub(crate) creator: Creator,
    pub(crate) processes: Vec<Process>,
    pub(crate) region: SharedRegion,
    pub(crate) settings: Settings,
    /// For each rank, whether it is a thread of this process.
    pub(crate) is_thread: Vec<bool>,
    /// Every rank may read every other's heap.
    pub(crate) single_copy: bool,
    /// The kernel's copy between processes has fast string instructions to use. It is agreed, since
    /// tile sizes follow from it, and a rank under an emulator sees another processor.
    pub(crate) fast_strings: bool,
    /// There are more ranks than cores.
    pub(crate) crowded: bool,
    /// The first failure, as this rank will always report it.
    pub(crate) failure: Arc<OnceLock<Error>>,
}

#[derive(Serialize, Deserialize)]
struct Introduction {
    process: Process,
    /// Names and values that must be the same everywhere.
    common: Vec<(String, String)>,
}

impl Membership {
    /// Meets the other ranks. The rendezvous is returned for the rest of the set-up.
    pub(crate) fn join(
        id: &UniqueId,
        rank: Rank,
        ranks: usize,
        settings: Settings,
        has_gpu: bool,
    ) -> Result<(Self, Rendezvous)> {
        check_rank(rank, ranks)?;
        let meeting = Rendezvous::meet(id, rank, ranks, settings.deadline_after())?;
        let processes = introduce(&meeting, &settings, has_gpu)?;
        let region = share_region(&meeting, rank, ranks, most_messages(&settings, ranks));
        let is_thread: Vec<_> = processes.iter().map(|it| it.is_same(&processes[rank])).collect();
        let can_read =
            |(process, &is_thread): (&Process, &bool)| is_thread || process.is_readable();
        let reads_all = settings.single_copy && processes.iter().zip(&is_thread).all(can_read);
        let own = (reads_all, unisono_compute::cpu_features().contains(&"ermsb"));
        let verdicts = meeting.exchange(region.as_ref().map(|_| own).map_err(Error::clone))?;
        let membership = Self {
            id: id.clone(),
            creator: Creator::current(),
            rank,
            region: region?,
            settings,
            is_thread,
            single_copy: verdicts.iter().all(|&(reads_all, _)| reads_all),
            fast_strings: verdicts.iter().all(|&(_, fast_strings)| fast_strings),
            crowded: ranks > Process::cores_of(&processes),
            processes,
            failure: Arc::default(),
        };
        Ok((membership, meeting))
    }

    #[inline]
    pub(crate) fn ranks(&self) -> usize {
        self.processes.len()
    }

    #[inline]
    pub(crate) fn board(&self) -> Board<'_> {
        self.region.board()
    }

    #[inline]
    pub(crate) fn station(&self) -> &Station {
        &self.board().stations[self.rank]
    }

    /// Whether all ranks are threads of this process.
    pub(crate) fn is_one_process(&self) -> bool {
        self.is_thread.iter().all(|&is_thread| is_thread)
    }
}

/// Held by all that may still send for a rank. The rank has left when the last lets go.
pub(crate) struct Presence(pub(crate) Arc<Membership>);

impl Drop for Presence {
    fn drop(&mut self) {
        let membership = &self.0;
        // Handles that outlive the communicator still tell of a failure.
        let _ = membership.check();
        // The copy in a forked child does not speak for the rank.
        if membership.creator.is_current() {
            membership.station().depart(Cause::Left);
            Doorbell::ring_all(membership.board().stations.iter().map(|station| &station.doorbell));
        }
    }
}

pub(crate) fn check_rank(rank: Rank, ranks: usize) -> Result<()> {
    let problem = if !(1..=MAX_RANKS).contains(&ranks) {
        format!("ranks is {ranks}, but a communicator has from 1 to {MAX_RANKS}")
    } else if rank >= ranks {
        format!("rank is {rank}, but {ranks} ranks are numbered from 0 to {}", ranks - 1)
    } else {
        return Ok(());
    };
    Err(Error::invalid_argument(problem))
}

fn introduce(meeting: &Rendezvous, settings: &Settings, has_gpu: bool) -> Result<Vec<Process>> {
    let mut common = vec![
        ("Unisono's version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ("the device".to_owned(), if has_gpu { "a GPU" } else { "the CPU" }.to_owned()),
    ];
    common.extend(settings.common());
    let all =
        meeting.exchange(Process::current().map(|process| Introduction { process, common }))?;
    for (rank, other) in all.iter().enumerate() {
        let mut pairs = all[0].common.iter().zip(&other.common);
        if let Some(((name, first), (_, theirs))) = pairs.find(|(first, theirs)| first != theirs) {
            let message = format!(
                "{name} is {theirs} on rank {rank} but {first} on rank 0; it must be the same on all"
            );
            return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
        }
    }
    Ok(all.into_iter().map(|introduction| introduction.process).collect())
}

/// The most messages of a pair in a round. The table's algorithms need two, but a ring, for one,
/// needs more with every rank.
fn most_messages(settings: &Settings, ranks: usize) -> usize {
    let outline = |&collective| settings.algorithm?.outline(collective, ranks, 0).ok();
    Collective::ALL.iter().filter_map(outline).map(|it| it.messages_per_pair).fold(2, usize::max)
}

fn share_region(
    meeting: &Rendezvous,
    rank: Rank,
    ranks: usize,
    messages: usize,
) -> Result<SharedRegion> {
    let created = (rank == 0)
        .then(|| MemoryFile::create(SharedRegion::bytes_for(ranks, messages)))
        .transpose();
    let offer = created.as_ref().map(|file| ((), file.as_ref().map(std::os::fd::AsFd::as_fd)));
    let (_, file) = meeting.exchange_files(offer.map_err(Error::clone))?.swap_remove(0);
    let file = file.ok_or_else(|| Error::system("share memory", "rank 0 sent none"))?;
    SharedRegion::map(file.into(), ranks, messages)
}
