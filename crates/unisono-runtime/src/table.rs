//! The one table that picks an algorithm and a protocol.

use std::fmt;

use unisono_schedule::Algorithm::{self, OnePhase, TwoPhase};
use unisono_schedule::Protocol::{self, Bulk, Direct, Packets};
use unisono_types::Collective::{self, *};
use unisono_types::{Error, Result};

use self::Fabric::*;
use crate::Settings;

/// What joins the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fabric {
    /// CPU ranks in one address space.
    Threads,
    /// CPU ranks on one host. Reading a peer's heap takes a system call.
    Processes,
    /// GPU ranks whose kernels run at the same time.
    Gpus,
    /// Processes that take turns on a GPU, so that every meeting costs a turn.
    TimeSlicedGpu,
}

/// How a call is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub(crate) algorithm: Algorithm,
    pub(crate) protocol: Protocol,
    /// A GPU kernel made for this very Program runs it.
    pub(crate) specialised: bool,
}

/// Fabrics, collectives, the most ranks, the most bytes in a segment, and the choice for them.
struct Row(&'static [Fabric], &'static [Collective], usize, usize, Algorithm, Protocol);

const ANY: usize = usize::MAX;
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const HOST: &[Fabric] = &[Threads, Processes];
const EVERY: &[Collective] = Collective::ALL;
const REDUCTIONS: &[Collective] = &[Reduce, AllReduce, ReduceScatter];

/// The first row that fits wins. All its algorithms reduce in rank order.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    Row(HOST,             &[SendRecv],          ANY, KIB,       OnePhase, Packets),
    Row(HOST,             EVERY,                2,   KIB,       OnePhase, Packets),
    Row(HOST,             EVERY,                ANY, 256,       OnePhase, Packets),
    Row(HOST,             &[AllReduce, Reduce], 2,   32 * KIB,  OnePhase, Bulk),
    Row(HOST,             &[AllReduce, Reduce], ANY, 2 * KIB,   OnePhase, Bulk),
    Row(&[Threads],       &[AllReduce, Reduce], ANY, ANY,       TwoPhase, Direct),
    Row(&[Processes],     &[AllReduce, Reduce], ANY, ANY,       TwoPhase, Bulk),
    Row(&[Threads],       EVERY,                ANY, 4 * KIB,   OnePhase, Bulk),
    Row(&[Processes],     REDUCTIONS,           ANY, ANY,       OnePhase, Bulk),
    Row(&[Processes],     EVERY,                ANY, ANY,       OnePhase, Bulk),
    Row(HOST,             EVERY,                ANY, ANY,       OnePhase, Direct),

    Row(&[Gpus],          &[AllReduce, Reduce], 2,   256 * KIB, OnePhase, Packets),
    Row(&[Gpus],          EVERY,                ANY, 64 * KIB,  OnePhase, Packets),
    Row(&[Gpus],          &[AllReduce, Reduce], ANY, ANY,       TwoPhase, Direct),
    Row(&[Gpus],          EVERY,                ANY, ANY,       OnePhase, Direct),

    Row(&[TimeSlicedGpu], &[AllReduce, Reduce], 2,   ANY,       OnePhase, Bulk),
    Row(&[TimeSlicedGpu], &[AllReduce, Reduce], ANY, 16 * MIB,  OnePhase, Bulk),
    Row(&[TimeSlicedGpu], &[AllReduce, Reduce], ANY, ANY,       TwoPhase, Bulk),
    Row(&[TimeSlicedGpu], EVERY,                ANY, ANY,       OnePhase, Bulk),
];

impl Choice {
    /// The table's choice for segments of `bytes`, as far as the settings leave it one.
    pub(crate) fn for_call(
        settings: &Settings,
        fabric: Fabric,
        collective: Collective,
        ranks: usize,
        bytes: usize,
    ) -> Result<Self> {
        let fits = |Row(fabrics, collectives, most_ranks, most_bytes, ..): &&Row| {
            fabrics.contains(&fabric)
                && collectives.contains(&collective)
                && ranks <= *most_ranks
                && bytes <= *most_bytes
        };
        let &Row(.., algorithm, protocol) = TABLE.iter().find(fits).expect("a row for every call");
        let algorithm =
            settings.algorithm.filter(|it| it.supports(collective)).unwrap_or(algorithm);
        if settings.ordered && !algorithm.is_ordered(collective, ranks) {
            return Err(Error::invalid_argument(format!(
                "UNISONO_REDUCTION=ordered conflicts with UNISONO_ALGORITHM={algorithm}, whose \
                 {collective} on {ranks} ranks does not reduce in rank order; drop one of them"
            )));
        }
        Ok(Self { algorithm, protocol: settings.protocol.unwrap_or(protocol), specialised: false })
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = if self.specialised { "/specialised" } else { "" };
        write!(f, "{}/{}{kernel}", self.algorithm, self.protocol)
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
            for fabric in [Threads, Processes, Gpus, TimeSlicedGpu] {
                for ranks in [1, 2, 3, 8, 17, 256] {
                    let choice =
                        Choice::for_call(&Settings::default(), fabric, collective, ranks, bytes);
                    let algorithm = choice.unwrap().algorithm;
                    assert!(
                        algorithm.supports(collective) && algorithm.is_ordered(collective, ranks)
                    );
                }
            }
        }
    }
}
