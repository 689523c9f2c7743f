//! NICs that read and write GPU memory, with the stand-in that `stand_in.h` describes.

mod job;
mod ranks;

use std::path::Path;
use std::process::Command;

use unisono_device::Platform;

use crate::lab::is_emulated;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/rdma/gpu");
const CORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../unisono-stand-ins/c/core");

/// Puts `gpu.so` in `folder`, with the driver that it builds on.
pub(super) fn build_stand_in(folder: &Path) -> Result<(), &'static str> {
    if !Path::new("/usr/include/infiniband/verbs.h").exists() {
        return Err("it needs libibverbs-dev");
    }
    let driver = folder.join("libcuda.so.1");
    std::fs::copy(unisono_stand_ins::runtime_path(Platform::Cuda), &driver).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-I", CORE]);
    compiler.current_dir(SOURCES).args(["driver.c", "mover.c", "verbs.c"]).arg(driver);
    compiler.args(["-libverbs", "-Wl,-rpath,$ORIGIN", "-o"]).arg(folder.join("gpu.so"));
    assert!(compiler.status().unwrap().success());
    Ok(())
}

#[test]
#[ignore = "for the virtual machine"]
fn inside_a_process_with_the_stand_in_gpu() {
    assert!(is_emulated(), "this is not the virtual machine");
    let mut tests = Command::new("/proc/self/exe");
    tests.args(["rdma::gpu::ranks", "--ignored", "--test-threads=1", "--color=never"]);
    tests.env("LD_PRELOAD", "/files/gpu.so").env("UNISONO_NVRTC", "/files/gpu.so");
    let output = tests.env("UNISONO_LOG", "net=info").output().unwrap();
    let [console, log] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{}\n{console}{log}", output.status);
    for line in [
        "bytes of GPU memory by DMA-BUF",
        "as peer memory, since there is no DMA-BUF (cannot register the file: Operation not supported",
        "rank 0 stages its GPU's data on the host: on left0, there is no DMA-BUF",
    ] {
        assert!(log.contains(line), "{line}\n{log}");
    }
}
