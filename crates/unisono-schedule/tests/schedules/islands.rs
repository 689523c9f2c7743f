//! Gateways with unlike links, and the calls that an island's library may perform.

use fastrand::Rng;
use unisono_schedule::Algorithm::Hierarchical;
use unisono_schedule::{Buffer, Delegation, IslandStep, Operand, Schedule, verify};
use unisono_types::Collective::*;
use unisono_types::{Hosts, Rank};

use crate::cases;
use crate::interpreter::{Call, interpret};
use crate::layouts::{HIERARCHIES, hosts};

fn with_speeds(letters: &str, speeds: &[u64]) -> Hosts {
    hosts(letters).with_link_speeds(|rank| speeds[rank]).with_libraries()
}

fn layouts() -> [Hosts; 7] {
    [
        hosts("a").with_libraries(),
        hosts("aaa").with_libraries(),
        hosts("abcabba").with_libraries(),
        with_speeds("aaaa", &[1, 0, 5, 2]),
        with_speeds("ababa", &[100, 100, 50, 50, 0]),
        with_speeds("abcabcab", &[0, 10, 3, 7, 400, 3, 0, 25]),
        with_speeds("aaaaaaabc", &[9, 1, 1, 1, 1, 1, 1, 0, 5]),
    ]
}

fn schedules() -> impl Iterator<Item = Schedule> {
    layouts().into_iter().flat_map(|hosts| {
        let cases = cases(hosts.ranks()).into_iter().filter(|it| HIERARCHIES.contains(&it.0));
        cases.map(move |(algorithm, collective, root)| {
            algorithm.schedule(collective, &hosts, root).unwrap()
        })
    })
}

fn delegation(schedule: &Schedule, rank: Rank, library_reduces: bool) -> Delegation {
    let is_member = |peer| schedule.hosts.are_together(rank, peer);
    Delegation::new(&schedule.outline, (rank, &schedule.shares[rank]), is_member, library_reduces)
}

#[test]
fn every_collective_is_right_on_any_islands_with_any_links() {
    let mut rng = Rng::with_seed(6);
    for schedule in schedules() {
        let name = format!("{:?}, {:?}", schedule.outline, schedule.hosts);
        let verdict = verify(&schedule).unwrap_or_else(|why| panic!("{name}: {why}"));
        assert_eq!((verdict.out_of_place, verdict.in_place), (Ok(()), Ok(())), "{name}");
        let call = Call { in_place: true, variable_counts: true, fold: None };
        assert_eq!(interpret(&schedule, call, &mut rng), Ok(()), "{name}");
    }
}

#[test]
fn gateways_carry_an_all_reduce_by_the_speed_of_their_links() {
    let islands = with_speeds("ababa", &[1000, 1000, 500, 500, 0]);
    let schedule = Hierarchical.schedule(AllReduce, &islands, 0).unwrap();
    let sent = |rank: Rank| {
        let receivers = schedule.shares[rank].steps.iter().flat_map(|step| step.receivers());
        receivers.filter(|&to| !islands.are_together(rank, to)).count()
    };
    assert_eq!((schedule.outline.pieces, [0, 1, 2, 3, 4].map(sent)), (6, [4, 4, 2, 2, 0]));
}

#[test]
fn members_give_their_library_the_same_calls_in_the_same_order() {
    for schedule in schedules() {
        for members in (0..schedule.hosts.count()).map(|it| schedule.hosts.members(it)) {
            let all: Vec<_> = members.iter().map(|&it| delegation(&schedule, it, true)).collect();
            let calls = |it: &Delegation| {
                let reductions: Vec<_> =
                    it.reductions.iter().map(|it| (it.root, it.chunk)).collect();
                (reductions, it.broadcasts.clone())
            };
            assert!(all.iter().all(|it| calls(it) == calls(&all[0])), "{schedule:?}");
            let count = |seat: usize, peer, is_sent| {
                let messages = all[seat].messages(members[seat], members);
                messages.filter(|it| (it.0, it.1) == (peer, is_sent)).count()
            };
            for (from, to) in (0..all.len()).flat_map(|it| (0..all.len()).map(move |to| (it, to))) {
                assert_eq!(count(from, members[to], true), count(to, members[from], false));
            }
        }
    }
}

/// But for a reduce, whose gateways pass the root what is on the host already.
#[test]
fn no_data_moves_within_an_island_but_through_its_library() {
    for schedule in schedules().filter(|it| it.outline.collective != Reduce) {
        for (rank, reduces) in (0..schedule.outline.ranks).flat_map(|it| [(it, false), (it, true)])
        {
            let split = delegation(&schedule, rank, reduces);
            let operands =
                split.relay.steps.iter().flat_map(|it| it.sources.iter().chain(&it.targets));
            let mut peers = operands.filter_map(Operand::peer);
            assert!(peers.all(|peer| !schedule.hosts.are_together(rank, peer)), "{split:?}");
        }
    }
}

#[test]
fn a_rank_that_is_no_gateway_copies_nothing_to_the_host() {
    let islands = with_speeds("aaabb", &[1, 1, 0, 1, 1]);
    let schedule = Hierarchical.schedule(AllReduce, &islands, 0).unwrap();
    assert!(delegation(&schedule, 2, true).mirror.is_empty());
    let mirrored = |reduces, buffer| {
        delegation(&schedule, 0, reduces)
            .mirror
            .iter()
            .filter(|it| it.name.buffer == buffer)
            .count()
    };
    // Of four pieces it has two: their sums, or else all three members' inputs.
    assert_eq!([mirrored(true, Buffer::Input), mirrored(true, Buffer::Output)], [2, 2]);
    assert_eq!(mirrored(false, Buffer::Input), 6);
}

#[test]
fn any_wrong_mark_is_refused() {
    let islands = hosts("abaab");
    let calls = (0..5).flat_map(|root| [IslandStep::Reduce(root), IslandStep::Broadcast(root)]);
    let marks: Vec<_> = calls.chain([IslandStep::Transfer]).map(Some).chain([None]).collect();
    for collective in [AllReduce, Reduce, Broadcast, AllGather, ReduceScatter, AllToAll] {
        let right = Hierarchical.schedule(collective, &islands, 0).unwrap();
        for rank in 0..5 {
            for (index, step) in right.shares[rank].steps.iter().enumerate() {
                for &mark in marks.iter().filter(|&&mark| mark != step.island) {
                    let mut wrong = right.clone();
                    wrong.shares[rank].steps[index].island = mark;
                    let message =
                        verify(&wrong).err().map(|why| why.to_string()).unwrap_or_default();
                    assert!(message.contains("island"), "{collective}, {step:?} as {mark:?}");
                }
            }
        }
    }
}
