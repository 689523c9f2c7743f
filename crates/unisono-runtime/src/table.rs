//! The one table that picks an algorithm and a protocol.

use std::fmt;

use unisono_device::Library;
use unisono_schedule::Algorithm::{self, *};
use unisono_schedule::Protocol::{self, Bulk, Direct, Packets, Port, Switch};
use unisono_types::Collective::{self, *};
use unisono_types::{Error, Hosts, Result};

use self::Fabric::*;
use crate::compression::Label;
use crate::membership::Membership;
use crate::schedules::Listing;
use crate::{Call, Settings, Treatment};

/// What joins the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fabric {
    /// CPU ranks in one address space.
    Threads,
    /// CPU ranks on one host that may not read each other's heaps, or would be slower for it.
    Processes,
    /// CPU ranks on one host whose kernel copies between them fast.
    SingleCopyProcesses,
    /// GPU ranks that run at the same time and reach into each other's buffers.
    DirectGpus,
    /// GPU ranks that run at the same time and stage their data.
    StagedGpus,
    /// Processes that take turns on a GPU, so that every meeting costs a turn.
    TimeSlicedGpu,
    /// Ranks on several hosts, or in islands that libraries run. The protocol is for the messages within each.
    Network,
}

/// How a call is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub(crate) algorithm: Algorithm,
    /// A user's schedule, which runs in place of the algorithm.
    pub(crate) schedule: Option<&'static Listing>,
    pub(crate) protocol: Protocol,
    /// A GPU kernel made for this very Program runs it.
    pub(crate) specialised: bool,
    pub(crate) library: Option<(Library, LibraryPart)>,
    /// Set if it is compressed. A reference, since every call copies a choice.
    pub(crate) compressed: Option<&'static Label>,
}

/// How much of a call an island's library performs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LibraryPart {
    Whole,
    WithinIsland,
}

/// Fabrics, collectives, the most ranks (or hosts, on a network), the most bytes in a segment, and
/// the choice for them.
struct Row(&'static [Fabric], &'static [Collective], usize, usize, Algorithm, Protocol);

const ANY: usize = usize::MAX;
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const HOST: &[Fabric] = &[Threads, Processes, SingleCopyProcesses];
const GPUS: &[Fabric] = &[DirectGpus, StagedGpus];
const EVERY: &[Collective] = Collective::ALL;
/// Those that have a two-phase form that moves less.
const WHOLE: &[Collective] = &[AllReduce, Reduce];
/// Those whose buffers are one segment, which a host can pass on in one message.
const UNCUT: &[Collective] = &[AllReduce, Reduce, Broadcast];
/// Those where no two ranks could share a staged copy.
const UNSHARED: &[Collective] = &[AllToAll, Gather, Scatter];
/// Those where every rank has other data for each peer, so that packets take a move for each.
const DEALT: &[Collective] = &[ReduceScatter, AllToAll];

/// The first row that fits wins. On one host, all its algorithms reduce in rank order.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    Row(HOST,                   &[SendRecv],  ANY, KIB,       OnePhase, Packets),
    Row(HOST,                   EVERY,        2,   KIB,       OnePhase, Packets),
    Row(HOST,                   WHOLE,        ANY, 128,       OnePhase, Packets),
    Row(HOST,                   WHOLE,        2,   32 * KIB,  OnePhase, Bulk),
    Row(HOST,                   WHOLE,        ANY, 2 * KIB,   OnePhase, Bulk),
    Row(&[Threads],             WHOLE,        ANY, ANY,       TwoPhase, Direct),
    Row(HOST,                   WHOLE,        ANY, ANY,       TwoPhase, Bulk),
    Row(HOST,                   EVERY,        ANY, 256,       OnePhase, Packets),
    Row(HOST,                   EVERY,        ANY, 8 * KIB,   OnePhase, Bulk),
    // Staging lets a send of this size return before its receive is made.
    Row(HOST,                   &[SendRecv],  ANY, 64 * KIB,  OnePhase, Bulk),
    Row(&[Threads],             EVERY,        ANY, ANY,       OnePhase, Direct),
    Row(&[SingleCopyProcesses], UNSHARED,     ANY, 8 * MIB,   OnePhase, Direct),
    Row(&[SingleCopyProcesses], &[AllGather], 2,   MIB,       OnePhase, Direct),
    Row(HOST,                   EVERY,        ANY, ANY,       OnePhase, Bulk),

    Row(GPUS,                   EVERY,        2,   256 * KIB, OnePhase, Packets),
    Row(&[DirectGpus],          DEALT,        4,   16 * KIB,  OnePhase, Packets),
    Row(&[DirectGpus],          DEALT,        ANY, ANY,       OnePhase, Direct),
    Row(GPUS,                   EVERY,        4,   128 * KIB, OnePhase, Packets),
    Row(GPUS,                   EVERY,        ANY, 32 * KIB,  OnePhase, Packets),
    Row(&[StagedGpus],          WHOLE,        8,   64 * KIB,  OnePhase, Packets),
    Row(&[DirectGpus],          WHOLE,        2,   2 * MIB,   OnePhase, Direct),
    Row(&[DirectGpus],          WHOLE,        ANY, ANY,       TwoPhase, Direct),
    Row(&[DirectGpus],          EVERY,        ANY, ANY,       OnePhase, Direct),
    Row(&[StagedGpus],          WHOLE,        2,   8 * MIB,   OnePhase, Bulk),
    Row(&[StagedGpus],          WHOLE,        ANY, ANY,       TwoPhase, Bulk),
    Row(&[StagedGpus],          EVERY,        ANY, ANY,       OnePhase, Bulk),

    Row(&[TimeSlicedGpu],       WHOLE,        2,   ANY,       OnePhase, Bulk),
    Row(&[TimeSlicedGpu],       WHOLE,        ANY, 16 * MIB,  OnePhase, Bulk),
    Row(&[TimeSlicedGpu],       WHOLE,        ANY, ANY,       TwoPhase, Bulk),
    Row(&[TimeSlicedGpu],       EVERY,        ANY, ANY,       OnePhase, Bulk),

    // With more hosts, a mailbox has less room for each message, and packets would take several rounds.
    Row(&[Network],             EVERY,        4,   KIB,       HierarchicalSmall,    Packets),
    Row(&[Network],             UNCUT,        8,   KIB,       HierarchicalSmall,    Packets),
    Row(&[Network],             UNCUT,        ANY, KIB,       HierarchicalDoubling, Packets),
    Row(&[Network],             EVERY,        ANY, 256,       HierarchicalSmall,    Packets),
    Row(&[Network],             EVERY,        ANY, KIB,       HierarchicalSmall,    Bulk),
    Row(&[Network],             EVERY,        2,   128 * KIB, HierarchicalSmall,    Bulk),
    Row(&[Network],             EVERY,        4,   16 * KIB,  HierarchicalSmall,    Bulk),
    Row(&[Network],             EVERY,        8,   4 * KIB,   HierarchicalSmall,    Bulk),
    Row(&[Network],             EVERY,        8,   ANY,       Hierarchical,         Bulk),
    Row(&[Network],             UNCUT,        16,  64 * KIB,  HierarchicalDoubling, Bulk),
    Row(&[Network],             EVERY,        16,  4 * KIB,   HierarchicalSmall,    Bulk),
    Row(&[Network],             EVERY,        16,  ANY,       Hierarchical,         Bulk),
    Row(&[Network],             UNCUT,        64,  256 * KIB, HierarchicalDoubling, Bulk),
    Row(&[Network],             EVERY,        32,  ANY,       Hierarchical,         Bulk),
    Row(&[Network],             &[AllReduce], ANY, MIB,       HierarchicalDoubling, Bulk),
    Row(&[Network],             EVERY,        64,  ANY,       Hierarchical,         Bulk),
    Row(&[Network],             UNCUT,        ANY, MIB,       HierarchicalDoubling, Bulk),
    Row(&[Network],             EVERY,        ANY, ANY,       Hierarchical,         Bulk),
];

impl Choice {
    /// The choice for `call`, whose segments have `bytes`.
    pub(crate) fn new(
        membership: &Membership,
        (fabric, hosts): (Fabric, &Hosts),
        call: &Call,
        bytes: usize,
    ) -> Result<Self> {
        let (settings, loaded) = (&membership.settings, membership.schedules.serving(call));
        // The table only picks their protocol.
        let like = match call.collective {
            Custom => AllToAll,
            CustomReduce => ReduceScatter,
            other => other,
        };
        let mut choice = Self::for_call(settings, fabric, like, hosts, bytes)?;
        if let Some(loaded) = loaded {
            choice.schedule = Some(loaded.listing);
            choice.protocol = loaded.protocol(choice.protocol, settings);
        }
        Ok(choice.treated(call.treatment))
    }

    /// The table's choice for segments of `bytes`, as far as the settings leave it one.
    pub(crate) fn for_call(
        settings: &Settings,
        fabric: Fabric,
        collective: Collective,
        hosts: &Hosts,
        bytes: usize,
    ) -> Result<Self> {
        let ranks = hosts.ranks();
        let members = if fabric == Network { hosts.count() } else { ranks };
        // Libraries have no part in doubling, and it is never ordered. Over ports, the ranks of one
        // host count as hosts, and must keep its order.
        let may_double =
            !hosts.has_libraries() && !settings.ordered && settings.protocol != Some(Port);
        let fits = |Row(fabrics, collectives, most_ranks, most_bytes, algorithm, _): &&Row| {
            fabrics.contains(&fabric)
                && collectives.contains(&collective)
                && members <= *most_ranks
                && bytes <= *most_bytes
                && (may_double || *algorithm != HierarchicalDoubling)
        };
        let &Row(.., algorithm, protocol) = TABLE.iter().find(fits).expect("a row for every call");
        let is_barred = |it: Algorithm| settings.ordered && !it.is_ordered(collective, hosts);
        let algorithm = match algorithm {
            Hierarchical if is_barred(algorithm) && TwoPhase.supports(collective) => TwoPhase,
            _ if is_barred(algorithm) => OnePhase,
            _ => algorithm,
        };
        let algorithm =
            settings.algorithm.filter(|it| it.supports(collective)).unwrap_or(algorithm);
        if is_barred(algorithm) {
            return Err(Error::invalid_argument(format!(
                "UNISONO_REDUCTION=ordered conflicts with UNISONO_ALGORITHM={algorithm}, whose \
                 {collective} on {ranks} ranks does not reduce in rank order; drop one of them"
            )));
        }
        let has_kernels = GPUS.contains(&fabric) || fabric == TimeSlicedGpu;
        let applies = |asked: &Protocol| match asked {
            Port => fabric == Network || (has_kernels && collective != SendRecv),
            Switch => has_kernels && collective == AllReduce,
            _ => true,
        };
        let protocol = settings.protocol.filter(applies).unwrap_or(protocol);
        let algorithm = if protocol == Switch { TwoPhase } else { algorithm };
        Ok(Self {
            algorithm,
            schedule: None,
            protocol,
            specialised: false,
            library: None,
            compressed: None,
        })
    }

    /// As a policy, the tuning or a tuner has changed it. Frames are never packets, and never lent,
    /// and the switch has only one algorithm.
    fn treated(self, treatment: Treatment) -> Self {
        let algorithm = treatment.algorithm.unwrap_or(self.algorithm);
        let leaves_switch = self.protocol == Switch && algorithm != self.algorithm;
        let protocol = if treatment.is_coded() || leaves_switch { Bulk } else { self.protocol };
        Self { algorithm, protocol, ..self }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = if self.specialised { "/specialised" } else { "" };
        if let Some(Label { name, .. }) = self.compressed {
            return f.write_str(name);
        }
        let name = self.schedule.map_or(self.algorithm.name(), |it| &it.name);
        match self.library {
            None => match self.schedule.map(|it| &it.channels).filter(|it| it.len() > 1) {
                Some(mixed) => {
                    let names: Vec<_> = mixed.iter().map(|it| it.name()).collect();
                    write!(f, "{name}/{}{kernel}", names.join("+"))
                }
                None => write!(f, "{name}/{}{kernel}", self.protocol),
            },
            Some((library, LibraryPart::WithinIsland)) => write!(f, "{name}/{library}"),
            Some((library, LibraryPart::Whole)) => write!(f, "{library}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_has_a_choice_that_does_it_in_rank_order() {
        let sizes = (0..40).map(|shift| 1 << shift).chain([0, ANY]);
        for (bytes, &collective) in sizes.flat_map(|bytes| EVERY.iter().map(move |it| (bytes, it)))
        {
            for ranks in [1, 2, 3, 8, 17, 256] {
                let check = |settings: &Settings, fabric, hosts: Hosts| {
                    let choice = Choice::for_call(settings, fabric, collective, &hosts, bytes);
                    let algorithm = choice.unwrap().algorithm;
                    assert!(
                        algorithm.supports(collective) && algorithm.is_ordered(collective, &hosts)
                    );
                };
                let mut settings = Settings::default();
                for fabric in [HOST, GPUS, &[TimeSlicedGpu]].concat() {
                    check(&settings, fabric, Hosts::single(ranks));
                }
                settings.ordered = true;
                check(&settings, Network, Hosts::new((0..ranks).map(|rank| rank % 5)));
            }
        }
    }

    #[test]
    fn small_calls_on_many_hosts_double_unless_libraries_or_order_forbid_it() {
        let hosts = |count: usize| Hosts::new((0..8 * count).map(|rank| rank / 8));
        let mut settings = Settings::default();
        let choose = |settings: &Settings, hosts: Hosts, bytes| {
            Choice::for_call(settings, Network, AllReduce, &hosts, bytes).unwrap().algorithm
        };
        assert_eq!(choose(&settings, hosts(8), 8), HierarchicalSmall);
        assert_eq!(choose(&settings, hosts(9), 8), HierarchicalDoubling);
        assert_eq!(choose(&settings, hosts(32), MIB), Hierarchical);
        assert_eq!(choose(&settings, hosts(33), MIB), HierarchicalDoubling);
        assert_eq!(choose(&settings, hosts(512), MIB), HierarchicalDoubling);
        assert_eq!(choose(&settings, hosts(512).with_libraries(), MIB), Hierarchical);
        settings.protocol = Some(Port);
        assert_eq!(choose(&settings, hosts(9), 8), HierarchicalSmall);
        settings.ordered = true;
        assert_eq!(choose(&settings, hosts(512), MIB), TwoPhase);
    }

    #[test]
    fn the_switch_is_given_only_the_two_phase_all_reduce_of_kernels() {
        let mut settings = Settings::default();
        settings.set("protocol", "switch").unwrap();
        let choose = |fabric, collective| {
            Choice::for_call(&settings, fabric, collective, &Hosts::single(4), 8).unwrap()
        };
        let sum = choose(DirectGpus, AllReduce);
        assert_eq!(sum.to_string(), "two-phase/switch");
        let tuned = Treatment { algorithm: Some(OnePhase), ..Treatment::default() };
        assert_eq!(sum.treated(tuned).to_string(), "one-phase/bulk");
        assert_eq!(
            [choose(DirectGpus, AllGather), choose(Threads, AllReduce)].map(|it| it.protocol),
            [Packets; 2]
        );
    }
}
