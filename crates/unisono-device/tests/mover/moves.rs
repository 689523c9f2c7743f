//! Copies and folds give the bits that the host gives.

use unisono_device::kernel::{MAX_MOVE_BLOCKS, MAX_MOVE_OPERANDS};
use unisono_types::DataType::{self, Bf16, F32, U8, U32};
use unisono_types::Operator;

use super::proxy::with_mover;
use super::script::Side::{Device, Pinned};
use super::script::{Place, Reduction, Script};

/// Elements of any type that are enough to be shared between blocks.
const LONG: usize = 50_003;

#[derive(Clone, Copy, Default)]
struct Variety {
    widths: bool,
    alignments: bool,
}

/// New operands on random sides, of which some are scaled.
fn operands(
    script: &mut Script,
    data_type: DataType,
    len: usize,
    count: usize,
    variety: Variety,
) -> Vec<Place> {
    let operand = |_| {
        let choice = script.random() as usize;
        let (wide, scaled) = (variety.widths && choice & 1 != 0, choice & 2 != 0);
        let side = if choice & 4 == 0 { Device } else { Pinned };
        let shift = if variety.alignments { choice / 8 % 16 } else { 0 };
        let stored = if wide { data_type.accumulator() } else { data_type };
        Place { wide, scaled, ..script.buffer(side, shift, stored, len) }
    };
    (0..count).map(operand).collect()
}

#[test]
fn every_type_and_operator_gives_the_hosts_bits() {
    with_mover(|caller, proxy| {
        for &data_type in DataType::ALL {
            let mut script = Script::default();
            for &operator in Operator::ALL.iter().filter(|operator| operator.accepts(data_type)) {
                for (len, sources, widths, ranks, completes) in [
                    (1001, 1, false, 1, true),
                    (1001, 3, false, 3, true),
                    (1001, 5, true, 8, true),
                    (1001, 2, true, 300, false),
                    (LONG, 2, operator as u8 % 2 == 1, 300, true),
                ] {
                    let variety = Variety { widths, alignments: false };
                    let sources = operands(&mut script, data_type, len, sources, variety);
                    let mut targets = operands(&mut script, data_type, len, 2, variety);
                    targets.push(sources[0]);
                    let scalar = script.element(data_type);
                    let reduction = Reduction { data_type, operator, ranks, scalar, completes };
                    script.fold(reduction, &sources, &targets, len);
                }
            }
            script.run(caller, proxy, 8)?;
        }
        Ok(())
    });
}

#[test]
fn copies_take_any_length_and_alignment() {
    with_mover(|caller, proxy| {
        let mut script = Script::default();
        let mut copy = |from, to, bytes| {
            for (here, there) in [(Device, Pinned), (Pinned, Device)] {
                let source = script.buffer(here, from, U8, bytes);
                let targets =
                    [script.buffer(there, to, U8, bytes), script.buffer(here, 0, U8, bytes)];
                script.copy(source, &targets, bytes);
            }
        };
        for shifts in 0..256 {
            for bytes in [0, 1, 8, 16, 17, 100] {
                copy(shifts / 16, shifts % 16, bytes);
            }
        }
        for (from, to) in [(0, 0), (5, 5), (0, 6), (13, 0)] {
            for bytes in [32 << 10, (32 << 10) + 1, (1 << 20) + 3] {
                copy(from, to, bytes);
            }
        }
        script.run(caller, proxy, MAX_MOVE_BLOCKS)
    });
}

#[test]
fn folds_take_any_length_and_alignment() {
    with_mover(|caller, proxy| {
        let mut script = Script::default();
        for &data_type in DataType::ALL {
            for (len, widths) in (0..40).chain([LONG]).flat_map(|len| [(len, false), (len, true)]) {
                let variety = Variety { widths, alignments: true };
                let sources = operands(&mut script, data_type, len, 3, variety);
                let other = operands(&mut script, data_type, len, 1, variety)[0];
                script.fold(Reduction::sum(data_type), &sources, &[sources[1], other], len);
            }
        }
        script.run(caller, proxy, 3)
    });
}

#[test]
fn a_move_takes_thousands_of_operands() {
    with_mover(|caller, proxy| {
        let mut script = Script::default();
        let most = MAX_MOVE_OPERANDS;
        // Around the longest command that one poll fetches, alone and shared between blocks.
        let edge = (24..30).flat_map(|sources| [(sources, 1, 33), (sources, 1, LONG / 5)]);
        for (sources, targets, len) in edge.chain([(most, most, 33); 3]).chain([(1, most, 1)]) {
            let variety = Variety { widths: false, alignments: true };
            let sources = operands(&mut script, U32, len, sources, variety);
            let targets = operands(&mut script, U32, len, targets, variety);
            script.fold(Reduction::sum(U32), &sources, &targets, len);
        }
        let source = script.buffer(Pinned, 0, U8, 70);
        let targets = operands(&mut script, U8, 70, most, Variety::default());
        script.copy(source, &targets, 70);
        script.run(caller, proxy, 4)
    });
}

#[test]
fn a_move_sees_the_results_of_those_before_it() {
    with_mover(|caller, proxy| {
        for (blocks, len) in [(1, LONG), (7, 100), (7, LONG), (MAX_MOVE_BLOCKS, 4 * LONG)] {
            let mut script = Script::default();
            for side in [Device, Pinned] {
                let mut input = script.buffer(Pinned, 0, Bf16, len);
                let wide = Place { wide: true, ..script.buffer(side, 0, F32, len) };
                let narrow = script.buffer(side, 0, Bf16, len);
                // Each round reads what the last wrote, and overwrites what the last read.
                for round in 0..8 {
                    let fresh = script.buffer(Device, 0, Bf16, len);
                    script.fold(Reduction::sum(Bf16), &[input, fresh], &[wide], len);
                    script.fold(Reduction::sum(Bf16), &[wide, fresh], &[narrow], len);
                    input = script.buffer(side, 2 * round, Bf16, len);
                    // Swapping the parts hands every element to another block.
                    let (head, tail) = (2 * (len / 3), 2 * (len - len / 3));
                    script.copy(narrow, &[Place { offset: input.offset + tail, ..input }], head);
                    script.copy(Place { offset: narrow.offset + head, ..narrow }, &[input], tail);
                }
            }
            script.run(caller, proxy, blocks)?;
        }
        Ok(())
    });
}

#[test]
fn moves_are_done_once_and_in_order_over_many_laps_of_the_ring() {
    with_mover(|caller, proxy| {
        let mut script = Script::default();
        let terms = operands(&mut script, U32, 16, 7, Variety::default());
        let total = Place { scaled: true, ..script.buffer(Pinned, 0, U32, 16) };
        for step in 0..10_000 {
            // An odd factor loses no bits, so the total depends on every step and on their order.
            let (operator, scalar) = (Operator::PreMulSum, script.random() | 1);
            let sources = [&[total], &terms[step % 7..]].concat();
            script.fold(
                Reduction { operator, scalar, ..Reduction::sum(U32) },
                &sources,
                &[total],
                16,
            );
        }
        script.run(caller, proxy, 2)
    });
}
