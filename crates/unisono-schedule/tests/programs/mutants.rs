//! The checker rejects Programs with one thing wrong.

use fastrand::Rng;
use unisono_schedule::Algorithm::{self, OnePhase, RecursiveDoubling, TwoPhase};
use unisono_schedule::{Buffer, Chunk, Instruction, Lowering, Move, Payload, Program, Site};

use crate::fault::Kind;
use crate::job::{Executor, Job, Mode};
use crate::model::check;
use crate::tiling::Tiling;

const TRIALS: usize = 40;

fn fault_of(job: &Job, executor: Executor) -> Option<Kind> {
    check(job, &job.phases(executor), Tiling::ONE_ROUND).err().map(|fault| fault.kind)
}

/// Mutates a random rank of sound all-reduces. Both executors must then show one of `kinds`.
#[track_caller]
fn assert_caught(
    algorithm: Algorithm,
    lowering: Lowering,
    kinds: &[Kind],
    mutate: impl Fn(&mut Program, &mut Rng),
) {
    let mut rng = Rng::with_seed(2);
    for _ in 0..TRIALS {
        let ranks = rng.usize(2..=9);
        let rank = rng.usize(..ranks);
        let mut job = Job::all_reduce(algorithm, ranks, lowering);
        assert_eq!(Executor::ALL.map(|executor| fault_of(&job, executor)), [None; 2]);
        mutate(&mut job.programs[rank], &mut rng);
        for executor in Executor::ALL {
            let found = fault_of(&job, executor);
            assert!(
                found.is_some_and(|kind| kinds.contains(&kind)),
                "{found:?} for rank {rank} of {ranks}, {algorithm}, {executor:?}, {lowering:?}"
            );
        }
    }
}

fn moves(program: &mut Program) -> impl Iterator<Item = &mut Move> {
    program.instructions.iter_mut().filter_map(|instruction| match instruction {
        Instruction::Move(movement) => Some(movement),
        _ => None,
    })
}

#[test]
fn a_dropped_flush_races_with_the_caller() {
    for (algorithm, in_place) in [(OnePhase, false), (TwoPhase, false), (TwoPhase, true)] {
        assert_caught(
            algorithm,
            Mode::Lending.lowering(in_place),
            &[Kind::Race],
            |program, rng| {
                program.flush.remove(rng.usize(..program.flush.len()));
            },
        );
    }
}

#[test]
fn lending_an_input_that_the_result_overwrites_is_a_race() {
    assert_caught(OnePhase, Mode::Lending.lowering(true), &[Kind::Race], |program, rng| {
        let message = rng.choice(&mut program.outbound).unwrap();
        assert!(matches!(message.payload, Payload::Slot(_)));
        message.payload = Payload::Lent(Chunk { buffer: Buffer::Input, index: 0 });
        program.flush.push(message.peer);
    });
}

#[test]
fn lending_what_peers_cannot_reach_trespasses() {
    assert_caught(OnePhase, Mode::Staged.lowering(false), &[Kind::Trespass], |program, rng| {
        let message = rng.choice(&mut program.outbound).unwrap();
        message.payload = Payload::Lent(message.extent);
        program.flush.push(message.peer);
    });
}

#[test]
fn a_signal_before_its_move_is_caught() {
    for mode in Mode::ALL {
        // A reader that comes too early may also find nothing at all.
        assert_caught(TwoPhase, mode.lowering(false), &[Kind::Race, Kind::Data], |program, _| {
            let is_fold = |it: &Instruction| matches!(it, Instruction::Move(it) if it.completes);
            let fold = program.instructions.iter().position(is_fold).unwrap();
            assert!(matches!(program.instructions[fold + 1], Instruction::Signal(_)));
            program.instructions.swap(fold, fold + 1);
        });
    }
}

#[test]
fn a_dropped_wait_is_caught() {
    for (&algorithm, mode) in Algorithm::ALL.iter().flat_map(|it| Mode::ALL.map(|mode| (it, mode)))
    {
        assert_caught(algorithm, mode.lowering(true), &[Kind::Message, Kind::Race], |it, rng| {
            let wait = Instruction::Wait(rng.usize(..it.inbound.len()));
            it.instructions.retain(|instruction| *instruction != wait);
        });
    }
}

#[test]
fn returning_before_a_put_has_landed_is_a_race() {
    assert_caught(TwoPhase, Mode::PeersWrite.lowering(false), &[Kind::Race], |program, rng| {
        let inbound = program.inbound.iter().enumerate();
        let puts: Vec<_> = inbound.filter(|(_, it)| it.payload == Payload::Filled).collect();
        let wait = Instruction::Wait(rng.choice(puts).unwrap().0);
        program.instructions.retain(|instruction| *instruction != wait);
    });
}

#[test]
fn waiting_for_results_before_contributing_deadlocks() {
    for mode in Mode::ALL {
        assert_caught(TwoPhase, mode.lowering(false), &[Kind::Deadlock], |program, _| {
            program.instructions.sort_by_key(|it| !matches!(it, Instruction::Wait(_)));
        });
    }
}

#[test]
fn scaling_by_the_wrong_rank_or_by_none_is_caught() {
    let lowering = Lowering { premultiplied: true, ..Mode::Lending.lowering(false) };
    assert_caught(TwoPhase, lowering, &[Kind::Data], |program, rng| {
        let sources: Vec<_> = moves(program).flat_map(|it| &mut it.sources).collect();
        rng.choice(sources).unwrap().scaled ^= true;
    });
}

#[test]
fn ends_that_disagree_on_the_width_are_caught() {
    assert_caught(OnePhase, Mode::Packets.lowering(false), &[Kind::Message], |program, rng| {
        rng.choice(&mut program.outbound).unwrap().payload = Payload::Packets { wide: true };
    });
}

#[test]
fn staging_beyond_the_outline_trespasses() {
    let lowering = Mode::Staged.lowering(false);
    assert_caught(TwoPhase, lowering, &[Kind::Trespass], |program, _| program.slots += 1);
    assert_caught(TwoPhase, lowering, &[Kind::Trespass], |program, _| program.slots -= 1);
}

#[test]
fn dependent_moves_in_one_phase_race() {
    let mut job = Job::all_reduce(RecursiveDoubling, 2, Mode::Staged.lowering(false));
    let program = &mut job.programs[0];
    let mut copy = moves(program).last().unwrap().clone();
    assert!(matches!(copy.targets[..], [target] if matches!(target.site, Site::Chunk(_))));
    (copy.sources, copy.completes) = (copy.targets.clone(), false);
    program.instructions.push(Instruction::Move(copy));
    assert_eq!(fault_of(&job, Executor::Gpu), None);

    let mut phases = job.phases(Executor::Gpu);
    let last = phases[0].pop().unwrap();
    phases[0].last_mut().unwrap().moves.extend(last.moves);
    assert_eq!(check(&job, &phases, Tiling::ONE_ROUND).unwrap_err().kind, Kind::Race);
}
