//! The kernels compile for AMD's GPUs, with HIP's compiler and no GPU present.

#[path = "frames/formats.rs"]
mod formats;

use std::process::Command;

use unisono_device::Source;
use unisono_device::kernel::primitives::compile_with_header;
use unisono_device::kernel::{
    Specialty, Table, compile_all_by, compile_coding_mover_by, compile_frame_coder_by,
    compile_specialised_by,
};
use unisono_schedule::{Algorithm, Lowering};
use unisono_transport::Station;
use unisono_types::{Collective, DataType, Error, ErrorKind, Hosts, Operator, Result};

/// The MI200 has waves of 64 lanes, and this Radeon of 32.
const WIDE: &str = "gfx90a";
const NARROW: &str = "gfx1030";

/// Gives the assembly.
fn hipcc(source: &Source<'_>, model: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in source.headers.iter().chain([&(source.name, source.text)]) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let output = Command::new("hipcc")
        .current_dir(&folder)
        .arg(format!("--offload-arch={model}"))
        .args("--cuda-device-only -S -O2 -I. -o kernel.s -DCLOCK_KHZ=25000".split(' '))
        .args(source.options.iter().filter(|option| !option.starts_with("--fmad")))
        .arg(source.name)
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(Error::new(ErrorKind::Device, String::from_utf8_lossy(&output.stderr)));
    }
    Ok(std::fs::read(folder.path().join("kernel.s")).unwrap())
}

fn lacks_hipcc() -> bool {
    let Err(missing) = Command::new("hipcc").arg("--short-version").output() else { return false };
    unisono_stand_ins::skip(format_args!("it needs Debian's hipcc and libamdhip64-dev: {missing}"));
    true
}

/// Every kernel waits, and so must sleep, and load past the cache.
#[track_caller]
fn assert_is_kernel(assembly: &[u8], lanes: usize) {
    let assembly = str::from_utf8(assembly).unwrap();
    for part in [".amdhsa_kernel run", &format!(".wavefront_size: {lanes}"), "s_sleep", " glc"] {
        assert!(assembly.contains(part), "no {part}");
    }
}

#[test]
fn every_table_driven_kernel_compiles() {
    if lacks_hipcc() {
        return;
    }
    let kernels = compile_all_by(&|source| hipcc(source, WIDE), Station::DEVICE_LAYOUT).unwrap();
    assert_eq!(kernels.len(), DataType::ALL.len() + 3);
    kernels.iter().for_each(|kernel| assert_is_kernel(kernel, 64));
}

#[test]
fn specialised_kernels_compile_for_both_sizes_of_wave() {
    if lacks_hipcc() {
        return;
    }
    let staged = Lowering::default();
    let packets = Lowering { packets: true, premultiplied: true, ..staged };
    let direct = Lowering { peers_write: true, lend_input: true, lend_output: true, ..staged };
    for (algorithm, lowering, element, model, lanes) in [
        (Algorithm::OnePhase, packets, DataType::F8E4M3, WIDE, 64),
        (Algorithm::TwoPhase, direct, DataType::F32, WIDE, 64),
        (Algorithm::TwoPhase, staged, DataType::F16, NARROW, 32),
    ] {
        let (ranks, hosts) = (4, Hosts::single(4));
        let outline = algorithm.outline(Collective::AllReduce, &hosts, 0).unwrap();
        let share = |rank| algorithm.share(&outline, &hosts, rank);
        let program = lowering.lower(&outline, 1, share, |_| false);
        let table = Table::new(&program, element.accumulator() != element).unwrap();
        let specialty = Specialty {
            element,
            operator: Operator::Sum,
            ranks,
            flush: 1,
            is_one_round: lowering == direct,
        };
        let compiler = |source: &Source<'_>| hipcc(source, model);
        let kernel = compile_specialised_by(&table, specialty, &compiler, Station::DEVICE_LAYOUT);
        assert_is_kernel(&kernel.unwrap(), lanes);
    }
}

#[test]
fn a_kernel_on_all_the_primitives_compiles() {
    if lacks_hipcc() {
        return;
    }
    let source = include_str!("../../unisono/tests/primitives/gpu/kernel.cu");
    assert_is_kernel(&compile_with_header(source, &|it| hipcc(it, WIDE)).unwrap(), 64);
}

#[test]
fn kernels_with_codecs_compile() {
    if lacks_hipcc() {
        return;
    }
    let formats = formats::built_in_formats();
    assert_is_kernel(&compile_coding_mover_by(&formats, &|it| hipcc(it, WIDE)).unwrap(), 64);
    for image in compile_frame_coder_by(&formats[1], &|it| hipcc(it, NARROW)).unwrap() {
        assert!(str::from_utf8(&image).unwrap().contains(".amdhsa_kernel run"));
    }
}
