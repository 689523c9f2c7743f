//! Logs, timelines and warnings, as a user of a whole job sees them.

mod common;

use std::collections::BTreeSet;

use common::{finish, unisono};
use serde_json::Value;

fn bench(variable: &str, value: impl AsRef<std::ffi::OsStr>) -> String {
    let mut bench = unisono("bench all-reduce --ranks 2 --sizes 1M -n 2");
    let finished = finish(bench.env(variable, value).spawn());
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    finished.stderr
}

#[test]
fn each_subsystem_has_its_own_level() {
    let log = bench("UNISONO_LOG", "init=info,plan=debug");
    assert!(log.contains("as rank 1 of 2") && log.contains("has planned all-reduce"), "{log}");
    assert!(!log.contains("begins"), "{log}");
    assert!(bench("UNISONO_LOG", "call=debug").contains("rank 1 begins"));
}

#[test]
fn a_misspelt_variable_gets_the_nearest_name() {
    let log = bench("UNISONO_TIMOUT", "5s");
    assert!(log.contains("UNISONO_TIMOUT") && log.contains("UNISONO_TIMEOUT"), "{log}");
    assert!(!bench("UNISONO_TIMEOUT", "5s").contains("UNISONO_"));
}

#[test]
fn one_timeline_has_the_calls_of_every_rank() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    bench("UNISONO_TRACE", &path);
    // The format lets the list stay open, so that a killed job's file is whole too.
    let text = std::fs::read_to_string(path).unwrap();
    let closed = format!("{}]", text.trim_end().trim_end_matches([',', ']']));
    let events: Vec<Value> = serde_json::from_str(&closed).unwrap();
    let is_call = |it: &&Value| it["name"].as_str().unwrap().starts_with("all-reduce(count 262144");
    let rows: BTreeSet<_> = events.iter().filter(is_call).map(|it| it["pid"].to_string()).collect();
    assert_eq!(rows.len(), 2);
    assert!(events.iter().any(|it| it["name"] == "reduce" && it["dur"].is_number()));
}
