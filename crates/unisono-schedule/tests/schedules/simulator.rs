//! Simulated times against closed forms, and the checks on a topology.

use unisono_schedule::Algorithm::{self, *};
use unisono_schedule::operands::{input, output};
use unisono_schedule::{Link, Schedule, Timeline, Topology, simulate};
use unisono_types::Collective::{self, *};
use unisono_types::{DataType, Hosts};

/// Divisible into aligned chunks by every rank count used here.
const BYTES: u64 = 1680 * 4096;
const GB_PER_S: f64 = 10.0;
const LATENCY: f64 = 2.0;
/// The microseconds for which the whole buffer occupies a link.
const WHOLE: f64 = BYTES as f64 / (GB_PER_S * 1e3);

fn mesh(ranks: usize) -> Topology {
    Topology::fully_connected(ranks, GB_PER_S, LATENCY).unwrap()
}

fn star(ranks: usize) -> Topology {
    Topology::switched(ranks, GB_PER_S, LATENCY).unwrap()
}

fn run(algorithm: Algorithm, collective: Collective, topology: &Topology) -> Timeline {
    let schedule = algorithm.schedule(collective, &Hosts::single(topology.ranks()), 0).unwrap();
    simulate(&schedule, topology, BYTES, DataType::F32).unwrap()
}

#[track_caller]
fn takes(timeline: &Timeline, expected_us: f64) {
    let total_us = timeline.total_us;
    assert!((total_us - expected_us).abs() < 1e-6, "{total_us} us instead of {expected_us}");
}

#[test]
fn a_ring_pays_latency_and_one_chunk_in_each_round() {
    for ranks in 1..=8 {
        let (rounds, chunk) = (ranks as f64 - 1.0, WHOLE / ranks as f64);
        takes(&run(Ring, AllGather, &mesh(ranks)), rounds * (LATENCY + chunk));
        takes(&run(Ring, AllReduce, &mesh(ranks)), 2.0 * rounds * (LATENCY + chunk));
        takes(&run(Ring, ReduceScatter, &star(ranks)), rounds * (2.0 * LATENCY + chunk));
        takes(&run(Ring, Broadcast, &mesh(ranks)), rounds * (LATENCY + WHOLE));
    }
}

#[test]
fn a_tree_pays_for_each_level_and_its_children_share_an_uplink() {
    for (ranks, levels) in [(3, 1.0), (7, 2.0), (15, 3.0)] {
        takes(&run(Tree, AllReduce, &mesh(ranks)), 2.0 * levels * (LATENCY + WHOLE));
        takes(&run(Tree, Broadcast, &star(ranks)), levels * 2.0 * (LATENCY + WHOLE));
        takes(&run(Tree, Reduce, &star(ranks)), levels * 2.0 * (LATENCY + WHOLE));
    }
}

#[test]
fn all_pairs_overlap_on_a_mesh_and_queue_on_a_switch() {
    for ranks in 2..=8 {
        let (peers, chunk) = (ranks as f64 - 1.0, WHOLE / ranks as f64);
        takes(&run(OnePhase, AllReduce, &mesh(ranks)), LATENCY + WHOLE);
        takes(&run(TwoPhase, AllReduce, &mesh(ranks)), 2.0 * (LATENCY + chunk));
        takes(&run(OnePhase, AllToAll, &star(ranks)), 2.0 * LATENCY + peers * chunk);
        takes(&run(TwoPhase, AllReduce, &star(ranks)), 2.0 * (2.0 * LATENCY + peers * chunk));
    }
}

#[test]
fn doubling_pays_latency_a_logarithmic_number_of_times() {
    takes(&run(RecursiveDoubling, AllReduce, &mesh(8)), 3.0 * (LATENCY + WHOLE));
    for ranks in (2..=17).chain([64, 100]) {
        let schedule = HalvingDoubling.schedule(AllReduce, &Hosts::single(ranks), 0).unwrap();
        let timeline = simulate(&schedule, &mesh(ranks), 0, DataType::F32).unwrap();
        // Between powers of two, some chunks need not wait for the round before theirs.
        let most_us = 2.0 * LATENCY * f64::from(ranks.next_power_of_two().ilog2());
        assert!(timeline.total_us <= most_us, "{} us on {ranks} ranks", timeline.total_us);
        if ranks.is_power_of_two() {
            takes(&timeline, most_us);
        }
    }
}

#[test]
fn partial_sums_of_small_floats_are_charged_as_f32() {
    let schedule = Ring.schedule(AllReduce, &Hosts::single(4), 0).unwrap();
    for (data_type, widening) in [(DataType::I8, 1), (DataType::Bf16, 2), (DataType::F8E4M3, 4)] {
        let timeline = simulate(&schedule, &star(4), BYTES, data_type).unwrap();
        let carried = (4 + 2 * widening) * BYTES / 4;
        assert_eq!(timeline.link_bytes, [[carried; 2]; 4], "{data_type}");
    }
}

#[test]
fn a_switch_cuts_through_at_the_slowest_link_s_speed() {
    for speeds in [[GB_PER_S, 100.0], [100.0, GB_PER_S]] {
        let links = [Link::new(0, "s", speeds[0], 1.0), Link::new(1, "s", speeds[1], 3.0)];
        let timeline = run(OnePhase, SendRecv, &Topology::new(2, links).unwrap());
        takes(&timeline, 4.0 + WHOLE);
        let hops = timeline.transfers[0].hops.iter().map(|h| (h.link, h.reversed, h.start_us));
        assert!(hops.eq([(0, false, 0.0), (1, true, 1.0)]));
        assert_eq!(timeline.link_bytes, [[BYTES, 0], [0, BYTES]]);
    }
}

#[test]
fn a_rank_on_the_path_stores_before_it_forwards() {
    let line = [Link::new(0, 1, GB_PER_S, LATENCY), Link::new(1, 2, GB_PER_S, LATENCY)];
    let timeline = run(OnePhase, Scatter, &Topology::new(3, line).unwrap());
    // The chunk for rank 2 queues behind rank 1's, and then crosses two links.
    takes(&timeline, 2.0 * LATENCY + WHOLE);
}

#[test]
fn the_faster_of_two_switches_is_used() {
    let via = |switch, speed| [0, 1].map(|rank| Link::new(rank, switch, speed, LATENCY));
    let topology = Topology::new(2, [via("slow", 1.0), via("fast", GB_PER_S)].concat()).unwrap();
    takes(&run(OnePhase, SendRecv, &topology), 2.0 * LATENCY + WHOLE);
}

#[test]
fn a_step_waits_for_its_own_lane_only() {
    let exchange = |lane| {
        let schedule = Schedule::build(AllGather, &Hosts::single(2), 0, 1, |b| {
            let (rank, peer) = (b.rank(), b.ahead(1));
            b.copy(input(0), output(rank)).lane(lane);
            if rank == 0 {
                b.send(input(0), peer);
            }
            b.recv(peer, output(peer));
            if rank == 1 {
                b.send(input(0), peer).lane(lane);
            }
        });
        simulate(&schedule.unwrap(), &mesh(2), BYTES, DataType::F32).unwrap()
    };
    takes(&exchange(0), 2.0 * LATENCY + WHOLE);
    takes(&exchange(1), LATENCY + WHOLE / 2.0);
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    let refusal = |schedule: &Schedule, bytes| {
        simulate(schedule, &star(2), bytes, DataType::U8).unwrap_err().to_string()
    };
    let three = Ring.schedule(AllGather, &Hosts::single(3), 0).unwrap();
    assert_eq!(refusal(&three, 1), "the schedule is for 3 ranks, but the topology has 2");
    let fine = Schedule::build(AllReduce, &Hosts::single(2), 0, 2048, |_| {}).unwrap();
    assert!(refusal(&fine, 64 << 20).contains("chunks would have 32768 bytes"));
    assert!(refusal(&fine, u64::MAX).contains("the most is 16 TiB"));
    let stuck =
        Schedule::build(AllGather, &Hosts::single(2), 0, 1, |b| _ = b.recv(b.ahead(1), output(0)))
            .unwrap();
    assert!(refusal(&stuck, 1).contains("never sends"));
}

#[test]
fn impossible_topologies_are_refused_with_the_place() {
    for (link, fault) in [
        (Link::new(1, 3, 1.0, 0.0), "link 1, between rank 1 and rank 3, names a rank that is not"),
        (Link::new("s", "s", 1.0, 0.0), "switch `s`, joins a node to itself"),
        (Link::new(1, 2, 0.0, 0.0), "positive gb_per_s, not 0"),
        (Link::new(1, 2, f64::NAN, 0.0), "positive gb_per_s, not NaN"),
        (Link::new(1, 2, 1.0, -1.0), "latency_us of 0 or more, not -1"),
        (Link::new(1, 0, 1.0, 0.0), "repeats an earlier one"),
        (Link::new(2, "s", 1.0, 0.0), "no path joins rank 2 to rank 0"),
    ] {
        let message = Topology::new(3, [Link::new(0, 1, 1.0, 0.0), link]).unwrap_err().to_string();
        assert!(message.contains(fault), "{message}");
    }
    assert!(Topology::switched(0, 1.0, 0.0).is_err());
}
