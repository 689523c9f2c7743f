//! Ports over real verbs. One test starts a virtual machine with Soft-RoCE, and runs this binary
//! there for the others.

mod gpu;
mod inside;

use std::env;
use std::process::Command;

use unisono_stand_ins::skip;

#[test]
fn the_tests_pass_in_a_machine_with_soft_roce() {
    const LACKS_SOMETHING: i32 = 77;
    let mut vm = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/rdma/vm"));
    let files = tempfile::tempdir().unwrap();
    if let Err(problem) = gpu::build_stand_in(files.path()) {
        return skip(problem);
    }
    vm.env("LAB_FILES", files.path()).arg(env::current_exe().unwrap()).args([
        "rdma::inside",
        "rdma::gpu::inside",
        "--ignored",
        "--test-threads=1",
        "--color=never",
    ]);
    let output = vm.output().unwrap();
    let [console, complaint] =
        [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.code() == Some(LACKS_SOMETHING) {
        return skip(complaint.trim());
    }
    let has_run = console.contains("test result: ok") && !console.contains(" 0 passed");
    assert!(output.status.success() && has_run, "{console}{complaint}");
}
