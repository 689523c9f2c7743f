//! `unisono synth`, and jobs that synthesize for themselves.

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use common::{Folder, finish};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const KITE: &str = "ranks = 4
links = [
  { a = 0, b = 1, gb_per_s = 0.4, latency_us = 1 },
  { a = 1, b = 2, gb_per_s = 0.1, latency_us = 1 },
  { a = 2, b = 3, gb_per_s = 0.4, latency_us = 1 },
  { a = 3, b = 0, gb_per_s = 0.1, latency_us = 1 },
  { a = 0, b = 2, gb_per_s = 0.2, latency_us = 1 },
]";

impl Folder {
    /// A folder with `kite.toml` and the example topologies.
    fn with_topologies() -> Self {
        let folder = Self::new();
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/topologies");
        for file in examples.read_dir().unwrap().flatten() {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        folder.write("kite.toml", KITE);
        folder
    }

    #[track_caller]
    fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("synth --json {arguments}")).succeeded()).unwrap()
    }
}

#[test]
fn a_result_verifies_runs_and_gives_its_time_again() {
    let folder = Folder::with_topologies();
    let report =
        folder.report("kite.toml --collective all-reduce --size 1MiB -o found.json --name found");
    let speed = |key| report[key].as_f64().unwrap();
    assert!(
        speed("algbw_gb_per_s") <= speed("bound_gb_per_s")
            && speed("time_us") < speed("built_in_us")
    );
    assert_eq!(
        folder.report("kite.toml --size 1M --assess found.json")["time_us"],
        report["time_us"]
    );
    let table = folder.run("bench all-reduce --ranks 4 --sizes 1M -n 2 --schedule found.json");
    assert!(table.succeeded().contains("found/"));

    let mut again = folder.command("synth kite.toml -c all-reduce -o again.json --name found");
    assert!(finish(again.args(["--size", "1 MB"]).spawn()).succeeded().contains("% of the bound"));
    assert_eq!(folder.read("again.json"), folder.read("found.json"));
}

#[test]
fn an_export_past_msccls_limits_is_written_and_says_so() {
    let folder = Folder::with_topologies();
    for (pieces, exceeds) in [(2, false), (300, true)] {
        let done =
            folder.run(&format!("synth kite.toml -c all-gather -s 1G --pieces {pieces} -o x.xml"));
        assert_eq!(done.stderr.contains("exceeds the limits of MSCCL"), exceeds, "{}", done.stderr);
        done.succeeded();
        folder.run("verify x.xml").succeeded();
    }
}

#[test]
fn a_syccl_configuration_names_its_call_its_sketches_and_its_result() {
    let folder = Folder::with_topologies();
    let usual = folder.read("a100-32-rails-alltoall.json");
    folder.write(
        "a.json",
        &usual.replace("\"sketch_path\"", "\"save_sketch\": true, \"sketch_path\""),
    );
    let first = folder.report("a.json");
    assert!(first["time_us"].as_f64().unwrap() <= 2350.0 && first["bytes"] == 64 << 20);
    assert!(folder.run("verify result.json").succeeded().contains("all-to-all on 32 ranks"));

    folder.write(
        "b.json",
        &usual.replace("\"use_sketch_input\": false", "\"use_sketch_input\": true"),
    );
    assert_eq!(folder.report("b.json")["time_us"], first["time_us"]);
    folder.write("sketch.json", "{}");
    folder.run("synth b.json").failed_saying("sketch.json: these are not Unisono's sketches");
}

#[test]
fn a_time_limit_and_ctrl_c_keep_the_best_so_far() {
    let folder = Folder::with_topologies();
    assert_eq!(
        folder.report("mi250-x2.toml -c all-gather -s 1G --time-limit 0 -o a.json")["is_cancelled"],
        true
    );

    folder.write("stall.sh", "touch started; sleep 60");
    let mut command = folder.command("synth dgx-a100-x2.toml -c all-gather -s 1G -o b.json");
    let child = command.args(["--solver", "sh stall.sh {problem} {solution}"]).spawn().unwrap();
    let has_started = || folder.path().join("started").exists();
    for _ in (0..3000).take_while(|_| !has_started()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let was_solving = has_started();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let report = finish(Ok(child)).succeeded();
    assert!(was_solving, "the solver had not started: {report}");
    assert!(report.contains("cut short"), "{report}");
    folder.run("verify a.json b.json").succeeded();
}

#[test]
fn bad_input_names_the_place_and_harms_no_file() {
    let folder = Folder::with_topologies();
    folder.write("apart.toml", &KITE.replace("ranks = 4", "ranks = 5"));
    folder.write("still.toml", &KITE.replace("0.2", "0"));
    let config = folder.read("h800-64-rails-allgather.json");
    for (arguments, expected) in [
        ("apart.toml -c all-gather -s 1G", "no path joins rank 4"),
        ("still.toml -c all-gather -s 1G", "line 7"),
        ("kite.toml -s 1G", "name a --collective"),
        ("kite.toml -c all-gather", "give a --size"),
        ("kite.toml -c all-gather -s -1", "a size is a number of bytes"),
        ("kite.toml -c all-gather -s 1G -o x.yaml", "must end in .json or .xml"),
        ("kite.toml -c all-gather -s 1G -o absent/x.json", "its folder does not exist"),
        ("kite.toml -c all-gather -s 1G --codec zip", "unknown codec `zip`; choose from"),
        ("kite.toml -c all-gather -s 1G --codec taco -o x.xml", "has no codecs"),
        ("kite.toml -c all-gather -s 1G --solver cplex", "there are also native and greedy"),
        ("h800-64-rails-allgather.json -o h800-64-rails-allgather.json", "would be overwritten"),
    ] {
        folder.run(&format!("synth {arguments}")).failed_saying(expected);
    }
    assert_eq!(folder.read("h800-64-rails-allgather.json"), config);
}

#[test]
fn a_job_synthesizes_once_and_uses_that_where_it_wins() {
    let folder = Folder::with_topologies();
    let job = |topology: &str| {
        let mut bench = folder.command("bench all-gather --ranks 4 --sizes 1K,4M -n 2 --json");
        finish(bench.env("UNISONO_SYNTHESIS", topology).env("UNISONO_LOG", "plan=info").spawn())
    };
    for searches in [1, 0] {
        let done = job("kite.toml");
        assert_eq!(done.stderr.matches("synthesizing").count(), searches, "{}", done.stderr);
        let is_ours = |line: &str| line.contains("synthesized-for-job-all-gather/");
        assert_eq!(done.succeeded().lines().map(is_ours).collect::<Vec<_>>(), [false, true]);
    }
    assert!(job("dgx1.toml").stderr.contains("the topology has 8 ranks, and this communicator 4"));
    job("absent.toml").failed_saying("UNISONO_SYNTHESIS: cannot read");
}
