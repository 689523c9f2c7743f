//! The verifier rejects damaged schedules, and whatever it says of the rest is true on numbers.

use fastrand::Rng;
use unisono_schedule::{Buffer, Chunk, Form, Operand, Outline, Schedule, Step, Verdict, verify};
use unisono_types::{Collective, Hosts};

use crate::interpreter::{Call, Fold, interpret};
use crate::layouts::hosts;
use crate::{cases, rebuilt};

#[derive(Clone, Copy, Debug)]
enum Mutation {
    Drop,
    Duplicate,
    Swap,
    Chunk,
    Peer,
    Form,
    Lane,
    After,
    Completes,
    Extent,
}

const MUTATIONS: [Mutation; 10] = {
    use Mutation::*;
    [Drop, Duplicate, Swap, Chunk, Peer, Form, Lane, After, Completes, Extent]
};

impl Mutation {
    fn apply(self, schedule: &mut Schedule, rng: &mut Rng) -> Option<()> {
        let Outline { ranks, pieces, .. } = schedule.outline;
        let rank = rng.usize(..ranks);
        let buffer = rng.choice([Buffer::Input, Buffer::Output])?;
        let chunks = schedule.outline.segments(rank, buffer) * pieces;
        let chunk = Chunk { buffer, index: rng.usize(..chunks.max(1)) };
        let form = rng.choice([Form::Plain, Form::Wide, Form::Rounded])?;
        let peer = rng.usize(..ranks);
        let steps = &mut schedule.shares[rank].steps;
        let (index, other) = (rng.choice(0..steps.len())?, rng.usize(..steps.len()));
        let Step { sources, targets, extent, completes, lane, after, .. } = &mut steps[index];
        let operand = rng.choice(sources.iter_mut().chain(targets).collect::<Vec<_>>())?;
        match (self, operand) {
            (Self::Chunk, Operand::Chunk(old)) => *old = chunk,
            (Self::Chunk, Operand::Scratch(old, _)) => *old = rng.usize(..3),
            (Self::Peer, Operand::Peer(old, _)) => *old = peer,
            (Self::Form, Operand::Peer(_, old) | Operand::Scratch(_, old)) => *old = form,
            (Self::Chunk | Self::Peer | Self::Form, _) => return None,
            (Self::Lane, _) => *lane = rng.usize(..4),
            (Self::After, _) if after.is_empty() => after.push(other),
            (Self::After, _) => _ = after.remove(rng.usize(..after.len())),
            (Self::Completes, _) => *completes ^= true,
            (Self::Extent, _) => *extent = chunk,
            (Self::Drop, _) => _ = steps.remove(index),
            (Self::Swap, _) => steps.swap(index, other),
            (Self::Duplicate, _) => steps.insert(other, steps[index].clone()),
        }
        Some(())
    }
}

/// Runs `schedule` in every way that `verdict` allows.
fn confirm(schedule: &Schedule, verdict: &Verdict, rng: &mut Rng) -> Result<(), String> {
    for (in_place, allowed) in [(false, &verdict.out_of_place), (true, &verdict.in_place)] {
        // In place, an all-to-all's segments must pair up in length.
        let pairs_up = in_place && schedule.outline.collective == Collective::AllToAll;
        let variable_counts = verdict.variable_counts && !pairs_up;
        let fold = verdict.ordered.then_some(Fold::Ordered);
        let call = Call { in_place, variable_counts, fold };
        for _interleaving in (0..3).filter(|_| allowed.is_ok()) {
            interpret(schedule, call, rng).map_err(|why| format!("{why}, in {call:?}"))?;
        }
    }
    Ok(())
}

/// The built-in schedules, as they are and spread over three lanes at random.
fn originals(hosts: &Hosts, rng: &mut Rng) -> Vec<Schedule> {
    let both = |(algorithm, collective, root): (unisono_schedule::Algorithm, _, _)| {
        let schedule = algorithm.schedule(collective, hosts, root).unwrap();
        [rebuilt(&schedule, || rng.usize(..3)), schedule]
    };
    cases(hosts.ranks()).into_iter().flat_map(both).collect()
}

#[test]
fn the_algorithms_are_right_on_numbers_in_any_lanes() {
    let mut rng = Rng::with_seed(1);
    for hosts in (1..=7).map(Hosts::single).chain(["ab", "abab", "abcba"].map(hosts)) {
        for schedule in originals(&hosts, &mut rng) {
            let verdict = verify(&schedule).unwrap();
            assert_eq!((&verdict.out_of_place, &verdict.in_place), (&Ok(()), &Ok(())));
            assert_eq!(confirm(&schedule, &verdict, &mut rng), Ok(()), "{schedule:?}");
        }
    }
}

#[test]
fn mutants_are_rejected_unless_they_are_still_right() {
    let mut rng = Rng::with_seed(2);
    let layouts = (1..=5).map(Hosts::single).chain([hosts("abcb")]);
    let mut schedules: Vec<_> = layouts.flat_map(|hosts| originals(&hosts, &mut rng)).collect();
    // Loose bounds, so that no mutant is rejected merely for needing more room.
    for Schedule { outline, .. } in &mut schedules {
        *outline = Outline { slots: 99, messages_per_pair: 99, wide: true, ..*outline };
    }
    let mut survivors = 0;
    for mutation in MUTATIONS {
        let (mut rejected, mut shown_wrong) = (0, 0);
        for original in schedules.iter().cycle().take(6 * schedules.len()) {
            let mut mutant = original.clone();
            for _ in 0..rng.choice([1, 1, 1, 2]).unwrap() {
                mutation.apply(&mut mutant, &mut rng);
            }
            match verify(&mutant) {
                _ if mutant == *original => {}
                Ok(verdict) => {
                    survivors += 1;
                    let outcome = confirm(&mutant, &verdict, &mut rng);
                    assert_eq!(outcome, Ok(()), "{mutation:?} made {mutant:?}");
                }
                Err(_) => {
                    rejected += 1;
                    let call = Call { in_place: false, variable_counts: false, fold: None };
                    shown_wrong += usize::from(interpret(&mutant, call, &mut rng).is_err());
                }
            }
        }
        // The interpreter's approval means something only if it can see this kind of damage.
        assert!(shown_wrong >= 10, "{mutation:?}: {rejected} rejected, {shown_wrong} shown wrong");
    }
    assert!(survivors >= 1000, "only {survivors} mutants put the verdicts to the test");
}
