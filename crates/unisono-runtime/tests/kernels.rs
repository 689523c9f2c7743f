//! The kernels compile, with no GPU present.

use unisono_device::kernel::{Specialty, Table, compile_all, compile_specialised};
use unisono_schedule::{Algorithm, Lowering};
use unisono_transport::Station;
use unisono_types::{Collective, DataType, Hosts, Operator};

#[test]
fn every_kernel_compiles_for_the_oldest_and_a_recent_architecture() {
    if lacks_nvrtc() {
        return;
    }
    for architecture in [(9, 0), (7, 5)] {
        let images = compile_all(architecture, Station::DEVICE_LAYOUT)
            .unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(images.len(), DataType::ALL.len() + 3);
        assert!(images.iter().all(|image| image.starts_with(b"\x7fELF")));
    }
}

#[test]
fn kernels_specialised_to_each_kind_of_program_compile() {
    if lacks_nvrtc() {
        return;
    }
    let staged = Lowering::default();
    let packets = Lowering { packets: true, ..staged };
    let direct = Lowering { peers_write: true, lend_input: true, lend_output: true, ..staged };
    let scaled = Lowering { premultiplied: true, ..packets };
    for (algorithm, collective, ranks, lowering, element) in [
        (Algorithm::OnePhase, Collective::AllReduce, 1, staged, DataType::F64),
        (Algorithm::OnePhase, Collective::AllReduce, 2, packets, DataType::F32),
        (Algorithm::OnePhase, Collective::AllReduce, 8, packets, DataType::F32),
        (Algorithm::TwoPhase, Collective::AllReduce, 8, direct, DataType::F32),
        (Algorithm::TwoPhase, Collective::AllReduce, 4, staged, DataType::Bf16),
        (Algorithm::OnePhase, Collective::AllToAll, 3, direct, DataType::U8),
        (Algorithm::Tree, Collective::Reduce, 5, scaled, DataType::F8E4M3),
    ] {
        let hosts = Hosts::single(ranks);
        let outline = algorithm.outline(collective, &hosts, 0).unwrap();
        let program = lowering.lower(
            &outline,
            ranks / 3,
            |rank| algorithm.share(&outline, &hosts, rank),
            |_| false,
        );
        let table = Table::new(&program, element.accumulator() != element).unwrap();
        let specialty = Specialty {
            element,
            operator: Operator::Sum,
            ranks,
            flush: 0,
            is_one_round: lowering == direct,
        };
        let image = compile_specialised(&table, specialty, (9, 0), Station::DEVICE_LAYOUT)
            .unwrap_or_else(|error| panic!("{algorithm} {collective}: {error}"));
        assert!(image.starts_with(b"\x7fELF"));
    }
}

fn lacks_nvrtc() -> bool {
    let Err(missing) = unisono_device::nvrtc_info() else { return false };
    unisono_stand_ins::skip(format_args!("it needs NVRTC: {missing}"));
    true
}
