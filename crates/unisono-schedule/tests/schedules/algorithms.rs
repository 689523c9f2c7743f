//! Every built-in algorithm is right, and tells the truth about itself.

use std::collections::HashMap;

use unisono_schedule::{Algorithm, Form, Operand, Schedule, verify};
use unisono_types::Collective::{self, *};
use unisono_types::{ErrorKind, Hosts};

use crate::{cases, rebuilt};

fn only_partial_results_travel_wide(schedule: &Schedule) -> bool {
    schedule.shares.iter().flat_map(|share| &share.steps).all(|step| {
        let sends_wide = step.targets.iter().any(|to| matches!(to, Operand::Peer(_, Form::Wide)));
        let copies_a_chunk = matches!(step.sources[..], [Operand::Chunk(_)]);
        !(sends_wide && (copies_a_chunk || step.completes))
    })
}

fn check_all(ranks: usize) {
    let mut ordered_for_every_root = HashMap::new();
    for (algorithm, collective, root) in cases(ranks) {
        let name = format!("{algorithm} {collective} on {ranks} ranks, root {root}");
        let schedule = algorithm.schedule(collective, &Hosts::single(ranks), root).unwrap();
        let verdict = verify(&schedule).unwrap_or_else(|violation| panic!("{name}: {violation}"));
        assert_eq!((verdict.out_of_place, verdict.in_place), (Ok(()), Ok(())), "{name}");
        assert!(verdict.variable_counts, "{name}");
        assert_eq!(verdict.roundings, usize::from(collective.reduces()), "{name}");
        assert_eq!(schedule.outline, rebuilt(&schedule, || 0).outline, "{name}");
        assert!(only_partial_results_travel_wide(&schedule), "{name}");
        *ordered_for_every_root.entry((algorithm, collective)).or_insert(true) &= verdict.ordered;
    }
    for ((algorithm, collective), ordered) in ordered_for_every_root {
        let claimed = algorithm.is_ordered(collective, &Hosts::single(ranks));
        assert_eq!(claimed, ordered, "{algorithm} {collective} on {ranks} ranks");
    }
}

#[test]
fn all_are_right_on_1_to_17_ranks() {
    (1..=17).for_each(check_all);
}

#[test]
fn all_are_right_on_larger_jobs() {
    [24, 31, 32, 33, 64, 100, 128].into_iter().for_each(check_all);
}

#[test]
fn the_verifier_copes_with_512_ranks() {
    for (algorithm, ordered) in [(Algorithm::TwoPhase, true), (Algorithm::Ring, false)] {
        let verdict =
            verify(&algorithm.schedule(AllReduce, &Hosts::single(512), 0).unwrap()).unwrap();
        assert_eq!(verdict.ordered, ordered);
    }
}

#[test]
fn one_rank_of_4096_is_planned_alone() {
    let hosts = Hosts::single(4096);
    for (algorithm, collective, root) in cases(4096) {
        let outline = algorithm.outline(collective, &hosts, root).unwrap();
        let slots =
            [0, 1, 2731, 4095].map(|rank| algorithm.share(&outline, &hosts, rank).slots(|_| false));
        assert!(slots.iter().all(|&slots| slots <= outline.slots), "{algorithm} {collective}");
    }
}

#[test]
fn bandwidth_optimal_all_reduces_send_two_chunks_for_each_peer() {
    for algorithm in [Algorithm::TwoPhase, Algorithm::Ring, Algorithm::HalvingDoubling] {
        for ranks in 2..=17 {
            for share in algorithm.schedule(AllReduce, &Hosts::single(ranks), 0).unwrap().shares {
                let sent = share.steps.iter().flat_map(|step| step.receivers()).count();
                assert_eq!(sent, 2 * (ranks - 1), "{algorithm} on {ranks} ranks");
            }
        }
    }
}

#[test]
fn impossible_calls_are_refused_with_the_cause() {
    let refusal = |algorithm: Algorithm, collective: Collective, ranks, root| {
        algorithm.outline(collective, &Hosts::single(ranks), root).unwrap_err()
    };
    let unsupported = refusal(Algorithm::Tree, AllGather, 4, 0);
    assert_eq!(unsupported.kind(), ErrorKind::Unsupported);
    assert_eq!(
        unsupported.to_string(),
        "the tree algorithm has no all-gather; choose from one-phase, ring, halving-doubling, \
         hierarchical, hierarchical-small"
    );
    for (collective, ranks, root, message) in [
        (AllReduce, 0, 0, "a schedule has 1 to 131072 ranks, not 0"),
        (SendRecv, 3, 0, "a send-recv has 2 ranks, not 3"),
        (Reduce, 3, 3, "root 3 is not one of the 3 ranks"),
        (AllGather, 3, 1, "all-gather has no root, so root must be 0, not 1"),
    ] {
        assert_eq!(refusal(Algorithm::OnePhase, collective, ranks, root).to_string(), message);
    }
}
