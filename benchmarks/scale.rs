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
    // Slower than shared memory, so that no message within a host goes through its NIC.
    let nic_wire = Wire { gb_per_s: SHARED_MEMORY.gb_per_s / 2.0, latency_us: 0.5 };
    let network = (hosts > 1).then_some(Network { nics: 1, nic_wire, has_rails: false, layers });
    let cluster =
        Cluster { hosts, gpus: SEATS, wiring: Wiring::Switched, host_wire: SHARED_MEMORY, network };
    cluster.topology("scale", |count| format!("{count:?}"))
}

/// The one whose planning took the median time.
fn forecast(hosts: &Hosts, rank: usize, collective: Collective, count: usize) -> Result<Forecast> {
    let all = (0..PLANNINGS).map(|_| Forecast::new(hosts, rank, collective, count));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|it| it.planning);
    Ok(all[PLANNINGS / 2])
}

fn report(collective: Collective, bytes: usize, ranks: usize) -> Result<()> {
    let segments = if matches!(collective, AllReduce | Broadcast) { 1 } else { ranks };
    let count = bytes / size_of::<f32>() / segments;
    if count == 0 {
        return Ok(());
    }
    let hosts = Hosts::new((0..ranks).map(|rank| rank / SEATS));
    // The root's host, and the next: no host has more to do than the busier of those.
    let shares = (0..ranks.min(2 * SEATS)).map(|rank| forecast(&hosts, rank, collective, count));
    let shares = shares.collect::<Result<Vec<_>>>()?;
    let most = |figure: fn(&Forecast) -> usize| shares.iter().map(figure).max().unwrap_or(0);
    let carried = |host: &[Forecast]| {
        [0, 1].map(|way| host.iter().map(|it| it.network_bytes[way]).sum::<usize>())
    };
    let link_bytes = shares.chunks(SEATS).flat_map(carried).max().unwrap_or(0);

    let algorithm = shares[0].algorithm;
    let outline = algorithm.outline(collective, &hosts, 0)?;
    let steps = ranks * algorithm.share(&outline, &hosts, ranks - 1).steps.len();
    let simulated_us = if steps <= MOST_STEPS {
        let (schedule, topology) =
            (algorithm.schedule(collective, &hosts, 0)?, topology(hosts.count())?);
        Some(simulate(&schedule, &topology, bytes as u64, DataType::F32)?.total_us)
    } else {
        None
    };
    let row = json!({
        "collective": collective.name(),
        "bytes": bytes,
        "ranks": ranks,
        "algorithm": algorithm.name(),
        "simulated_us": simulated_us,
        "link_us": link_bytes as f64 / (LINK.gb_per_s * 1e3),
        "messages_us": most(|it| it.messages) as f64 * MESSAGE_US,
        "connections": most(|it| it.connections),
        "memory_bytes": most(|it| it.memory_bytes),
        "planning_us": most(|it| it.planning.as_micros() as usize),
    });
    println!("{row}");
    Ok(())
}

fn main() -> Result<()> {
    for collective in [AllReduce, Broadcast, AllGather, ReduceScatter, AllToAll] {
        for bytes in SIZES {
            RANKS.into_iter().try_for_each(|ranks| report(collective, bytes, ranks))?;
        }
    }
    Ok(())
}
