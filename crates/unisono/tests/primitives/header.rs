//! The header, and all kernels that are written on it, compile with NVRTC and no GPU.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use unisono_device::kernel::primitives::{assumptions, compile_with_header};
use unisono_stand_ins::skip;

/// `None` without NVRTC. An architecture that it does not know gives PTX.
fn compile(source: &str, architecture: (u32, u32)) -> Option<Vec<u8>> {
    if let Err(missing) = unisono_device::nvrtc_info() {
        skip(format_args!("it needs NVRTC: {missing}"));
        return None;
    }
    let image = compile_with_header(source, &|it| unisono_device::compile(it, architecture));
    Some(image.unwrap_or_else(|error| panic!("{error}")))
}

#[test]
fn the_header_agrees_with_the_host_and_leaves_no_short_macro() {
    let claim = |(expression, value): (String, u64)| {
        format!("static_assert({expression} == {value}ull);\n")
    };
    let claims: String = assumptions().into_iter().map(claim).collect();
    let source = format!(
        "#include <unisono.cuh>\n#include <unisono.cuh>\n\
         enum {{ INLINE, KERNEL, ARGUMENT }};\n\
         using namespace unisono;\nusing namespace detail;\n{claims}\
         static_assert(sizeof(primitives::RegisteredMemory) == 64 && sizeof(primitives::Proxy) == 64);"
    );
    assert!(compile(&source, (9, 0)).is_none_or(|image| image.starts_with(b"\x7fELF")));
}

#[test]
fn the_tests_the_example_and_the_benchmark_compile() {
    let by_hand = include_str!("../../../../benchmarks/primitives/two_phase.cu");
    let by_hand = &format!("constexpr unsigned RANKS = 8, ADMITS = 1;\n{by_hand}")[..];
    for (source, architecture) in [
        (by_hand, (9, 0)),
        (crate::gpu::KERNEL, (9, 0)),
        (crate::gpu::KERNEL, (7, 5)),
        (include_str!("../../examples/06_fused_norm.cu"), (9, 0)),
    ] {
        assert!(compile(source, architecture).is_none_or(|image| image.starts_with(b"\x7fELF")));
    }
}

/// PyTorch for CUDA 13 brings that version, whose optimiser never ends on some code.
#[test]
fn they_compile_with_nvrtc_13_0_too() {
    let Some(nvrtc) = std::env::var_os("UNISONO_TEST_OLD_NVRTC") else {
        return skip("UNISONO_TEST_OLD_NVRTC is not set");
    };
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--quiet", "the_tests_the_example_and_the_benchmark_compile"])
        .envs([("UNISONO_NVRTC", nvrtc), ("CI", "true".into())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    let output = child.kill().and_then(|()| child.wait_with_output()).unwrap();
    let (status, printed) = (output.status, String::from_utf8_lossy(&output.stdout));
    assert!(status.success(), "compiling has failed, or did not end: {status}\n{printed}");
    assert!(printed.contains(" 1 passed"), "{printed}");
}

#[test]
fn every_sum_of_the_switch_is_one_that_the_assembler_takes() {
    let summands = ["F16", "BF16", "F32", "F64", "INT32", "INT64"];
    let calls =
        summands.map(|it| format!("it.reduce_and_broadcast<Summand::{it}>(0, 4096);")).concat();
    let source = format!(
        "#include <unisono.cuh>\nusing namespace unisono::primitives;\n\
         extern \"C\" __global__ void run(SwitchChannel it, Semaphores all) {{ it.barrier(all, 0); {calls} }}"
    );
    let Some(ptx) = compile(&source, (99, 0)) else { return };
    let ptx = String::from_utf8(ptx).unwrap();
    let types = ["acc::f32.v4.f16x2", "acc::f32.v4.bf16x2", "v4.f32", "f64", "u32", "u64"];
    let sums = types.map(|it| format!("multimem.ld_reduce.relaxed.sys.global.add.{it} "));
    for instruction in sums.iter().map(String::as_str).chain(["multimem.st.", "fence.proxy.alias"])
    {
        assert!(ptx.contains(instruction), "no {instruction}");
    }
    assert!(compile(&source, (9, 0)).unwrap().starts_with(b"\x7fELF"));
}
