//! A tuning for four shapes of job, and what is said where it falls short.

use serde_json::Value;
use unisono::tuning::Tuning;

use crate::common::{Finished, Folder, finish};
use crate::{folder_with, text_of, version_1};

const HAS_MEASURED: &str = "has measured its links";

fn folder() -> Folder {
    folder_with(&["tuning.json", "tuned.toml"])
}

fn job(folder: &Folder, ranks: usize, log: &str) -> Finished {
    let arguments = format!("bench all-reduce -t {ranks} --sizes 1M -n 1 --config tuned.toml");
    let variables = [("UNISONO_TUNING", "tuning.json"), ("UNISONO_LOG", log)];
    finish(folder.command(&arguments).envs(variables).spawn())
}

fn explain(folder: &Folder, call: &str) -> String {
    folder.run(&format!("explain {call} --config tuned.toml --tuning tuning.json")).succeeded()
}

#[track_caller]
fn assert_has_row(explanation: &str, row: &str) {
    let is_row = |line: &str| line.split_whitespace().eq(row.split(' '));
    assert!(explanation.lines().any(is_row), "no `{row}` in:\n{explanation}");
}

#[test]
fn a_job_follows_it_without_measuring() {
    let finished = job(&folder(), 2, "tuning=debug");
    let log = &finished.stderr;
    assert!(!log.contains(HAS_MEASURED) && !log.contains("lacks"), "{log}");
    assert!(log.contains("1000.0 us  measured"), "{log}");
    assert!(finished.succeeded().contains("oneshot/sdp4bit"));
}

#[test]
fn each_trial_is_found_for_its_call() {
    let folder = folder();
    for (call, row) in [
        ("all-reduce", "uncompressed/two-phase 4000.0"),
        ("all-reduce", "uncompressed/one-phase 3000.0"),
        ("all-reduce", "* oneshot/sdp4bit 1000.0"),
        ("all-reduce", "twoshot/sdp4bit 2000.0"),
        ("all-reduce -d bf16", "uncompressed/one-phase 500.0"),
        ("all-reduce --ranks 2+2", "* tripleshot/inter:sdp4bit/depth-8 70.0"),
        ("send-recv --ranks 2+2", "* oneshot/taco 60.0"),
    ] {
        let explanation = explain(&folder, &format!("{call} --size 1M"));
        assert_has_row(&explanation, &format!("{row} us measured"));
    }
}

#[test]
fn saving_it_again_loses_nothing() {
    let profiles = |text: &str| serde_json::from_str::<Value>(text).unwrap()["profiles"].take();
    let saved = Tuning::load(version_1("tuning.json")).unwrap().to_json();
    assert_eq!(profiles(&saved), profiles(&text_of("tuning.json")));
}

#[test]
fn only_a_size_that_was_tried_is_called_measured() {
    let scaled = "us  scaled from a trial of 1048576 bytes";
    for (size, basis) in
        [("512K", scaled), ("64M", scaled), ("1K", "us  predicted"), ("1G", "us  predicted")]
    {
        let explanation = explain(&folder(), &format!("all-reduce --size {size}"));
        assert!(explanation.contains(basis) && !explanation.contains("measured"), "{explanation}");
    }
}

#[test]
fn a_job_that_measures_anew_says_so_once() {
    let folder = folder();
    let assert_warns = |ranks, gap: &str| {
        let log = job(&folder, ranks, "warn").stderr;
        assert_eq!(log.matches(&format!("the tuning file lacks {gap}")).count(), 1, "{log}");
        assert!(job(&folder, ranks, "tuning=info").stderr.contains(HAS_MEASURED));
    };
    assert_warns(3, "this shape of job (ranks 3)");
    folder.write("tuned.toml", &text_of("tuned.toml").replace("1e-3", "2e-3"));
    assert_warns(2, "one of the policy's codecs, taco(");

    folder.write("tuned.toml", &format!("autotune.enabled = false\n{}", text_of("tuned.toml")));
    let quiet = job(&folder, 3, "warn");
    assert!(!quiet.stderr.contains("lacks"), "{}", quiet.stderr);
    quiet.succeeded();
}

#[test]
fn a_codec_that_the_job_cannot_run_is_not_missed() {
    let folder = folder();
    let on_gpus = || explain(&folder, "all-reduce --size 1M --device gpu");
    assert!(on_gpus().contains("lacks one of the policy's codecs"));
    folder.write("tuned.toml", &text_of("tuned.toml").replace(".default]", ".inter]"));
    assert!(!on_gpus().contains("lacks"), "{}", on_gpus());
}

#[test]
fn another_format_is_not_taken_for_it() {
    let folder = folder_with(&["sketches.json"]);
    let refused = folder.run("explain all-reduce --size 1M --tuning sketches.json");
    refused.failed_saying(r#"`format` must be "unisono-tuning", not "unisono-sketches""#);
}
