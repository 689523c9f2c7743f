//! The shapes of the Programs that speed depends on.

use unisono_schedule::{Algorithm, Instruction, Move, Payload, Program, Site};
use unisono_types::Collective::AllReduce;

use crate::job::{Job, Mode};
use crate::layouts::hosts;

fn all_reduce_programs(algorithm: Algorithm, mode: Mode) -> impl Iterator<Item = Program> {
    let job = move |ranks, in_place| Job::all_reduce(algorithm, ranks, mode.lowering(in_place));
    (2..=16).flat_map(move |ranks| [job(ranks, false), job(ranks, true)]).flat_map(|it| it.programs)
}

fn moves_in_each_phase(program: &Program) -> Vec<usize> {
    program.phases().iter().map(|phase| phase.moves.len()).collect()
}

#[test]
fn a_two_phase_all_reduce_in_which_peers_write_is_one_move_between_two_handshakes() {
    for program in all_reduce_programs(Algorithm::TwoPhase, Mode::PeersWrite) {
        assert_eq!(moves_in_each_phase(&program), [0, 1, 0], "{program:?}");
        assert_eq!((program.slots, program.flush.len()), (0, 0), "{program:?}");
    }
}

#[test]
fn a_one_phase_all_reduce_in_packets_sends_once_and_folds_once() {
    for program in all_reduce_programs(Algorithm::OnePhase, Mode::Packets) {
        assert_eq!(moves_in_each_phase(&program), [1, 1], "{program:?}");
        assert_eq!((program.slots, program.flush.len()), (0, 0), "{program:?}");
    }
}

fn hierarchical_all_reduce(layout: &str, in_place: bool) -> Vec<Program> {
    let schedule = Algorithm::Hierarchical.schedule(AllReduce, &hosts(layout), 0).unwrap();
    Job::lower(&schedule, |_| Mode::Lending.lowering(in_place)).programs
}

#[test]
fn ranks_alone_on_their_hosts_send_from_the_input_and_receive_into_the_output() {
    for program in [false, true].into_iter().flat_map(|it| hierarchical_all_reduce("abcd", it)) {
        let mut moves = [0; 3];
        for instruction in &program.instructions {
            let Instruction::Move(movement @ Move { sources, targets, stage, .. }) = instruction
            else {
                continue;
            };
            moves[*stage] += 1;
            let is_direct = match (stage, sources[0].site, targets[0].site) {
                (0, Site::Chunk(_), Site::Outbound(_)) | (2, Site::Inbound(_), Site::Chunk(_)) => {
                    movement.is_copy() && targets.len() == 1
                }
                _ => *stage == 1 && movement.completes,
            };
            assert!(is_direct, "{movement:?}");
        }
        assert_eq!((moves, program.slots), ([3, 1, 3], 0), "{program:?}");
    }
}

#[test]
fn a_hierarchical_all_reduce_that_may_lend_stages_nothing_even_in_place() {
    for program in [false, true].into_iter().flat_map(|it| hierarchical_all_reduce("aabbbc", it)) {
        let is_staged = program.outbound.iter().any(|it| matches!(it.payload, Payload::Slot(_)));
        assert!(!is_staged, "{program:?}");
    }
}
