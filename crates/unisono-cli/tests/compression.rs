//! `unisono bench` with a policy, `unisono tune` and `unisono explain`.

mod common;

use std::fs;
use std::path::Path;

use common::{Finished, finish, unisono};
use serde_json::Value;

fn write_policy(folder: &Path, autotune: &str, codec: &str) {
    let rule = |it| format!("[normal.{it}.default]\n{codec}\n");
    let rules = ["all_reduce", "reduce_scatter", "all_gather", "all_to_all", "sendrecv"].map(rule);
    let head = "[runtime]\ncompression_threshold_bytes = 0\n[autotune]";
    fs::write(folder.join("policy.toml"), format!("{head}\n{autotune}\n{}", rules.concat()))
        .unwrap();
}

fn run_in(folder: &Path, arguments: &str, variables: &[(&str, &str)]) -> Finished {
    finish(unisono(arguments).current_dir(folder).envs(variables.iter().copied()).spawn())
}

const INT4: &str =
    "compressor = \"sdp4bit\"\nconfig = { groupCount = 128, quantBits = 4, hadamard = true }";

#[test]
fn the_benchmark_shows_ratio_and_error() {
    let folder = tempfile::tempdir().unwrap();
    for (codec, ratios, errors) in
        [(INT4, 3.7..7.6, 0.03..0.25), ("compressor = \"dietgpu\"", 1.1..1.6, 0.0..0.005)]
    {
        write_policy(folder.path(), "enabled = false", codec);
        for call in [
            "all-reduce -o avg -d bf16",
            "reduce-scatter --in-place",
            "all-gather -d bf16",
            "all-to-all-v",
            "send-recv -d f16",
        ] {
            let arguments =
                format!("bench {call} -t 3 --config policy.toml --sizes 12,300K -n 1 -w 0 --json");
            let output = run_in(folder.path(), &arguments, &[]).succeeded();
            let row: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
            let [ratio, error] = ["ratio", "error"].map(|key| row[key].as_f64().expect(&output));
            assert!(ratios.contains(&ratio) && errors.contains(&error), "{output}");
        }
    }
    let exact =
        run_in(folder.path(), "bench all-gather -d i32 --config policy.toml --sizes 1K", &[]);
    assert!(exact.stderr.contains("Nothing was compressed."), "{}", exact.stderr);
    assert!(exact.stderr.contains("not for i32"), "{}", exact.stderr);
    assert!(!exact.succeeded().contains("ratio"));
}

#[test]
fn coccls_variables_name_the_policy_too() {
    let folder = tempfile::tempdir().unwrap();
    write_policy(folder.path(), "enabled = false", INT4);
    let bench = |variables| run_in(folder.path(), "bench all-reduce --sizes 1K -n 1", variables);
    let (file, enable) = (("COCCL_CONFIG_FILE", "policy.toml"), ("COCCL_ENABLE", "1"));
    let (only_file, only_enable, both) =
        ([file], [enable], [file, enable, ("UNISONO_LOG", "COCCL_INIT")]);
    let ignored = bench(&only_file);
    assert!(ignored.stderr.contains("no effect without COCCL_ENABLE=1"), "{}", ignored.stderr);
    assert!(!ignored.succeeded().contains("sdp4bit"));
    bench(&only_enable).failed_saying("COCCL_CONFIG_FILE names no file");
    let finished = bench(&both);
    assert!(finished.stderr.contains("policy.toml says"), "{}", finished.stderr);
    assert!(finished.succeeded().contains("oneshot/sdp4bit"));
}

#[test]
fn what_is_tuned_is_stored_and_explained() {
    let folder = tempfile::tempdir().unwrap();
    write_policy(folder.path(), "iterations = 2", INT4);
    let run =
        |arguments: &str| run_in(folder.path(), &format!("{arguments} --config policy.toml"), &[]);
    let explain = |rest| run(&format!("explain all-reduce --size 256K {rest}")).succeeded();
    assert!(explain("--ranks 4+4").starts_with("The call uses tripleshot/sdp4bit."));
    assert!(explain("--ranks 4+4").contains("A job would measure first"));
    assert!(explain("-d f64").contains("not for f64"));
    assert!(explain("-o max").contains("not for max"));
    run("explain all-gather --size 1M -o max").failed_saying("all-gather takes no --op");
    let send = |rest| run(&format!("explain send-recv --size 1M --device gpu {rest}")).succeeded();
    assert!(send("--ranks 2").contains("send faster without a codec"));
    assert!(send("--ranks 1+1").starts_with("The call uses oneshot/sdp4bit."));

    for ranks in [2, 3] {
        let finished = run(&format!("tune -o tuning.json -e 256K --ranks {ranks}"));
        assert!(finished.stderr.contains("1/14 codecs"), "{}", finished.stderr);
        finished.succeeded();
    }
    assert!(explain("--tuning tuning.json --ranks 2").contains("us  measured"));
    assert!(explain("--tuning tuning.json --ranks 3").contains("us  measured"));
    assert!(!explain("--tuning tuning.json --ranks 3").contains("would measure"));
    assert!(explain("--tuning tuning.json --ranks 4").contains("Nothing has been measured"));
    assert!(explain("--tuning tuning.json --ranks 4").contains("lacks this shape of job"));
    write_policy(folder.path(), "iterations = 2", "compressor = \"taco\"");
    assert!(explain("--tuning tuning.json").contains("lacks one of the policy's codecs"));

    let before = fs::read(folder.path().join("policy.toml")).unwrap();
    run("tune -o policy.toml").failed_saying("is not one that `unisono tune` wrote");
    assert_eq!(fs::read(folder.path().join("policy.toml")).unwrap(), before);
    run("tune -o nowhere/tuning.json").failed_saying("its folder does not exist");
    run("explain all-reduce --size 1 --tuning absent.json")
        .failed_saying("absent.json: No such file");
}

#[test]
fn a_training_jobs_groups_are_tuned_and_explained_one_by_one() {
    let folder = tempfile::tempdir().unwrap();
    let policy = r#"
        runtime = { mode = "training", compression_threshold_bytes = 1024 }
        autotune.iterations = 2
        [training]
        classifier = { data_parallel_size = 2, tensor_parallel_size = 1, pipeline_parallel_size = 3 }
        dp.all_gather.default.compressor = "taco"
        pp.sendrecv.backward.default.compressor = "taco"
    "#;
    fs::write(folder.path().join("policy.toml"), policy).unwrap();
    let run =
        |arguments: &str| run_in(folder.path(), &format!("{arguments} --config policy.toml"), &[]);
    run("tune -o tuning.json -e 256K --ranks 2").succeeded();
    let explain = |call| run(&format!("explain {call} --tuning tuning.json")).succeeded();
    assert!(explain("all-gather --size 256K").contains("us  measured"));
    assert!(explain("all-gather --variable").contains("no size is known to all ranks"));
    assert!(!explain("send-recv --size 1M --ranks 1+1+1").contains("taco"));
    assert!(explain("send-recv --size 1M --ranks 1+1+1 --backward").contains("uses oneshot/taco"));

    run("tune -o tuning.json --ranks 7").failed_saying("but a communicator has 7");
    run("explain all-gather --size 1M --ranks 4+4").failed_saying("but a communicator has 8");
}

#[test]
fn a_call_is_explained_with_its_own_operator_root_and_counts() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| run_in(folder.path(), arguments, &[]);
    let says = |arguments: &str, words: &str| {
        let finished = run(&format!("bench {arguments} -t 2 --sizes 64K -n 1"));
        assert!(finished.stderr.contains(words), "{arguments}: {}", finished.stderr);
        finished
    };
    write_policy(folder.path(), "enabled = false", INT4);
    let policy = folder.path().join("policy.toml");
    fs::write(&policy, fs::read_to_string(&policy).unwrap().replace("bytes = 0", "bytes = 8"))
        .unwrap();
    says("all-reduce -o max --config policy.toml", "not for max").succeeded();
    says("all-to-all-v --config policy.toml", "no size is known to all ranks").succeeded();

    run("convert --algorithm ring --collective reduce --ranks 2 -o reduce.json").succeeded();
    says("reduce -r 1 --schedule reduce.json", "since it is for root 0")
        .failed_saying("ran instead");

    run("explain all-reduce --variable").failed_saying("all-reduce has no variable counts");
    run("explain all-reduce --size 1K -o xor").failed_saying("`xor` takes integers, not f32");
    run("explain reduce --size 1K --root 2").failed_saying("root 2 is not one of the 2 ranks");
}

#[test]
fn only_jobs_that_can_exist_are_explained() {
    let explain =
        |ranks| finish(unisono(&format!("explain all-reduce --size 1M --ranks {ranks}")).spawn());
    assert_eq!(explain("2x8+4").succeeded(), explain("8+8+4").succeeded());
    assert_ne!(explain("1x8").succeeded(), explain("8x1").succeeded());
    explain("32 --device gpu").succeeded();
    explain("33 --device gpu").failed_saying("can have 32 ranks on GPUs, not 33");
    explain("2000").failed_saying("a host can have 1024 ranks, not 2000");
    explain("8+2x1025").failed_saying("a host can have 1024 ranks, not 1025");
    explain("99999999999x99999999999").failed_saying("a job has at most");
    for malformed in ["0", "8x0", "8x", "8+", "2x2x2", "eight"] {
        explain(malformed).failed_saying("HOSTSxRANKS");
    }
}
