//! Sorts a job's ranks into islands. All ranks arrive at the same, from what each says of itself.

mod links;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use unisono_device::{Device, Library, Platform};
use unisono_observe::log;
use unisono_transport::Rendezvous;
use unisono_types::{Error, ErrorKind, Hosts, Rank, Result};

use super::equipment::{Equipment, usual_library};
use crate::Settings;

/// With more, an introduction could grow past its limit.
const MOST_LINKS: usize = 32;

/// What a rank says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Candidate {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<Accelerator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<String>,
    /// Its NICs, with their speeds.
    links: Vec<(String, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Accelerator {
    platform: String,
    /// Where it is known. Vendors' libraries refuse ranks that share a device.
    identity: Option<[u8; 16]>,
    /// Its place in its machine. MIG instances of one card differ in identity, but are refused too.
    card: Option<[i32; 3]>,
    runs_our_kernels: bool,
    /// It would take its vendor's library.
    is_undecided: bool,
}

/// The job's ranks, once each has its library.
pub(crate) struct Roster(Vec<Candidate>);

impl Candidate {
    pub(crate) fn new(settings: &Settings, gpu: Option<&Device>, equipment: &Equipment) -> Self {
        let runs_our_kernels = equipment.device.is_none();
        let is_steered = runs_our_kernels && settings.steer_calls();
        let device =
            equipment.platform().or(gpu.map(|_| Platform::Cuda)).map(|platform| Accelerator {
                platform: platform.name().into(),
                identity: gpu.map(Device::uuid),
                card: gpu.and_then(|gpu| gpu.card().ok()),
                runs_our_kernels,
                is_undecided: settings.islands.library.is_none() && !is_steered,
            });
        let mut links = settings.network.links();
        links.truncate(MOST_LINKS);
        let library = equipment.library.as_ref().map(|(library, _)| library.name().into());
        Self { name: settings.islands.name.clone(), device, library, links }
    }

    /// Ranks share an island if they agree in this.
    fn island(&self) -> (&str, Option<(&str, Option<&str>)>) {
        let platform = self.device.as_ref().map(|it| &*it.platform);
        (&self.name, self.library.as_deref().map(|library| (library, platform)))
    }
}

impl Roster {
    /// Gives their vendor's library to the ranks that have left that open, where all can have it.
    pub(crate) fn agree(
        meeting: &Rendezvous,
        (rank, mut all): (Rank, Vec<Candidate>),
        (settings, gpu, machines): (&Settings, Option<&Device>, &Hosts),
        equipment: &mut Equipment,
    ) -> Result<Self> {
        check_names(&all)?;
        if all.iter().any(|it| it.library.as_deref() == Some(Library::Mpi.name())) {
            meeting.agree(equipment.let_mpi_start(&settings.islands))?;
        }
        let groups = undecided_groups(&all, machines);
        if groups.is_empty() {
            return Ok(Self(all));
        }
        if settings.choices.stored()?.is_some_and(|tuning| tuning.prefers_our_own(machines)) {
            log!(
                Tuning,
                Info,
                "rank {rank} goes without its vendor's library, which has measured slower"
            );
            return Ok(Self(all));
        }
        let library = usual_library(equipment.platform().unwrap_or(Platform::Cuda));
        let try_library = || match equipment.clone().with(library, &settings.islands, gpu) {
            Err(error) if !settings.islands.library_paths.contains_key(&library) => {
                log!(Init, Info, "rank {rank} goes without its vendor's library: {error}");
                Ok(None)
            }
            outcome => outcome.map(Some),
        };
        let own =
            if groups.iter().flatten().any(|&it| it == rank) { try_library() } else { Ok(None) };
        let vote = own.clone().map(|own| own.map(|own| Candidate::new(settings, gpu, &own)));
        let (votes, own) = (meeting.exchange(vote)?, own?);
        for group in groups.iter().filter(|group| group.iter().all(|&it| votes[it].is_some())) {
            for &member in group {
                all[member] = votes[member].clone().expect("all of the group have voted for it");
            }
            if let Some(own) = own.as_ref().filter(|_| group.contains(&rank)) {
                equipment.clone_from(own);
            }
        }
        Ok(Self(all))
    }

    fn has_libraries(&self) -> bool {
        self.0.iter().any(|it| it.library.is_some())
    }

    /// Some ranks have a device that is served through copies.
    pub(crate) fn has_relays(&self) -> bool {
        self.0.iter().any(|it| it.device.as_ref().is_some_and(|it| !it.runs_our_kernels))
    }

    /// Some ranks run our kernels.
    pub(crate) fn has_kernels(&self) -> bool {
        self.0.iter().any(|it| it.device.as_ref().is_some_and(|it| it.runs_our_kernels))
    }

    /// Some ranks have a device, and not all run our kernels.
    pub(crate) fn is_mixed(&self) -> bool {
        self.has_relays()
            || self.0.iter().any(|it| it.device.is_some() != self.0[0].device.is_some())
    }

    /// Whether the kernels of ranks on these `hosts` run Programs themselves, with no proxy.
    pub(crate) fn runs_kernels(&self, hosts: &Hosts) -> bool {
        self.has_kernels() && !self.is_mixed() && hosts.count() == 1
    }

    /// What keeps `rank` from sharing memory with other islands, if any of the `machines` holds
    /// several. Messages between islands may arrive rounds later, which only a port allows.
    pub(crate) fn partition(&self, machines: &Hosts, rank: Rank) -> Option<String> {
        let first_beside = |rank| machines.members(machines.host_of(rank))[0];
        let is_apart = |rank| self.0[rank as Rank].island() != self.0[first_beside(rank)].island();
        (0..self.0.len()).any(is_apart).then(|| format!("{:?}", self.0[rank].island()))
    }

    /// A library's island may span hosts. The other ranks have an island on each.
    pub(crate) fn islands(&self, machines: &Hosts, hosts: &Hosts) -> Hosts {
        let key = |(rank, it): (Rank, _)| match Candidate::island(it) {
            island @ (_, Some(_)) => (Some(island), None),
            (_, None) => (None, Some(hosts.host_of(rank))),
        };
        let islands = Hosts::new(self.0.iter().enumerate().map(key));
        let speeds = self.link_speeds(machines);
        let islands = islands.with_link_speeds(|rank| speeds[rank]);
        if self.has_libraries() { islands.with_libraries() } else { islands }
    }
}

/// Those that would gain from a library: several ranks, each with a device of its own.
fn undecided_groups(all: &[Candidate], machines: &Hosts) -> Vec<Vec<Rank>> {
    let undecided = |rank: Rank| all[rank].device.as_ref().filter(|it| it.is_undecided);
    let key = |rank: Rank| undecided(rank).map(|it| (&all[rank].name, &it.platform));
    let groups = Hosts::new((0..all.len()).map(key));
    let is_worth_it = |group: &&[Rank]| {
        let (mut identities, mut cards) = (HashSet::new(), HashSet::new());
        let mut is_apart = |rank, it: &Accelerator| {
            it.identity.is_none_or(|it| identities.insert(it))
                && it.card.is_none_or(|it| cards.insert((machines.host_of(rank), it)))
        };
        group.len() > 1
            && group.iter().all(|&rank| undecided(rank).is_some_and(|it| is_apart(rank, it)))
    };
    (0..groups.count()).map(|it| groups.members(it)).filter(is_worth_it).map(Vec::from).collect()
}

fn check_names(all: &[Candidate]) -> Result<()> {
    let mut firsts = HashMap::new();
    for (rank, it) in all.iter().enumerate().filter(|(_, it)| !it.name.is_empty()) {
        let first = *firsts.entry(&it.name).or_insert(rank);
        if it.island() != all[first].island() {
            let [theirs, other] =
                [rank, first].map(|it| all[it].library.as_deref().unwrap_or("none"));
            let message = format!(
                "in the island `{}`, rank {rank} has the library {theirs} but rank {first} has \
                 {other}; give them the same UNISONO_ISLAND_LIBRARY, or different UNISONO_ISLAND",
                it.name
            );
            return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(number: u8, is_undecided: bool) -> Candidate {
        let (platform, identity) = ("cuda".into(), Some([number; 16]));
        let card = Some([0, (number % 10).into(), 0]);
        let device =
            Some(Accelerator { platform, identity, card, runs_our_kernels: true, is_undecided });
        Candidate { device, ..Candidate::default() }
    }

    #[test]
    fn only_ranks_with_gpus_of_their_own_get_the_vendors_library() {
        let (cpu, named) = (Candidate::default(), |it| Candidate { name: "b".into(), ..it });
        let groups = |all: &[Candidate]| undecided_groups(all, &Hosts::single(all.len())).concat();
        assert_eq!(groups(&[gpu(0, true), cpu.clone(), gpu(1, true), cpu.clone()]), [0, 2]);
        assert!(groups(&[gpu(0, true), gpu(1, true), gpu(0, true)]).is_empty());
        assert!(groups(&[gpu(0, true), gpu(1, false), cpu]).is_empty());
        assert_eq!(groups(&[gpu(0, true), named(gpu(0, true)), named(gpu(1, true))]), [1, 2]);
    }

    #[test]
    fn instances_of_one_card_go_without_the_vendors_library() {
        let in_one_slot = [gpu(1, true), gpu(11, true)];
        assert!(undecided_groups(&in_one_slot, &Hosts::single(2)).is_empty());
        assert_eq!(undecided_groups(&in_one_slot, &Hosts::new("xy".chars())), [[0, 1]]);
    }
}
