//! Tests that this machine cannot run.

use std::fmt::Display;
use std::io::Write;
use std::{env, io, thread};

/// Says why the current test does nothing, or fails it in CI.
#[track_caller]
pub fn skip(reason: impl Display) {
    assert!(!is_on("CI"), "CI needs this test, but: {reason}");
    announce(reason);
}

/// Says why the current test has no GPU, or fails it under `UNISONO_TEST_REQUIRE_GPU`.
#[track_caller]
pub fn skip_without_gpu(reason: impl Display) {
    assert!(!is_on("UNISONO_TEST_REQUIRE_GPU"), "a GPU is required, but: {reason}");
    announce(reason);
}

fn is_on(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

fn announce(reason: impl Display) {
    // `scripts/test-several-gpus` looks for `skipped: `.
    let line = format!("{} skipped: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The test runner would hide `eprintln!`, since the test passes.
    let _ = io::stderr().write_all(line.as_bytes());
}
