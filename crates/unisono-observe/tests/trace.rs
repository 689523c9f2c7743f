//! What a trace holds, and how it treats the file that it finds.

mod common;

use std::collections::HashMap;
use std::fs;
use std::sync::Barrier;
use std::time::SystemTime;

use common::{events, names};
use unisono_observe::Trace;
use unisono_types::ErrorKind;

#[test]
fn spans_nest_under_named_ranks_and_lanes() {
    let folder = tempfile::tempdir().unwrap();
    let trace = Trace::open(&folder.path().join("%r.json"), "a\"b", 5).unwrap();
    trace.name_lane(0, "calls");
    let call = Trace::now();
    trace.span(0, "wait", format_args!("for \"rank\" {}\n", 2), Trace::now());
    trace.span(0, "call", "all-reduce", call);
    trace.instant(1, "abort");
    drop(trace);

    let events = events(&folder.path().join("5.json"));
    let [format, origin, process, order, lane, _, wait, call, abort] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(format["args"]["version"], 1);
    assert!(process["args"]["name"].as_str().unwrap().starts_with("rank 5 of a\"b ("));
    assert_eq!(order["args"]["sort_index"], 5);
    assert_eq!(lane["args"]["name"], "calls");
    assert_eq!(wait["name"], "for \"rank\" 2\n");
    assert!([lane, wait, call, abort].iter().all(|event| event["pid"] == process["pid"]));
    assert!(lane["tid"] == call["tid"] && call["tid"] != abort["tid"]);

    let nanos = |value: &serde_json::Value| (value.as_f64().unwrap() * 1e3).round() as u64;
    let end = |span: &serde_json::Value| nanos(&span["ts"]) + nanos(&span["dur"]);
    assert!(nanos(&call["ts"]) <= nanos(&wait["ts"]) && end(wait) <= end(call));
    let wall = origin["args"]["unix_time"].as_u64().unwrap() + end(call) / 1_000_000_000;
    assert!(wall.abs_diff(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()) < 600);
}

#[test]
fn ranks_that_start_together_share_one_file() {
    const RANKS: usize = 8;
    const SPANS: usize = 1500;
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("trace.json");
    let barrier = &Barrier::new(RANKS);
    std::thread::scope(|scope| {
        for rank in 0..RANKS {
            scope.spawn(move || {
                barrier.wait();
                let trace = Trace::open(path, "job", rank).unwrap();
                (0..SPANS).for_each(|step| trace.span(0, "call", step, Trace::now()));
            });
        }
    });
    let mut spans = HashMap::<_, usize>::new();
    for event in events(path).iter().filter(|event| event["ph"] == "X") {
        *spans.entry(event["pid"].as_u64()).or_default() += 1;
    }
    assert_eq!(spans.into_values().collect::<Vec<_>>(), [SPANS; RANKS]);
}

#[test]
fn a_full_batch_is_written_unasked() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let trace = Trace::open(file.path(), "job", 0).unwrap();
    trace.instant(0, "x".repeat(100_000));
    assert_eq!(names(file.path()).len(), 1);
}

#[test]
fn a_run_can_follow_one_that_was_cut_at_any_byte() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path();
    Trace::open(path, "job", 0).unwrap().instant(0, "old, \"é\"");
    let whole = fs::read(path).unwrap();
    for length in 0..=whole.len() {
        fs::write(path, &whole[..length]).unwrap();
        Trace::open(path, "job", 0).unwrap().instant(0, "new");
        let expected = if length < whole.len() { &["new"][..] } else { &["old, \"é\"", "new"] };
        assert_eq!(names(path), expected, "cut at {length}");
    }
    let events = events(path);
    let timed: Vec<_> = events.iter().filter(|event| event["ph"] == "i").collect();
    assert_ne!(timed[0]["pid"], timed[1]["pid"], "each run has its own tracks");
}

#[test]
fn a_survivor_erases_half_an_event_of_another_rank() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let survivor = Trace::open(file.path(), "job", 0).unwrap();
    Trace::open(file.path(), "job", 1).unwrap().instant(0, "x".repeat(20_000));
    file.as_file().set_len(15_000).unwrap();
    survivor.instant(0, "rank 1 is lost");
    survivor.flush();
    assert_eq!(names(file.path()), ["rank 1 is lost"]);
}

#[test]
fn other_files_are_refused_by_name_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |path: &std::path::Path| {
        let error = Trace::open(path, "job", 0).err().unwrap();
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        error.kind()
    };
    let path = folder.path().join("results.json");
    for text in ["[]", "notes", "[{\"ph\":\"X\"},\n"] {
        fs::write(&path, text).unwrap();
        assert_eq!(refusal(&path), ErrorKind::InvalidArgument);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    assert_eq!(refusal(folder.path()), ErrorKind::InvalidArgument);
    assert_eq!(refusal(&folder.path().join("missing/trace.json")), ErrorKind::System);
}
