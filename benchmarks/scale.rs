//! Shows how the choice of algorithm, time, memory and connections grow from 8 to 4,096 CPU ranks.
//! It prints a line of JSON for each collective, size and number of ranks.

use serde_json::json;
use unisono_runtime::Forecast;
use unisono_schedule::cluster::{Cluster, Layer, Network, Wire, Wiring};
use unisono_schedule::{Topology, simulate};
use unisono_types::Collective::{self, AllGather, AllReduce, AllToAll, Broadcast, ReduceScatter};
use unisono_types::{DataType, Hosts, Result};

const RANKS: [usize; 7] = [8, 32, 128, 256, 512, 1024, 4096];
const SIZES: [usize; 4] = [1 << 10, 64 << 10, 1 << 20, 1 << 30];
const SEATS: usize = 8;
/// Between any two ranks of a host.
const SHARED_MEMORY: Wire = Wire { gb_per_s: 10.0, latency_us: 0.2 };
/// Each host has one link of 100 Gbit/s to one switch.
const LINK: Wire = Wire { gb_per_s: 12.5, latency_us: 2.5 };
/// What a send or a receive costs a core: half of a small all-reduce by two ranks over TCP.
const MESSAGE_US: f64 = 3.8;
/// A schedule with more steps, over all ranks, is too large to simulate in a few seconds.
const MOST_STEPS: usize = 600_000;
const PLANNINGS: usize = 5;

fn topology(hosts: usize) -> Result<Topology> {
    let layers = vec![Layer { switches: 1, wire: LINK }];
    let nic_wire = Wire { latency_us: 0.5, ..LINK };
    let pairs = (0..SEATS).flat_map(|a| (0..a).map(move |b| ([b, a], 1)));
    let wiring = Wiring::Pairs(pairs.collect());
    let network = (hosts > 1).then_some(Network { nics: 1, nic_wire, has_rails: false, layers });
    let cluster = Cluster { hosts, gpus: SEATS, wiring, host_wire: SHARED_MEMORY, network };
    cluster.topology("scale", |count| format!("{count:?}"))
}

/// The one whose planning took the median time.
fn forecast(hosts: &Hosts, rank: usize, collective: Collective, count: usize) -> Result<Forecast> {
    let all = (0..PLANNINGS).map(|_| Forecast::new(hosts, rank, collective, count));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|it| it.planning);
    Ok(all[PLANNINGS / 2])
}

/// One call, as the shares of the root's host and of the next show it. No host has more to do.
struct Case {
    collective: Collective,
    bytes: usize,
    hosts: Hosts,
    shares: Vec<Forecast>,
}

impl Case {
    /// `None` if there is less than an element for each rank.
    fn plan(collective: Collective, bytes: usize, ranks: usize) -> Result<Option<Self>> {
        let segments = if matches!(collective, AllReduce | Broadcast) { 1 } else { ranks };
        let count = bytes / size_of::<f32>() / segments;
        if count == 0 {
            return Ok(None);
        }
        let hosts = Hosts::new((0..ranks).map(|rank| rank / SEATS));
        let share = |rank| forecast(&hosts, rank, collective, count);
        let shares = (0..ranks.min(2 * SEATS)).map(share).collect::<Result<_>>()?;
        Ok(Some(Self { collective, bytes, hosts, shares }))
    }

    /// The cost model's time for every rank's steps, unless they are too many.
    fn simulate(&self) -> Result<Option<f64>> {
        let Self { collective, bytes, ref hosts, ref shares } = *self;
        let algorithm = shares[0].algorithm;
        let last =
            algorithm.share(&algorithm.outline(collective, hosts, 0)?, hosts, hosts.ranks() - 1);
        if hosts.ranks() * last.steps.len() > MOST_STEPS {
            return Ok(None);
        }
        let schedule = algorithm.schedule(collective, hosts, 0)?;
        let timeline = simulate(&schedule, &topology(hosts.count())?, bytes as u64, DataType::F32)?;
        Ok(Some(timeline.total_us))
    }

    fn report(&self) -> Result<()> {
        let most =
            |figure: fn(&Forecast) -> usize| self.shares.iter().map(figure).max().unwrap_or(0);
        let carried = |host: &[Forecast]| {
            [0, 1].map(|way| host.iter().map(|it| it.network_bytes[way]).sum::<usize>())
        };
        let link_bytes = self.shares.chunks(SEATS).flat_map(carried).max().unwrap_or(0);
        let row = json!({
            "collective": self.collective.name(),
            "bytes": self.bytes,
            "ranks": self.hosts.ranks(),
            "algorithm": self.shares[0].algorithm.name(),
            "simulated_us": self.simulate()?,
            "link_us": link_bytes as f64 / (LINK.gb_per_s * 1e3),
            "messages_us": most(|it| it.messages) as f64 * MESSAGE_US,
            "connections": most(|it| it.connections),
            "memory_bytes": most(|it| it.memory_bytes),
            "planning_us": most(|it| it.planning.as_micros() as usize),
        });
        println!("{row}");
        Ok(())
    }
}

fn main() -> Result<()> {
    // All planning is timed before the simulations have fragmented the heap.
    let mut cases = Vec::new();
    for collective in [AllReduce, Broadcast, AllGather, ReduceScatter, AllToAll] {
        for (bytes, ranks) in SIZES.into_iter().flat_map(|bytes| RANKS.map(|it| (bytes, it))) {
            cases.extend(Case::plan(collective, bytes, ranks)?);
        }
    }
    cases.iter().try_for_each(Case::report)
}
