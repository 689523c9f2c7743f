//! The shapes of the Programs that speed depends on.

use unisono_schedule::{Algorithm, Program};

use crate::job::{Job, Mode};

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
