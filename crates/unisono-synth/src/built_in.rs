//! What the built-in algorithms take on the same model.

use unisono_schedule::{Algorithm, Schedule, Topology, simulate};
use unisono_types::Hosts;

use crate::budget::Budget;
use crate::demand::Demand;
use crate::network::Network;

pub(crate) struct Rival {
    pub(crate) algorithm: Algorithm,
    pub(crate) schedule: Schedule,
    pub(crate) time_us: f64,
}

/// Each algorithm that has the collective: a flat one on `flat`, and a hierarchy on each of `levelled`.
pub(crate) fn all<'a>(
    flat: &'a Hosts,
    levelled: &'a [Hosts],
    demand: &Demand,
) -> impl Iterator<Item = (Algorithm, Schedule)> {
    let ways = Algorithm::ALL.iter().flat_map(move |&algorithm| {
        let layouts =
            if algorithm.is_hierarchical() { levelled } else { std::slice::from_ref(flat) };
        layouts.iter().map(move |hosts| (algorithm, hosts))
    });
    ways.filter_map(|(it, hosts)| {
        Some((it, it.schedule(demand.collective, hosts, demand.root).ok()?))
    })
}

/// And whether it has timed them all, which a cancellation prevents.
pub(crate) fn fastest(
    (topology, network): (&Topology, &Network),
    demand: &Demand,
    budget: &Budget<'_>,
) -> (Option<Rival>, bool) {
    let mut best = None::<Rival>;
    let layouts = layouts(network);
    for (algorithm, schedule) in all(&layouts[0], &layouts[1..], demand) {
        // It fails where the algorithm's chunks are smaller than the model allows.
        if let Ok(timeline) = simulate(&schedule, topology, demand.bytes, demand.data_type)
            && best.as_ref().is_none_or(|it| timeline.total_us < it.time_us)
        {
            best = Some(Rival { algorithm, schedule, time_us: timeline.total_us });
        }
        if budget.report() {
            return (best, false);
        }
    }
    (best, true)
}

/// One host, and then the coarsest ways in which faster routes make hosts of the ranks.
fn layouts(network: &Network) -> Vec<Hosts> {
    const MOST: usize = 3;
    let mut layouts = vec![Hosts::single(network.ranks)];
    for speed in network.speeds() {
        let hosts = Hosts::new(network.components(|id| network.route(id).bytes_per_us > speed));
        if layouts.len() == MOST || hosts.count() == network.ranks {
            break;
        }
        layouts.extend((layouts.last() != Some(&hosts)).then_some(hosts));
    }
    layouts
}
