//! The algorithms across hosts: their results, their bounds, their bits and their traffic.

use std::cell::RefCell;

use fastrand::Rng;
use unisono_schedule::Algorithm::{self, Hierarchical, HierarchicalDoubling, HierarchicalSmall};
use unisono_schedule::{Lowering, Outline, Schedule, verify};
use unisono_types::Collective::{self, *};
use unisono_types::{Hosts, Rank};

use crate::interpreter::{Call, Fold, interpret};
use crate::layouts::{HIERARCHIES, hosts, widened};
use crate::{cases, rebuilt};

const UNEVEN: [&str; 6] =
    ["aabbccdd", "aaaaaaab", "abbbbbcc", "abcabcaab", "aaaaabbbccd", "abcdefgabcaba"];

/// Every way to place `ranks` on hosts.
fn placements(ranks: usize) -> Vec<Hosts> {
    let mut placements = vec![vec![]];
    for _ in 0..ranks {
        let extended = |placed: Vec<usize>| {
            let unused = placed.iter().max().map_or(0, |last| last + 1);
            (0..=unused).map(move |host| [&placed[..], &[host]].concat())
        };
        placements = placements.into_iter().flat_map(extended).collect();
    }
    placements.into_iter().map(Hosts::new).collect()
}

pub(crate) fn layouts(most_ranks: usize) -> impl Iterator<Item = Hosts> {
    (1..=most_ranks).flat_map(placements).chain(UNEVEN.map(hosts))
}

fn hierarchical_cases(hosts: &Hosts) -> impl Iterator<Item = (Algorithm, Collective, Rank)> {
    cases(hosts.ranks()).into_iter().filter(|(algorithm, ..)| HIERARCHIES.contains(algorithm))
}

#[test]
fn both_are_right_on_any_hosts_and_tell_the_truth_about_themselves() {
    for hosts in layouts(6) {
        for (algorithm, collective, root) in hierarchical_cases(&hosts) {
            let name = format!("{algorithm} {collective}, root {root}, {hosts:?}");
            let schedule = algorithm.schedule(collective, &hosts, root).unwrap();
            let verdict = verify(&schedule).unwrap_or_else(|why| panic!("{name}: {why}"));
            assert_eq!((verdict.out_of_place, verdict.in_place), (Ok(()), Ok(())), "{name}");
            assert!(verdict.variable_counts, "{name}");
            assert_eq!(verdict.ordered, algorithm.is_ordered(collective, &hosts), "{name}");
            let roundings = usize::from(collective.reduces()) + usize::from(!verdict.ordered);
            assert_eq!(verdict.roundings, roundings, "{name}");

            let for_first_root = algorithm.outline(collective, &hosts, 0).unwrap();
            assert_eq!(schedule.outline, Outline { root, ..for_first_root }, "{name}");
            assert!(schedule.outline.messages_per_pair <= algorithm.most_messages(&hosts));
            if collective.reduces() {
                let verdict = verify(&widened(algorithm, collective, &hosts, root));
                assert_eq!(verdict.map(|verdict| verdict.roundings), Ok(1), "{name}");
            }
        }
    }
}

#[test]
fn on_equal_hosts_the_bounds_are_exact() {
    for hosts in ["ab", "abc", "aabb", "abababab", "abcabcabc", "aabbccdd"].map(hosts) {
        for (algorithm, collective, root) in hierarchical_cases(&hosts) {
            let schedule = algorithm.schedule(collective, &hosts, root).unwrap();
            let measured = rebuilt(&schedule, || 0).outline;
            assert_eq!(schedule.outline, measured, "{algorithm}, {hosts:?}");
        }
    }
}

#[test]
fn doubling_is_right_on_any_hosts_and_rounds_once() {
    let many = (7..=21).map(|count| Hosts::new((0..count * 5 / 2).map(|rank| rank % count)));
    let uneven_links = hosts("aaabbccc").with_link_speeds(|rank| 1 + rank as u64 % 2);
    for hosts in layouts(5).chain(many).chain([uneven_links]) {
        let doubling = cases(hosts.ranks()).into_iter().filter(|it| it.0 == HierarchicalDoubling);
        for (algorithm, collective, root) in doubling {
            let name = format!("{collective}, root {root}, {hosts:?}");
            let schedule = algorithm.schedule(collective, &hosts, root).unwrap();
            let verdict = verify(&schedule).unwrap_or_else(|why| panic!("{name}: {why}"));
            assert_eq!((verdict.out_of_place, verdict.in_place), (Ok(()), Ok(())), "{name}");
            assert!(verdict.variable_counts, "{name}");
            assert_eq!(verdict.roundings, usize::from(collective.reduces()), "{name}");
        }
    }
}

#[test]
fn doubling_gives_a_host_one_partner_for_each_level() {
    let hosts = Hosts::new((0..4096).map(|rank| rank / 8));
    for collective in [AllReduce, Reduce, Broadcast] {
        let schedule = HierarchicalDoubling.schedule(collective, &hosts, 0).unwrap();
        let busiest = traffic(&schedule).into_iter().flatten().max();
        assert_eq!(busiest, Some(9 * schedule.outline.pieces), "{collective}");
    }
}

#[test]
fn flat_algorithms_are_right_across_hosts() {
    let hosts = hosts("abcabba");
    for (algorithm, collective, root) in cases(hosts.ranks()) {
        let schedule = algorithm.schedule(collective, &hosts, root).unwrap();
        assert_eq!(verify(&schedule).unwrap().in_place, Ok(()));
        if !HIERARCHIES.contains(&algorithm) {
            assert_eq!(schedule.outline.stages, rebuilt(&schedule, || 0).outline.stages);
        }
    }
}

#[test]
fn every_reduction_has_the_bits_of_the_fold_by_hosts() {
    let mut rng = Rng::with_seed(3);
    let call = |rounded| Call {
        in_place: false,
        variable_counts: true,
        fold: Some(Fold::ByHost { rounded }),
    };
    for hosts in layouts(4).filter(|hosts| hosts.ranks() <= 9) {
        for (algorithm, collective, root) in hierarchical_cases(&hosts).filter(|it| it.1.reduces())
        {
            let narrow = algorithm.schedule(collective, &hosts, root).unwrap();
            let wide = widened(algorithm, collective, &hosts, root);
            assert_eq!(interpret(&narrow, call(true), &mut rng), Ok(()), "{narrow:?}");
            assert_eq!(interpret(&wide, call(false), &mut rng), Ok(()), "{wide:?}");
        }
    }
    // The data is rough enough to tell the two apart.
    let narrow = Hierarchical.schedule(AllReduce, &hosts("aabbccdd"), 0).unwrap();
    assert_eq!(interpret(&narrow, call(false), &mut rng), Err("not the promised fold".into()));
}

/// The chunks that leave each host, and that enter it.
fn traffic(Schedule { hosts, shares, .. }: &Schedule) -> Vec<[usize; 2]> {
    let mut links = vec![[0; 2]; hosts.count()];
    for (from, share) in shares.iter().enumerate() {
        let receivers = share.steps.iter().flat_map(|step| step.receivers());
        for to in receivers.filter(|&to| !hosts.are_together(from, to)) {
            links[hosts.host_of(from)][0] += 1;
            links[hosts.host_of(to)][1] += 1;
        }
    }
    links
}

#[test]
fn each_link_carries_what_is_documented() {
    for hosts in layouts(5).filter(|hosts| hosts.count() > 1) {
        for (algorithm, collective, root) in hierarchical_cases(&hosts) {
            let schedule = algorithm.schedule(collective, &hosts, root).unwrap();
            let (whole, others) = (schedule.outline.pieces, hosts.count() - 1);
            for (host, link) in traffic(&schedule).into_iter().enumerate() {
                let (here, has_root) = (hosts.members(host).len(), hosts.host_of(root) == host);
                let elsewhere = hosts.ranks() - here;
                let expected = match (algorithm, collective) {
                    (Hierarchical, AllReduce) => {
                        assert_eq!(whole % hosts.count(), 0);
                        [2 * others * whole / hosts.count(); 2]
                    }
                    (Hierarchical, Broadcast) if has_root => [whole, 0],
                    (Hierarchical, Broadcast) => [whole - whole / others, whole],
                    (Hierarchical, Reduce) if others > 1 => [whole; 2],
                    (_, AllReduce) => [others; 2],
                    (_, Broadcast | SendRecv) if has_root => [others, 0],
                    (_, Broadcast | SendRecv) => [0, 1],
                    (_, Reduce) if has_root => [0, others * whole],
                    (_, Reduce) => [whole, 0],
                    (_, ReduceScatter) => [elsewhere, others * here],
                    (_, AllGather) => [others * here, elsewhere],
                    (_, Gather) if has_root => [0, elsewhere],
                    (_, Gather) => [here, 0],
                    (_, Scatter) if has_root => [elsewhere, 0],
                    (_, Scatter) => [0, here],
                    _ => [here * elsewhere; 2],
                };
                assert_eq!(link, expected, "{algorithm} {collective}, host {host} of {hosts:?}");
            }
        }
    }
}

#[test]
fn every_message_between_hosts_has_a_stage_to_arrive_but_in_the_small_all_reduce() {
    let hosts = hosts("abcabba");
    for (algorithm, collective, root) in hierarchical_cases(&hosts) {
        let shares = algorithm.schedule(collective, &hosts, root).unwrap().shares;
        let lag = usize::from((algorithm, collective) != (HierarchicalSmall, AllReduce));
        let pairs = (0..shares.len()).flat_map(|from| (0..shares.len()).map(move |to| (from, to)));
        for (from, to) in pairs.filter(|&(from, to)| !hosts.are_together(from, to)) {
            let sends = shares[from].steps.iter().filter(|it| it.receivers().any(|it| it == to));
            let receives = shares[to].steps.iter().filter(|it| it.senders().any(|it| it == from));
            let is_lagged = sends.map(|it| it.stage + lag).eq(receives.map(|it| it.stage));
            assert!(is_lagged, "{algorithm} {collective}, from {from} to {to}");
        }
    }
}

#[test]
fn one_rank_of_4096_is_lowered_from_the_shares_of_its_own_host() {
    let (hosts, rank) = (Hosts::new((0..4096).map(|rank| rank / 8)), 2731);
    let lowering =
        Lowering { lend_input: true, lend_output: true, in_place: true, ..Lowering::default() };
    for (algorithm, collective, root) in hierarchical_cases(&hosts) {
        let outline = algorithm.outline(collective, &hosts, root).unwrap();
        let built = RefCell::new(Vec::new());
        let share_of = |peer| {
            built.borrow_mut().push(peer);
            algorithm.share(&outline, &hosts, peer)
        };
        let program = lowering.lower(&outline, rank, share_of, |to| !hosts.are_together(rank, to));
        let built = built.into_inner();
        assert!(built.len() <= 8 && built.iter().all(|&peer| hosts.are_together(rank, peer)));
        assert!(program.slots <= outline.slots, "{algorithm} {collective}");
    }
}
