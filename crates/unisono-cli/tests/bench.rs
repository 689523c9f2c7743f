//! `unisono bench` and `unisono info`.

mod common;

use std::collections::BTreeSet;
use std::process::Command;

use common::{UNISONO, finish, unisono};
use serde_json::Value;
use unisono::Collective;
use unisono::schedule::{Channel, Schedule, Segments, input, output, peer};

const COLLECTIVES: [&str; 10] = [
    "all-reduce",
    "all-gather",
    "reduce-scatter",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
    "all-to-all",
    "all-to-all-v",
    "send-recv",
];

fn bench(arguments: &str) -> Command {
    unisono(&format!("bench {arguments}"))
}

/// The JSON rows of a short run, which must all be right.
#[track_caller]
fn rows(arguments: &str) -> Vec<Value> {
    let output = finish(bench(&format!("{arguments} -n 2 -w 1 --json")).spawn()).succeeded();
    let rows: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!rows.is_empty() && rows.iter().all(|row| row["wrong"] == 0), "{arguments}: {output}");
    rows
}

fn column(rows: &[Value], name: &str) -> Vec<u64> {
    rows.iter().map(|row| row[name].as_u64().unwrap()).collect()
}

fn check_every_collective(flags: &str) {
    for collective in COLLECTIVES {
        let placements = if collective == "send-recv" { &[""][..] } else { &["", "--in-place"] };
        for placement in placements {
            let arguments = format!("{collective} {flags} {placement} -r 1 --sizes 0,100,700K");
            assert_eq!(rows(&arguments).len(), 3);
        }
    }
}

fn check_every_type_and_operator(flags: &str) {
    let rows = rows(&format!("all-reduce {flags} -d all -o all --sizes 40K"));
    let pairs: BTreeSet<_> =
        rows.iter().map(|row| format!("{}{}", row["type"], row["op"])).collect();
    assert_eq!(pairs.len(), 6 * 9 + 6 * 6);
}

#[test]
fn every_collective_is_right_among_processes() {
    check_every_collective("--ranks 3");
}

#[test]
fn every_collective_is_right_among_threads_on_shared_buffers() {
    check_every_collective("-t 2 --buffers shared");
}

#[test]
fn every_collective_is_right_when_one_thread_drives_all_ranks() {
    check_every_collective("-g 3");
}

#[test]
fn every_type_and_operator_is_exact_under_any_algorithm() {
    for algorithm in ["auto", "ring", "tree"] {
        check_every_type_and_operator(&format!("-t 5 --algorithm {algorithm}"));
    }
}

#[test]
fn the_table_has_a_row_for_each_size() {
    let table = finish(bench("all-reduce -b 1K -e 16KiB -f 4 -n 2 -d half").spawn()).succeeded();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    let titles = "# size count type op time algbw busbw algorithm wrong";
    assert!(rows.iter().any(|row| row.join(" ") == titles), "{table}");
    let results = rows.iter().filter(|row| row[0] != "#");
    let results: Vec<_> = results.map(|row| [row[0], row[1], row[2], row[3], row[8]]).collect();
    let sizes = [("1024", "512"), ("4096", "2048"), ("16384", "8192")];
    assert_eq!(results, sizes.map(|(size, count)| [size, count, "f16", "sum", "0"]));
}

#[test]
fn sizes_and_bandwidths_follow_nccl_tests() {
    for (collective, bytes, count, factor) in
        [("all-reduce", 1004, 251, 1.5), ("all-gather", 992, 62, 0.75), ("reduce", 1004, 251, 1.0)]
    {
        let rows = rows(&format!("{collective} -t 4 --sizes 1005"));
        assert_eq!((column(&rows, "bytes"), column(&rows, "count")), (vec![bytes], vec![count]));
        let figure = |name: &str| rows[0][name].as_f64().unwrap();
        assert!((figure("algbw_gb_per_s") * figure("time_us") * 1e3 - bytes as f64).abs() < 1e-6);
        assert!((figure("busbw_gb_per_s") / figure("algbw_gb_per_s") - factor).abs() < 1e-9);
    }
}

#[test]
fn ranks_are_processes_times_threads_times_ranks_per_thread() {
    for (flags, ranks) in
        [("--rewrite", 2), ("--ranks 1", 1), ("-t 2 -g 2", 4), ("--ranks 8 -t 2 -g 2", 8)]
    {
        assert_eq!(column(&rows(&format!("all-to-all --sizes 4K {flags}")), "ranks"), [ranks]);
    }
}

#[test]
fn it_joins_a_job_that_run_started() {
    let launch = |flags: &str| {
        let arguments = format!("bench all-reduce --sizes 64 -n 2 --json {flags}");
        finish(unisono("run --ranks 3 --").arg(UNISONO).args(arguments.split_whitespace()).spawn())
    };
    let row: Value = serde_json::from_str(&launch("").succeeded()).unwrap();
    assert_eq!(row["ranks"], 3);
    let row: Value = serde_json::from_str(&launch("-t 2 -g 2").succeeded()).unwrap();
    assert_eq!(row["ranks"], 12);
    launch("--ranks 2").failed_saying("but 3 were started");
}

#[test]
fn the_algorithm_is_the_one_asked_for_or_an_error() {
    let rows = rows("all-reduce --sizes 64K --algorithm ring --protocol bulk");
    assert_eq!(rows[0]["algorithm"], "ring/bulk");
    finish(bench("all-to-all --algorithm recursive-doubling").spawn())
        .failed_saying("--algorithm recursive-doubling does not do all-to-all");
}

#[test]
fn printed_buffers_add_up() {
    let output = finish(bench("all-reduce --sizes 8 -n 1 -p 1 -d int32").spawn()).succeeded();
    let buffer = |name: &str| -> Vec<i32> {
        let list = output.lines().find_map(|line| line.strip_prefix(&format!("# rank {name}: ")));
        serde_json::from_str(list.expect(&output)).unwrap()
    };
    let (first, second) = (buffer("0 input"), buffer("1 input"));
    let sums = [0, 1].map(|index| first[index].wrapping_add(second[index]));
    assert_eq!([buffer("0 output"), buffer("1 output")], [sums, sums]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for arguments in ["bench all-reduce -n 1", "info"] {
        let (_, writer) = std::io::pipe().unwrap();
        let finished = finish(unisono(arguments).stdout(writer).spawn());
        assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn bad_flags_are_explained() {
    for (arguments, words) in [
        ("all-reduc", "all-reduce"),
        ("all-reduce -b 1X", "K, M, G or T"),
        ("all-reduce -b 2K -e 1K", "-b 2048 is larger than -e 1024"),
        ("all-reduce -f 1", "-f 1 never gets"),
        ("all-reduce -n 0", "--iterations"),
        ("all-reduce --ranks 0", "'--ranks <N>': it should be a whole number from 1 up"),
        ("all-reduce -d f128", "unknown element type `f128`"),
        ("all-reduce -o mean", "unknown operator `mean`"),
        ("all-reduce -o xor", "-o xor takes integers, but -d is f32"),
        ("all-reduce -p 2", "--print-buffers"),
        ("all-reduce -G 1", "needs --device gpu"),
        ("all-reduce --device gpu --buffers shared", "needs --device cpu"),
        ("all-reduce --ranks 3 -t 2", "not a multiple"),
        ("all-reduce --algorithm spiral", "spiral"),
        ("all-reduce -t 2 --sizes 4000000000G", "cannot allocate"),
        ("broadcast -r 2", "-r 2 is not one of the 2 ranks"),
        ("send-recv --in-place", "no --in-place form"),
    ] {
        finish(bench(arguments).spawn()).failed_saying(words);
    }
}

#[test]
fn what_all_ranks_would_refuse_is_said_once() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bad.toml"), "[").unwrap();
    for (arguments, variable, words) in [
        ("bench all-reduce --algorithm rng", None, "'--algorithm <NAME>': unknown algorithm"),
        ("bench all-reduce --protocol bluk", None, "'--protocol <NAME>': unknown protocol"),
        ("bench all-reduce --protocol switch", None, "switch takes GPU ranks"),
        ("bench all-reduce --config absent.toml", None, "--config: "),
        ("bench all-reduce --config bad.toml", None, "--config: "),
        ("bench all-reduce", Some(("UNISONO_TIMEOUT", "30")), "UNISONO_TIMEOUT: `30`"),
        ("bench all-reduce", Some(("UNISONO_TUNING", "absent.json")), "absent.json"),
        ("tune -o out.json --config absent.toml", None, "--config: "),
        ("tune -o out.json", Some(("UNISONO_TIMEOUT", "30")), "UNISONO_TIMEOUT: `30`"),
        ("explain all-reduce --size 1M --role pd", None, "'--role <ROLE>': unknown"),
    ] {
        let mut command = unisono(&format!("{arguments} --ranks 8"));
        let said = finish(command.envs(variable).current_dir(&folder).spawn());
        let said = said.failed_saying(words).stderr;
        assert!(said.matches(words).count() == 1 && !said.contains("failed with"), "{said}");
    }
}

#[test]
fn the_cause_of_an_abort_is_not_buried() {
    // Rank 0 alone prints the table, so it alone fails.
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let unwritable = finish(bench("all-reduce --sizes 1K --ranks 4").stdout(full).spawn());
    let mut conflicting = bench("all-reduce --sizes 1K --ranks 4 --algorithm ring");
    let conflicting = finish(conflicting.env("UNISONO_REDUCTION", "ordered").spawn());
    for (finished, words) in
        [(unwritable, "cannot write"), (conflicting, "does not reduce in rank order")]
    {
        let said = finished.failed_saying(words).stderr;
        assert!(!said.contains("aborted the communicator"), "{said}");
    }
}

#[test]
fn a_missing_gpu_is_explained() {
    let said = finish(bench("all-reduce --device gpu").env("CUDA_VISIBLE_DEVICES", "").spawn());
    let said = said.failed_saying("GPU").stderr;
    if !std::path::Path::new("/dev/nvidiactl").exists() {
        assert!(
            said.starts_with("unisono: --device gpu: ") && !said.contains("failed with"),
            "{said}"
        );
    }
}

#[test]
fn info_says_what_was_found() {
    let report = finish(unisono("info").spawn()).succeeded();
    for subject in [env!("CARGO_PKG_VERSION"), "CPU", "GPU", "NVRTC"] {
        assert!(report.contains(subject), "{report}");
    }
}

mod gpu {
    use super::*;

    fn available() -> bool {
        let Err(reason) = unisono::Gpu::open(0) else { return true };
        unisono_stand_ins::skip_without_gpu(reason);
        false
    }

    #[test]
    fn threads_reduce_every_type_in_graphs() {
        if available() {
            check_every_type_and_operator("--device gpu -t 3 -G 2");
        }
    }

    #[test]
    fn processes_and_groups_exchange_uneven_counts() {
        if available() {
            for flags in ["--ranks 2", "-g 2 -G 1", "-t 2 --in-place --rewrite"] {
                assert_eq!(
                    rows(&format!("all-to-all-v --device gpu {flags} --sizes 1K,9M")).len(),
                    2
                );
            }
        }
    }
}

#[test]
fn a_schedule_is_timed_under_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("swap.json");
    let swap = Schedule::builder("swap", Collective::AllReduce, 2).build(|r| {
        r.copy(input(0), peer(r.ahead(1)));
        r.reduce([input(0), peer(r.ahead(1))], output(0));
    });
    swap.and_then(|it| it.for_sizes(..=1000)?.save(&file)).unwrap();
    let flag = format!("--schedule {}", file.display());

    let all = rows(&format!("all-reduce {flag} --in-place --sizes 4,40K"));
    assert!(all.iter().all(|row| row["algorithm"].as_str().unwrap().starts_with("swap/")));
    finish(bench(&format!("all-gather {flag}")).spawn()).failed_saying("`swap` is for all-reduce");
    finish(bench(&format!("all-reduce {flag} --ranks 3")).spawn()).failed_saying("for 2 ranks");

    let mut from_folder = bench("all-reduce -t 2 -n 2 --sizes 4,40K");
    let ended = finish(from_folder.env("UNISONO_SCHEDULES", folder.path()).spawn());
    assert!(
        ended.stderr.contains("`swap` is not used, since it is for 0 to 1000"),
        "{}",
        ended.stderr
    );
    assert_eq!(ended.succeeded().matches("swap/").count(), 1);
}

#[test]
fn a_schedule_that_cannot_be_timed_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments| finish(bench(arguments).current_dir(&folder).spawn());
    let segments = Segments { inputs: 1, outputs: 1 };
    let own = Schedule::custom("own", 2, segments, |rank, _| [(1 - rank, 0)]);
    let own = own.channel(Channel::Port).build(|r| {
        r.copy(input(0), peer(r.ahead(1)));
        r.copy(peer(r.ahead(1)), output(0));
    });
    own.and_then(|it| it.save(folder.path().join("own.json"))).unwrap();
    run("all-to-all --schedule own.json").failed_saying("`own` defines a collective of its own");

    let mut convert = unisono("convert --algorithm ring --ranks 3 -o ring.xml");
    finish(convert.current_dir(&folder).spawn()).succeeded();
    run("all-reduce -t 3 --sizes 64 -d f16 -o avg --schedule ring.xml")
        .failed_saying("since it rounds partial sums to f16");

    let mut from_folder = bench("all-reduce -t 2 -n 2 --sizes 4");
    let ended = finish(from_folder.env("UNISONO_SCHEDULES", folder.path()).spawn());
    let warning = "own.json is not used, since it uses the port channel";
    assert!(ended.code == Some(0) && ended.stderr.contains(warning), "{}", ended.stderr);
}

#[test]
fn ranks_do_not_wait_for_one_that_got_no_thread() {
    // The address space has room for a few of these stacks, and not for all.
    let script = "ulimit -v 8000000; RUST_MIN_STACK=1000000000 exec \"$0\" bench all-reduce -t 16";
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, common::UNISONO]).env("UNISONO_TIMEOUT", "60s");
    let started = std::time::Instant::now();
    let piped = std::process::Stdio::piped;
    common::finish(command.stdout(piped()).stderr(piped()).spawn())
        .failed_saying("cannot start a thread for rank");
    assert!(started.elapsed().as_secs() < 30);
}
