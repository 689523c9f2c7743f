//! What is known of a call on a topology before any search, and by which a result is judged.

use unisono_schedule::{Topology, Verdict};

use super::contest::Leader;
use crate::budget::Budget;
use crate::built_in::{self, Rival};
use crate::demand::Demand;
use crate::model::Compression;
use crate::network::Network;
use crate::symmetry::Symmetry;
use crate::{Report, Request, bound};

pub(super) struct Setting<'a> {
    topology: &'a Topology,
    demand: Demand,
    pub(super) network: Network,
    pub(super) symmetry: Symmetry,
    pub(super) rival: Option<Rival>,
    /// All the others have been timed too.
    is_rival_fastest: bool,
    /// Those that no message can cross.
    unused_links: Vec<usize>,
    latency_us: f64,
}

impl<'a> Setting<'a> {
    pub(super) fn new(topology: &'a Topology, demand: Demand, budget: &Budget<'_>) -> Self {
        let network = budget.stage("finding routes", 1.0, || Network::new(topology));
        let (rival, is_rival_fastest) = budget.stage("timing the built-in algorithms", 1.0, || {
            built_in::fastest((topology, &network), &demand, budget)
        });
        let (symmetry, unused_links) = (Symmetry::find(&network), network.unused_links());
        let latency_us = bound::latency_us(topology, &demand);
        Self {
            topology,
            demand,
            network,
            symmetry,
            rival,
            is_rival_fastest,
            unused_links,
            latency_us,
        }
    }

    /// If each link were faster by its `factor`.
    fn bandwidth_us(&self, factor: impl Fn(usize) -> f64) -> f64 {
        let wires = self.network.wires.iter().enumerate();
        let speeds: Vec<_> = wires.map(|(wire, it)| it.bytes_per_us * factor(wire / 2)).collect();
        bound::bandwidth_us((self.topology, &self.network), &speeds, &self.demand)
    }

    /// The same, with only the links that messages can cross.
    fn routed_us(&self, factor: impl Fn(usize) -> f64) -> f64 {
        const ABSENT: f64 = 1e-9;
        let is_unused = |link| self.unused_links.binary_search(&link).is_ok();
        self.bandwidth_us(|link| if is_unused(link) { ABSENT } else { factor(link) })
    }

    /// What no schedule is likely to beat.
    pub(super) fn ideal_us(&self, compression: Option<Compression>) -> f64 {
        let factor = |link: usize| {
            let speed = self.network.wires[2 * link].bytes_per_us;
            compression.filter(|it| speed <= it.up_to_bytes_per_us).map_or(1.0, |it| it.codec.ratio)
        };
        let latencies = self.network.routes.iter().map(|it| it.latency_us);
        (self.routed_us(factor) + latencies.fold(self.latency_us, f64::min)).max(self.latency_us)
    }

    pub(super) fn report(
        &self,
        best: &Leader,
        verdict: &Verdict,
        request: &Request,
        is_cancelled: bool,
    ) -> Report {
        let data_type = self.demand.data_type;
        let widening = (data_type.accumulator().size() / data_type.size()) as f64;
        let ratio = request.codec.map_or(1.0, |it| it.ratio.max(it.wide_ratio / widening));
        let factor = |link: usize| if best.links_with_frames[link] { ratio } else { 1.0 };
        let bandwidth_us = self.bandwidth_us(factor);
        let speed = |us: f64| self.demand.moved_bytes() as f64 / us / 1e3;
        let first_unused = self.unused_links.first().map(|&link| &self.topology.links()[link]);
        let routed = first_unused.map(|link| (link, self.routed_us(factor)));
        let note = routed.filter(|it| it.1 > 1.001 * bandwidth_us).map(|(link, us)| {
            format!(
                "Two ranks have one path between them, and some links are on none, such as that \
                 between {} and {}. Without those, the bound is {:.3} GB/s.",
                link.a,
                link.b,
                speed(us)
            )
        });
        let wide_note = (widening > 1.0 && best.entry.schedule.outline.wide && verdict.encodings == 0).then(|| {
            format!(
                "Partial sums of {data_type} travel as f32, which the bound does not count. Rounding \
                 them for each message is faster, and less exact."
            )
        });
        let rival = self.rival.as_ref().filter(|_| self.is_rival_fastest);
        let given_notes = self.topology.description().notes.iter().cloned();
        Report {
            collective: self.demand.collective,
            ranks: self.demand.ranks,
            bytes: self.demand.moved_bytes(),
            time_us: best.time_us,
            algbw_gb_per_s: speed(best.time_us),
            bound_gb_per_s: speed(bandwidth_us),
            bound_us: bandwidth_us.max(self.latency_us),
            built_in: rival.map(|it| it.algorithm.name()),
            built_in_us: rival.map(|it| it.time_us),
            method: best.entry.method,
            symmetry: self.symmetry.copies(),
            pieces: best.entry.schedule.outline.pieces,
            messages: best.messages,
            steps: best.entry.steps_and_rounds.map(|it| it[0]),
            rounds: best.entry.steps_and_rounds.map(|it| it[1]),
            compressed_up_to_gb_per_s: best.entry.compression.map(|it| it.up_to_bytes_per_us / 1e3),
            encodings: verdict.encodings,
            is_cancelled,
            notes: given_notes.chain(note).chain(wide_note).collect(),
        }
    }
}
