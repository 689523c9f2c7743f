//! The keys outside the rules.

use unisono_policy::{Autotune, Classifier, Mode, Policy, Shots, Strategy};
use unisono_types::Collective;

use crate::{TRAINING, read, remarks};

const RULE: &str = "[training.dp.all_reduce.default]\ncompressor = 'zfp'\n";

#[test]
fn without_a_file_nothing_is_compressed_or_tuned() {
    let policy = Policy::default();
    assert_eq!((policy.rules().count(), policy.autotune.enabled), (0, false));
    assert!(policy.to_string().ends_with("Nothing is compressed."));
}

#[test]
fn a_file_turns_tuning_on_and_leaves_the_rest_automatic() {
    let policy = read("version = 1").unwrap();
    let autotune =
        Autotune { enabled: true, bytes: 256 << 10..=8 << 30, warmup: 3, iterations: 10 };
    assert_eq!(policy.autotune, autotune);
    assert_eq!((policy.mode, policy.depth, policy.classifier), (Mode::Normal, None, None));
    assert_eq!((policy.pool_limit_bytes, policy.observation_iterations), (None, 5));
    assert!(Collective::ALL.iter().all(|&collective| policy.shots(collective).is_none()));
}

#[test]
fn every_setting_arrives() {
    let policy = read(format!(
        "{TRAINING}dp_strategy = 'FSDP'\nsequence_parallel = true\n{RULE}
        [training]\nobservation_iterations = 7
        [pipeline]\ndepth = 16
        [buffer]\npool_limit_bytes = 0x100_0000
        [autotune]\nenabled = false\nprofile_min_bytes = 10\nprofile_max_bytes = 20
        warmup = 0\niterations = 1\nall_gather_algorithm = 'twoshot'
        reduce_scatter_algorithm = 'oneshot'\nall_reduce_algorithm = 'tripleshot'"
    ))
    .unwrap();
    let strategy = Strategy::Fsdp;
    let job = Classifier { data: 4, tensor: 2, pipeline: 3, strategy, sequence_parallel: true };
    assert_eq!((policy.mode, policy.classifier), (Mode::Training, Some(job)));
    assert_eq!((policy.depth, policy.pool_limit_bytes), (Some(16), Some(16 << 20)));
    assert_eq!(policy.observation_iterations, 7);
    assert_eq!(
        policy.autotune,
        Autotune { enabled: false, bytes: 10..=20, warmup: 0, iterations: 1 }
    );
    let forced = [Collective::ReduceScatter, Collective::AllGather, Collective::AllReduce];
    assert_eq!(forced.map(|it| policy.shots(it).unwrap()), Shots::ALL);
    assert_eq!(remarks(&policy), [""; 0]);
}

#[test]
fn one_end_of_the_profiled_range_moves_the_other() {
    let range = |line| read(format!("[autotune]\n{line}")).unwrap().autotune.bytes;
    assert_eq!(range("profile_max_bytes = 1000"), 1000..=1000);
    assert_eq!(range("profile_min_bytes = 17179869184"), 16 << 30..=16 << 30);
}

#[test]
fn keys_without_effect_are_reported_by_line() {
    let policy = read(format!(
        "[runtime]\nmode = 'normal'\n[buffer]\npool_limit_bytes = 0\nlegacy_block_bytes = 1\n\
         physical_chunk_bytes = 2\n[compressor_plugins]\ncompressors = ['zfp', 'absent']\n\
         [training]\nobservation_iterations = 9\n[training.classifier]\n{RULE}"
    ))
    .unwrap();
    let expected = [
        "5: `legacy_block_bytes` has no effect: it tunes COCCL's allocator",
        "6: `physical_chunk_bytes` has no effect: it tunes COCCL's allocator",
        "8: listing `absent` has no effect: no scope names it",
        "10: `training.observation_iterations` has no effect in normal mode",
        "11: `training.classifier` has no effect in normal mode",
        "12: [training.dp.all_reduce] has no effect in normal mode",
    ];
    assert_eq!(remarks(&policy), expected);
    assert_eq!(policy.facts(), read("version = 1").unwrap().facts());
}

#[test]
fn each_setting_changes_exactly_its_own_fact() {
    let sizes = [("data", 4), ("tensor", 2), ("pipeline", 3)];
    let facts = |key: &str, value: &str| {
        let sizes =
            sizes.map(|(kind, size)| (format!("training.classifier.{kind}_parallel_size"), size));
        let others =
            sizes.iter().filter(|it| it.0 != key).map(|(key, it)| format!("{key} = {it}\n"));
        let rest = "runtime.mode = 'training'\ntraining.tp.all_gather.default.compressor = 'zfp'";
        read(format!("{}{rest}\n{key} = {value}", others.collect::<String>())).unwrap().facts()
    };
    let plain = facts("version", "1");
    for (key, value) in [
        ("pipeline.depth", "2"),
        ("buffer.pool_limit_bytes", "1"),
        ("autotune.enabled", "false"),
        ("autotune.profile_min_bytes", "1"),
        ("autotune.profile_max_bytes", "999999"),
        ("autotune.warmup", "1"),
        ("autotune.iterations", "1"),
        ("autotune.all_gather_algorithm", "'oneshot'"),
        ("autotune.reduce_scatter_algorithm", "'oneshot'"),
        ("autotune.all_reduce_algorithm", "'oneshot'"),
        ("training.observation_iterations", "2"),
        ("training.classifier.data_parallel_size", "1"),
        ("training.classifier.tensor_parallel_size", "1"),
        ("training.classifier.pipeline_parallel_size", "1"),
        ("training.classifier.dp_strategy", "'ddp'"),
        ("training.classifier.sequence_parallel", "true"),
        ("training.tp.all_gather.threshold_bytes", "1"),
        ("training.tp.all_gather.intra", "{ enabled = false }"),
        ("training.tp.all_gather.inter", "{ compressor = 'zfp', config.rate = 5 }"),
    ] {
        let changed = facts(key, value);
        let differing = changed.iter().zip(&plain).filter(|(ours, theirs)| ours != theirs);
        assert_eq!(differing.map(|(ours, _)| &ours.0).collect::<Vec<_>>(), [key]);
    }
    assert!(Policy::default().facts().iter().map(|it| &it.0).eq(plain.iter().map(|it| &it.0)));
}
